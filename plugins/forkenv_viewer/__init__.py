"""Looking at runs: a page that opens from disk, ATIF trajectories and GIFs."""
