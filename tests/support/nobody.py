"""Running commands as an ordinary user, also when the tests run as root."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from support import ROOT, need

NOBODY = 65534


def as_ordinary_user(script, home):
    """`home` must be open to all, as a test's own folder is not."""
    path = f"PATH={Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"
    words = ["env", "-i", path, f"HOME={home}", "sh", "-ec", script]
    if os.geteuid() == 0:
        need("unshare", "setpriv")
        shutil.chown(home, NOBODY, NOBODY)
        become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        words = ["unshare", "--mount", "sh", "-ec", _view(), "sh", *become, *words]
    return subprocess.run(words, cwd=home, capture_output=True, text=True)


def _view():
    """Shell text for a view of its own, with subordinate ids as any user has, and with an open way
    to this checkout though it be below /root.
    """
    needed = [ROOT, Path(sys.base_prefix)]
    closed = {up for path in needed for up in path.parents if not up.stat().st_mode & 0o001}
    lines = ["mount -t tmpfs tmpfs /mnt", "echo nobody:100000:65536 > /mnt/ids"]
    lines += [f"mount --bind /mnt/ids /etc/{name}" for name in ("subuid", "subgid")]
    places = [(f"/mnt/{at}", shlex.quote(str(path))) for at, path in enumerate(needed)]
    lines += [f"mkdir {spare}; mount --bind {path} {spare}" for spare, path in places]
    for folder in map(shlex.quote, map(str, sorted(closed))):
        lines.append(f"mkdir -p {folder}; mount -t tmpfs -o mode=755 tmpfs {folder}")
    lines += [f"mkdir -p {path}; mount --bind {spare} {path}" for spare, path in places]
    return "\n".join(["umask 022", *lines, 'exec "$@"'])
