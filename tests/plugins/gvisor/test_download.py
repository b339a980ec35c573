"""Fetching gVisor. A server on loopback stands in for Google's, and serves the installed runsc."""

import functools
import hashlib
import http.server
import os
import platform
import shutil
import tarfile
import threading

import pytest

from forkenv import RequirementError, play
from forkenv_gvisor.machine import Gvisor
from forkenv_gvisor.runtime import download
from support import write
from support.sandboxes import box


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """The release's file on the server. The runsc on the PATH is now too old."""
    file = tmp_path / "served" / download.RELEASE / platform.machine() / "gvisor.tar.bz2"
    file.parent.mkdir(parents=True)
    program = write(tmp_path / "runsc", f'#!/bin/sh\nexec {shutil.which("runsc")} "$@"')
    program.chmod(0o755)
    with tarfile.open(file, "w:bz2") as files:
        files.add(program, "runsc")
    digest = hashlib.sha512(file.read_bytes()).hexdigest()
    monkeypatch.setitem(download.SHA512, platform.machine(), digest)
    write(tmp_path / "old/runsc", "#!/bin/sh\necho runsc version 0.0~20221219.0").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "old"), prepend=os.pathsep)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv(download.MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield file
        server.shutdown()


@pytest.mark.slow
def test_the_first_run_fetches_it_and_no_later_one_does(tmp_path, archive):
    assert Gvisor().preflight() == f"will fetch gVisor {download.RELEASE}"
    with box(tmp_path, record=False) as env:
        assert play(env).passed
    archive.unlink()
    assert Gvisor().preflight().startswith("runsc ")
    assert download.fetch().is_file()


@pytest.mark.parametrize("fault", ["checksum", "404"])
def test_a_wrong_or_missing_file_is_refused_and_nothing_is_kept(tmp_path, archive, fault):
    if fault == "404":
        archive.unlink()
    else:
        archive.write_bytes(archive.read_bytes() + b"more")
    with pytest.raises(RequirementError, match=f"{fault}.*apt-get install"), box(tmp_path) as env:
        env.reset(0)
    assert list(tmp_path.glob("cache/forkenv/gvisor/runtimes/*")) == []
