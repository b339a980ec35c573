"""A set-up step that delivers one more message to the agent's inbox."""

from __future__ import annotations

from datetime import timedelta
from email.message import EmailMessage

from checks import START_RECORDS, read_records
from image.company.people import ME, TODAY

from forkenv import World


def deliver(world: World, sender: str, subject: str, text: str) -> None:
    message = EmailMessage()
    message["From"] = sender
    message["To"] = f"{ME.name} <{ME.email}>"
    message["Subject"] = subject
    message["Date"] = TODAY - timedelta(minutes=20)
    message["Message-ID"] = "<delivered@mail.test>"
    message.set_content(text)
    world.write_file("/srv/mail/Maildir/new/delivered", message.as_bytes())
    world.play([{"type": "goto", "url": "/mail/?_task=mail"}])
    # Its arrival is part of the start, and no change of the agent's.
    world.write_file(START_RECORDS, read_records(world).encode())
