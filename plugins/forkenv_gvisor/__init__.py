"""The `gvisor` machine: any driver in a sandbox that is saved whole at every step."""
