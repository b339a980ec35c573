"""Print what the running applications have stored, as JSON: {"KIND NAME": {field: value}}.

A verifier compares this with what it was at the start. With --digest it prints the records that
have changed since, and a digest of each kind, which is what a proof compares. Sessions, caches and
counters of visits are left out.
"""

from __future__ import annotations

import hashlib
import json
import re
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path

Records = Iterator[tuple[str, dict[str, object]]]
HERE = Path(__file__).parent
IS_DIGEST = "--digest" in sys.argv


def queried(database: str, queries: str) -> Records:
    """Each query's first column names the record, and the others are its fields."""
    connection = sqlite3.connect(f"file:{database}?mode=ro", uri=True, timeout=30)
    connection.row_factory = sqlite3.Row
    connection.execute("BEGIN")  # All tables as of one moment.
    for query in (HERE / "queries" / queries).read_text().split(";\n"):
        for row in connection.execute(query):
            yield row[0], dict(list(dict(row).items())[1:])
    connection.close()


def gitea() -> Records:
    yield from queried("/srv/gitea/gitea.db", "gitea.sql")
    for repository in Path("/srv/gitea/data/gitea-repositories").glob("*/*.git"):
        for path in repository.glob("refs/heads/**/*"):
            if path.is_file():
                branch = path.relative_to(repository / "refs/heads")
                yield f"branch {repository.stem}:{branch}", {"commit": path.read_text().strip()}
        if not IS_DIGEST and (repository / "refs/heads/main").exists():
            yield from _files_on_main(repository)


def _files_on_main(repository: Path) -> Records:
    """A digest does without these, since the branch's commit stands for them."""
    import io
    import subprocess
    import tarfile

    packed = subprocess.check_output(["git", "--git-dir", repository, "archive", "main"])
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        for member in archive:
            if file := archive.extractfile(member):
                text = file.read().decode(errors="replace")
                yield f"file {repository.stem}:{member.name}", {"text": text}


def wiki() -> Records:
    for kind, folder in (("page", Path("/srv/wiki/pages")), ("upload", Path("/srv/wiki/media"))):
        for path in folder.rglob("*.*"):
            name = path.relative_to(folder).as_posix().replace("/", ":").removesuffix(".txt")
            yield f"{kind} {name}", {"text": path.read_text(errors="replace")}
    for path in Path("/srv/wiki").glob("*.auth.php"):
        yield f"wiki-access {path.name}", {"text": path.read_text()}


def mail() -> Records:
    yield from queried("/srv/mail/roundcube.db", "mail.sql")
    inbox, seen_ids = Path("/srv/mail/Maildir"), set()
    for folder in [inbox, *sorted(inbox.glob(".*/"))]:
        name = "INBOX" if folder == inbox else folder.name[1:]
        yield f"folder {name}", {}
        for path in sorted([*folder.glob("cur/*"), *folder.glob("new/*")]):
            found = re.search(rb"(?im)^Message-ID:\s*<(.*)>", path.read_bytes())
            message = found[1].decode() if found else path.name
            while message in seen_ids:
                message += " (copy)"
            seen_ids.add(message)
            flags = path.name.partition(":2,")[2]
            kind = {"Sent": "sent-copy", "Drafts": "draft"}.get(name, "message")
            fields = {"folder": name, "flagged": "F" in flags, "deleted": "T" in flags}
            yield f"{kind} {message}", fields
            yield f"marks {message}", {"flags": flags}
    for path in Path("/srv/mail/outgoing/new").iterdir():
        yield f"sent {path.name}", _as_sent(path)


def _as_sent(path: Path) -> dict[str, object]:
    import email.policy  # Slow to import, and most steps have sent nothing.

    message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
    texts = [part.get_content() for part in message.walk() if part.get_content_maintype() == "text"]
    text = "\n".join(texts)
    return {
        "to": ", ".join(sorted(message["X-RcptTo"].lower().split(", "))),
        "subject": str(message["Subject"] or ""),
        "replies_to": str(message["In-Reply-To"] or "").strip("<>"),
        "text": text,
        "unquoted_text": re.sub(r"(?m)^(>.*|On .* wrote:)\s*$", "", text),
    }


def shop() -> Records:
    return queried("/srv/shop/shop.db", "shop.sql")


def changes_since_the_start(now: dict[str, dict[str, object]]) -> Iterator[str]:
    """For a reader of the run. A repository's files are left out, as they are from `now`."""
    start = json.loads(Path("/tmp/run/start.json").read_bytes())
    for name, fields in now.items():
        if fields != (before := start.get(name)):
            new = {key: value for key, value in fields.items() if (before or {}).get(key) != value}
            yield f"{'added' if before is None else 'changed'} {name} {json.dumps(new)}"
    yield from (f"removed {n}" for n in start if n not in now and not n.startswith("file "))


def main() -> None:
    readers = {"gitea": gitea, "wiki": wiki, "mail": mail, "shop": shop}
    running = Path("/tmp/run/applications").read_text().split()
    records = dict(sorted(record for name in running for record in readers[name]()))
    if not IS_DIGEST:
        print(json.dumps(records))
        return
    for line in changes_since_the_start(records):
        print(line[:300])
    kinds: dict[str, list[object]] = {}
    for name, fields in records.items():
        kinds.setdefault(name.split()[0], []).append((name, fields))
    for kind, listed in kinds.items():
        print(kind, len(listed), hashlib.sha256(repr(listed).encode()).hexdigest()[:16])


if __name__ == "__main__":
    main()
