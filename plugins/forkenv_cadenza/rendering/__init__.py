"""The cameras, the viewer and `forkenv video`."""
