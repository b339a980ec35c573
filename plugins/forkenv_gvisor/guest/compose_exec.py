"""`compose-exec`, which runs a program in a service by asking that service's keeper.

It is run as a file, and imports nothing of ours.
"""

from __future__ import annotations

import argparse
import json
import os
import socket
import sys
from collections.abc import Sequence
from typing import Any

KEY = "FORKENV_COMPOSE_KEY"
"""The variable that has the secret which keepers ask for. The agent is not given it."""
NOT_STARTED = 125


def address_of(service: str) -> str:
    return f"\0forkenv-service-{service}"


def execute(
    service: str, request: dict[str, Any], streams: Sequence[int], timeout: float | None = None
) -> int:
    """Returns the exit status. The program is killed if we leave first. Raises `OSError`."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as keeper:
        keeper.connect(address_of(service))
        keeper.settimeout(timeout)
        socket.send_fds(keeper, [json.dumps(request).encode()], streams)
        if not (status := keeper.recv(16)):
            raise ConnectionResetError
        return int(status)


def main() -> int:
    parser = argparse.ArgumentParser(prog="compose-exec")
    parser.add_argument("-u", "--user")
    parser.add_argument("-w", "--workdir")
    parser.add_argument("-e", "--env", action="append", default=[], metavar="NAME[=VALUE]")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="SERVICE PROGRAM ...")
    flags = parser.parse_args()
    if len(flags.words) < 2:
        parser.error("give a service and a program")
    service, *words = flags.words
    given = (one.partition("=") for one in flags.env)
    request = {
        "key": os.environ.get(KEY, ""),
        "words": words,
        "user": flags.user,
        "folder": flags.workdir,
        "variables": {k: v if has else os.environ.get(k, "") for k, has, v in given},
    }
    try:
        return execute(service, request, (0, 1, 2))
    except ConnectionError:
        print(f'compose-exec: no service "{service}" is running', file=sys.stderr)
        return NOT_STARTED


if __name__ == "__main__":
    sys.exit(main())
