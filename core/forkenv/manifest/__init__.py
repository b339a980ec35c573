"""Reading manifests: files become one `Document`, which becomes a `Manifest`."""
