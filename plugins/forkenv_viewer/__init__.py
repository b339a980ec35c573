"""Looking at runs: a page that opens from disk, ATIF trajectories and GIFs."""

from forkenv_viewer.view import write_page

__all__ = ["write_page"]
