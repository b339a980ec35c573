"""A stand-in OSWorld guest: a sandboxed Xvfb desktop behind OSWorld's HTTP routes, on loopback.

    with Guest() as guest:
        env = from_config(manifest, overrides=guest.overrides())

It supplies what OSWorld's tasks call: `python` with pyautogui, `sudo`, `wmctrl` and `xdg-open`.
"""

import fcntl
import hashlib
import socket
import subprocess
import sys
from pathlib import Path

from forkenv import spawn
from forkenv.kit import Mount, Scratch, cache_dir
from forkenv_x11.sandbox import HOME, PATH, sandbox_command
from support import need, write

# pyautogui is installed without its helpers, one of which exits unless Tk is there.
_GUEST = (["flask", "pillow", "python3-xlib"], ["--no-deps", "pyautogui==0.9.54"])
_PROGRAMS = {
    "sudo": """\
        #!/bin/sh
        [ "$1" = -S ] && shift && read -r given && [ "$given" = "$(cat /tmp/password)" ] || {
            echo "sudo: incorrect password" >&2; exit 1; }
        exec "$@"
        """,
    "xdg-open": """\
        #!/bin/sh
        exec xterm -T "${1##*/} - Viewer" -e tail -f "$1"
        """,
}
_CACHE = cache_dir("tests")


def virtual_environment(*installs):
    """One with these `pip install` argument lists, kept in the user's cache.

    pyautogui and desktop-env must stay out of ours: their python3-xlib overwrites python-xlib.
    """
    folder = _CACHE / hashlib.sha256(repr((sys.version, installs)).encode()).hexdigest()[:12]
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
            pip = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", folder]
            for arguments in installs:
                subprocess.run([*pip, "--compile-bytecode", *arguments], check=True)
            (folder / "complete").touch()
    return folder


class Guest:
    """`home` and `tmp` are the guest's folders, as seen from the tests."""

    def __init__(self, size=(1024, 640), password="password"):
        need("Xvfb", "bwrap", "jwm", "wmctrl", "xterm")
        python = virtual_environment(*_GUEST)
        self._scratch = Scratch()
        folder = self._scratch.path
        self.home, self.tmp = folder / "home", folder / "tmp"
        (self.home / "Desktop").mkdir(parents=True)
        write(self.home / ".Xauthority", "")
        write(self.home / ".jwmrc", "<JWM><FocusModel>click</FocusModel></JWM>")
        write(self.tmp / "password", password)
        (self.tmp / ".X11-unix").mkdir()
        for name, text in _PROGRAMS.items():
            write(folder / "bin" / name, text).chmod(0o755)
        mounts = [
            Mount(python, "/guest/python"),
            Mount(folder / "bin", "/guest/bin"),
            Mount(Path(__file__).with_name("osworld_service.py"), "/guest/service.py"),
        ]
        # Made out here and inherited, since the guest has no network.
        with socket.create_server(("127.0.0.1", 0)) as listener, open(folder / "log", "w") as log:
            self.port = listener.getsockname()[1]
            service = ["python", "/guest/service.py", str(listener.fileno()), "{}x{}".format(*size)]
            self._process = spawn(
                [*_killable(sandbox_command(folder, self.home, False, mounts)), *service],
                env={"PATH": f"/guest/bin:/guest/python/bin:{PATH}", "HOME": HOME, **_LOCALE},
                pass_fds=[listener.fileno()],
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self.endpoint = f"http://127.0.0.1:{self.port}"
        assert self._process.stdout.readline() == b"ready\n", (folder / "log").read_text()

    def overrides(self, **options):
        options["endpoint"] = self.endpoint
        return {"environment": {"driver": "osworld", "options": options}}

    def requests(self):
        """The routes that were called, in order."""
        return (self.tmp / "requests").read_text().split()

    def kill(self):
        self._process.stop(grace=0)

    def close(self):
        self.kill()
        self._scratch.remove()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


_LOCALE = {"LANG": "C.UTF-8", "SHELL": "/bin/bash"}


def _killable(command):
    """Keep the guest in the group that `spawn` kills, and give it an init that reaps."""
    return [word for word in command if word not in ("--new-session", "--as-pid-1")]
