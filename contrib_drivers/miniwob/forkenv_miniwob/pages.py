"""The task pages that the `miniwob` package ships."""

from __future__ import annotations

import importlib.metadata
from pathlib import Path


def html_folder() -> Path:
    # Found without importing the package, which would load Selenium and Gymnasium.
    return Path(str(importlib.metadata.distribution("miniwob").locate_file("miniwob/html")))


def page_names() -> list[str]:
    return sorted(path.stem for path in (html_folder() / "miniwob").glob("*.html"))
