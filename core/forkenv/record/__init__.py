"""Run folders: `writer` makes them and `reader` opens them. docs/run-format.md has the format."""
