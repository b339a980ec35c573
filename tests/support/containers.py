"""Small images, and a registry on loopback. Nothing here names a public registry."""

import contextlib
import shutil
import socket
import subprocess
import tarfile

from forkenv import spawn
from support import eventually, need, write


def busybox_layout(folder):
    """Write an OCI layout with only busybox, and return how a FROM line names it."""
    need("buildah", "busybox", "umoci", "mkfs.erofs", "runsc")
    with tarfile.open(folder / "layer.tar", "w", dereference=True) as layer:
        layer.add(shutil.which("busybox"), "bin/busybox")
        for name in set(subprocess.check_output(["busybox", "--list"], text=True).split()):
            if name != "busybox":
                link = tarfile.TarInfo(f"bin/{name}")
                link.type, link.linkname = tarfile.SYMTYPE, "busybox"
                layer.addfile(link)
    for words in (
        "umoci init --layout oci",
        "umoci new --image oci:busybox",
        "umoci raw add-layer --image oci:busybox layer.tar",
    ):
        subprocess.run(words.split(), cwd=folder, check=True, capture_output=True)
    return f"oci:{folder / 'oci'}:busybox"


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def registry(folder, more=""):
    """Debian's docker-registry. Yields its address."""
    need("docker-registry", "skopeo")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    storage = f"storage: {{filesystem: {{rootdirectory: {folder / 'stored'}}}}}"
    settings = f"version: 0.1\n{storage}\nhttp: {{addr: '127.0.0.1:{port}'}}\n{more}"
    file = write(folder / "registry.yml", settings)
    server = spawn(["docker-registry", "serve", file], stderr=subprocess.DEVNULL)
    try:
        eventually(lambda: _listens(port), 30)
        yield f"127.0.0.1:{port}"
    finally:
        server.stop()


def push(source, name, *flags):
    words = ["skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", *flags]
    subprocess.run([*words, source, f"docker://{name}"], check=True, capture_output=True)
