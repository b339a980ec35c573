"""Builds the manual as a site. `make docs` runs this file. A broken link or anchor fails it.

The pages link to source files and examples, so those are copied in beside them.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import forkenv
from support import ROOT

_LINK = re.compile(r"\]\((?!https?:|#)([^)#]+)")


def build(target, project=ROOT):
    with tempfile.TemporaryDirectory() as folder:
        pages = Path(folder, "pages")
        for file in _linked_from(project / "README.md"):
            copy = pages / file.relative_to(project)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        _list_lazy_names(pages / "docs/api.md")
        settings = Path(folder, "mkdocs.yml")
        settings.write_text(json.dumps(_settings(project, pages, target)))
        mkdocs = [sys.executable, "-m", "mkdocs", "build", "--strict", "--config-file", settings]
        subprocess.run(mkdocs, check=True)


def _linked_from(start):
    found, unread = {start}, [start]
    while unread:
        page = unread.pop()
        for name in _LINK.findall(page.read_text()):
            file = (page.parent / name).resolve()
            if file.is_file() and file not in found:
                found.add(file)
                if file.suffix == ".md":
                    unread.append(file)
    return found


def _list_lazy_names(reference):
    """mkdocstrings reads the source, in which `forkenv.__all__` is yet to be computed."""
    if reference.exists():
        listed = f"::: forkenv\n    options:\n      members: {json.dumps(forkenv.__all__)}\n"
        reference.write_text(reference.read_text().replace("::: forkenv\n", listed))


def _navigation(project):
    """The README's tables of pages, each under its heading."""
    manual = (project / "README.md").read_text().partition("\n## Manual\n")[2]
    sections = []
    for title, rows in re.findall(r"^\| (\w[^|]*) \|.*\n\|---.*\n((?:\|.*\n)+)", manual, re.M):
        links = re.findall(r"\[([^]]+)\]\((docs/[^)#]+)\)", rows)
        sections.append({title: [{name: page} for name, page in links]})
    return [{"forkenv": "README.md"}, *sections]


def _settings(project, pages, target):
    reference = {"show_root_heading": True, "show_source": False, "show_if_no_docstring": True}
    reference |= {"separate_signature": True, "show_signature_annotations": True}
    reference |= {"inherited_members": True, "filters": ["!^_"], "members_order": "__all__"}
    python = {"paths": [str(ROOT / "core")], "options": reference}
    return {
        "site_name": "forkenv",
        "docs_dir": str(pages),
        "site_dir": str(target),
        "nav": _navigation(project),
        # So that it opens from disk, and loads nothing from elsewhere.
        "use_directory_urls": False,
        "theme": {"name": "readthedocs", "highlightjs": False},
        "validation": {"anchors": "warn", "unrecognized_links": "warn"},
        "markdown_extensions": ["pymdownx.superfences"],
        "plugins": [{"mkdocstrings": {"handlers": {"python": python}}}],
    }


if __name__ == "__main__":
    build(ROOT / "site")
    print(f"Open {ROOT / 'site/index.html'}")
