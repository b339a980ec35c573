"""What runs inside the sandbox before the driver does. It imports nothing of ours."""
