"""Write DokuWiki's pages, old revisions and change logs, and have it index them."""

from __future__ import annotations

import gzip
import hashlib
import os
import subprocess
from pathlib import Path

from company.people import STAFF
from company.wiki import PAGES

HOME = Path("/srv/wiki")
FOLDERS = "attic cache index locks log media media_attic media_meta meta pages tmp"


def write(path: Path, data: bytes, time: int) -> None:
    """DokuWiki takes a file's time for its revision."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    os.utime(path, (time, time))


def main() -> None:
    for folder in FOLDERS.split():
        (HOME / folder).mkdir()
    password = hashlib.md5(b"practice-only").hexdigest()
    users = "".join(f"{one.login}:{password}:{one.name}:{one.email}:user\n" for one in STAFF)
    (HOME / "users.auth.php").write_text(users)
    (HOME / "acl.auth.php").write_text("* @ALL 0\n* @user 16\npolicies:* @user 1\n")
    all_changes = []
    for page, revisions in PAGES.items():
        path, changes, size = page.replace(":", "/"), [], 0
        for revision in revisions:
            time, text = int(revision.saved.timestamp()), revision.text.encode()
            write(HOME / f"attic/{path}.{time}.txt.gz", gzip.compress(text), time)
            kind, login = "E" if changes else "C", revision.author.login
            fields = time, "127.0.0.1", kind, page, login, revision.summary, "", len(text) - size
            changes.append("\t".join(map(str, fields)) + "\n")
            size = len(text)
        write(HOME / f"pages/{path}.txt", text, time)
        write(HOME / f"meta/{path}.changes", "".join(changes).encode(), time)
        all_changes += changes
    (HOME / "meta/_dokuwiki.changes").write_text("".join(sorted(all_changes)))
    subprocess.run(["php", "/usr/share/dokuwiki/bin/indexer.php", "--quiet"], check=True)


if __name__ == "__main__":
    main()
