"""Write the Maildir that Dovecot serves, and Roundcube's account and address book."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from datetime import timedelta
from email.message import EmailMessage
from pathlib import Path

from company.mail import FOLDERS, MESSAGES, Message
from company.people import COLLEAGUES, ME, TODAY

HOME = Path("/srv/mail")
SCHEMA = Path("/usr/share/roundcube/SQL/sqlite.initial.sql")


def as_bytes(message: Message) -> bytes:
    mail = EmailMessage()
    mail["From"] = f"{message.sender} <{message.address}>"
    mail["To"] = f"{ME.name} <{ME.email}>"
    mail["Subject"] = message.subject
    mail["Date"] = message.sent
    mail["Message-ID"] = f"<{message.id}>"
    mail.set_content(message.body)
    return mail.as_bytes()


def write_folder(name: str) -> None:
    folder = HOME / "Maildir" / ("" if name == "INBOX" else f".{name}")
    for part in ("cur", "new", "tmp"):
        (folder / part).mkdir(parents=True)
    messages = [message for message in MESSAGES if message.folder == name]
    uids = [f"3 V1 N{len(messages) + 1}"]
    for message in messages:
        time = int(message.sent.timestamp())
        stem = f"{time}.M{message.uid}.larkspur"
        flags = "S" if TODAY - message.sent > timedelta(14) else ""
        path = folder / "cur" / f"{stem}:2,{flags}"
        path.write_bytes(as_bytes(message))
        os.utime(path, (time, time))
        uids.append(f"{message.uid} :{stem}")
    (folder / "dovecot-uidlist").write_text("\n".join(uids) + "\n")


def write_account(database: sqlite3.Connection) -> None:
    database.executescript(SCHEMA.read_text())
    database.execute(
        "INSERT INTO users (user_id, username, mail_host, language) VALUES (1, ?, ?, 'en_US')",
        [ME.login, "127.0.0.1"],
    )
    database.execute(
        "INSERT INTO identities (user_id, standard, name, email) VALUES (1, 1, ?, ?)",
        [ME.name, ME.email],
    )
    for person in COLLEAGUES:
        first, last = person.name.split()
        card = ["BEGIN:VCARD", "VERSION:3.0", f"N:{last};{first};;;", f"FN:{person.name}"]
        card += [f"EMAIL;TYPE=INTERNET;TYPE=WORK:{person.email}", "END:VCARD"]
        words = f" {person.name} {person.email}".lower()
        database.execute(
            "INSERT INTO contacts (user_id, name, email, firstname, surname, vcard, words)"
            " VALUES (1, ?, ?, ?, ?, ?, ?)",
            [person.name, person.email, first, last, "\r\n".join(card), words],
        )


def main() -> None:
    for name in ("INBOX", *FOLDERS):
        write_folder(name)
    (HOME / "Maildir/subscriptions").write_text("".join(f"{name}\n" for name in FOLDERS))
    with contextlib.closing(sqlite3.connect(HOME / "roundcube.db")) as database, database:
        write_account(database)


if __name__ == "__main__":
    main()
