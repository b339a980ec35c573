"""A six-axis arm with a gripper: the `cadenza-arm` driver, and Cadenza's `arm()` over it."""
