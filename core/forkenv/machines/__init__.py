"""Where a driver runs: in this process, or as the guest of a sandbox that is saved whole."""
