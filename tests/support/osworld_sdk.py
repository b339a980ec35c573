"""OSWorld's real SDK, from its wheel, without its 6 GB of libraries and without a hypervisor.

It has an interpreter of its own, as a user's does. There, libraries that are not installed are
blanks, and the VM provider asks the tests to start stand-in guests.
"""

import contextlib
import shlex
import threading
from pathlib import Path
from xmlrpc.server import SimpleXMLRPCServer

from forkenv.kit import Scratch
from support import write
from support.osworld_guest import Guest, virtual_environment

_SDK = (["requests"], ["--no-deps", "desktop-env==1.0.2"])


class Provider:
    """Plays the SDK's `Provider`. Reverting gives a new guest, at a new port."""

    def __init__(self):
        self.guest, self.calls = None, []

    def start(self):
        self.calls.append("start")
        self.guest = Guest()
        return self.guest.port

    def end(self, call):
        self.calls.append(call)
        self.guest.close()


@contextlib.contextmanager
def real_sdk():
    """Yields the provider. Its `python` is the value for the option `sdk_python`."""
    provider, scratch = Provider(), Scratch()
    with SimpleXMLRPCServer(("127.0.0.1", 0), logRequests=False, allow_none=True) as server:
        server.register_instance(provider)
        python = shlex.quote(str(virtual_environment(*_SDK) / "bin/python"))
        start = shlex.quote(str(Path(__file__).with_name("osworld_sdk_start.py")))
        script = f"""\
            #!/bin/sh
            [ "$1" = -c ] && exec {python} "$@"
            shift 2
            exec {python} -P {start} {server.server_address[1]} "$@"
            """
        write(scratch.path / "python", script).chmod(0o755)
        provider.python = str(scratch.path / "python")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield provider
        finally:
            server.shutdown()
            scratch.remove()
