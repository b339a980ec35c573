"""Run folders: `writer` makes them and `run` reads them. docs/run-format.md has the format."""
