"""What Roundcube and Dovecot need beside them: an SMTP server, and a relay for one socket.

Whatever is sent ends in a folder, with its true recipients.

Dovecot's login compares the process id in a request with the one that the kernel gives for the
socket's other end. gVisor gives the asker's own id, so the relay leaves that optional field out.
"""

from __future__ import annotations

import asyncio
import re

from aiosmtpd.handlers import Mailbox
from aiosmtpd.smtp import SMTP


async def copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    async for line in source:
        target.write(re.sub(rb"\tsession_pid=\d+", b"", line))
    target.close()


async def relay(from_imap: asyncio.StreamReader, to_imap: asyncio.StreamWriter) -> None:
    from_auth, to_auth = await asyncio.open_unix_connection("/tmp/run/dovecot/auth-master")
    await asyncio.gather(copy(from_imap, to_auth), copy(from_auth, to_imap))


async def main() -> None:
    outgoing = Mailbox("/srv/mail/outgoing")
    loop = asyncio.get_running_loop()
    await loop.create_server(lambda: SMTP(outgoing, hostname="larkspur.test"), "127.0.0.1", 2525)
    await (await asyncio.start_unix_server(relay, "/tmp/run/auth-relay")).serve_forever()


asyncio.run(main())
