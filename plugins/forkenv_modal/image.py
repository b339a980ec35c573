"""The sandbox's image, and the snapshots of it that hold a finished set-up."""

from __future__ import annotations

import hashlib
import importlib.metadata
import logging
import posixpath
import sys
import threading
from pathlib import Path

import modal
from packaging.requirements import Requirement

from forkenv.kit import GuestCode, Scratch, StartCache, describe
from forkenv_modal.options import HOME, ModalOptions

log = logging.getLogger(__name__)

CODE = "/opt/forkenv"
FIRST_NOTICE_S, _LATER_NOTICES_S = 3.0, 60.0
_SNAPSHOT_TIMEOUT_S = 600
_SNAPSHOT_LIFE_S = 24 * 3600
_STARTS = StartCache("modal")
_DESKTOP = ("fonts-dejavu-core", "x11-xkb-utils", "xfonts-base", "xkb-data", "xterm", "xvfb")
_OUR_PACKAGES = ("forkenv", "forkenv_modal", "forkenv_x11")
_DAEMON_LIBRARIES = ("python-xlib", "websockets", "zstandard")


def build_image(options: ModalOptions, app: modal.App) -> modal.Image:
    code = Scratch()
    try:
        GuestCode("forkenv_modal.daemon", packages=_OUR_PACKAGES).write(code.path)
        return _built(_define(options, code.path), app)
    finally:
        code.remove()


def _define(options: ModalOptions, code: Path) -> modal.Image:
    """The daemon is this installation's own code and library versions, so both ends agree."""
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    if options.image:
        image = modal.Image.from_registry(options.image, add_python=python).entrypoint([])
    else:
        image = modal.Image.debian_slim(python)
    for_viewers = ["x11vnc"] if options.vnc else []
    packages = [*_DESKTOP, *for_viewers, *options.apt]
    image = image.env({"DEBIAN_FRONTEND": "noninteractive"}).apt_install(packages)
    image = image.pip_install([f"{n}=={importlib.metadata.version(n)}" for n in _libraries()])
    image = image.run_commands(*options.build)
    # Copied in, and not mounted at the start, so that a snapshot holds them too.
    image = image.add_local_dir(code, CODE, copy=True)
    image = image.run_commands(f"python -m compileall -q {CODE}")
    for mount in options.mounts:
        add = image.add_local_dir if mount.source.is_dir() else image.add_local_file
        image = add(mount.source, posixpath.join(HOME, mount.target), copy=True)
    return image


def _libraries() -> list[str]:
    """The core's own requirements, and the daemon's."""
    required = map(Requirement, importlib.metadata.requires("forkenv") or ())
    core = [one.name for one in required if not one.marker or one.marker.evaluate({"extra": ""})]
    return sorted([*core, *_DAEMON_LIBRARIES])


def _built(image: modal.Image, app: modal.App) -> modal.Image:
    """Modal has the image at once if it has built it before. Otherwise, say why it takes long.

    The SDK's own progress display is set for the whole process, and prints on standard output.
    """
    finished = threading.Event()

    def tell_while_waiting() -> None:
        pause = FIRST_NOTICE_S
        while not finished.wait(pause):
            log.warning(
                'Modal is building the image, which takes minutes the first time. The app "%s" in'
                " Modal's dashboard has the log.",
                app.name,
            )
            pause = _LATER_NOTICES_S

    teller = threading.Thread(target=tell_while_waiting, name="forkenv-modal-build")
    teller.start()
    try:
        return image.build(app)
    finally:
        finished.set()
        teller.join()


class SetupCache:
    """Remembers the snapshot of one set-up. Modal derives an image's id from its definition."""

    def __init__(self, image: modal.Image, options: ModalOptions, setup_key: str) -> None:
        inputs = image.object_id, sorted(options.env.items()), options.size, options.network
        self._key = hashlib.sha256(repr((inputs, setup_key)).encode()).hexdigest()

    def find(self) -> modal.Image | None:
        with _STARTS.held(self._key) as start:
            return modal.Image.from_id(start.value()) if start.is_sound() else None

    def keep(self, sandbox: modal.Sandbox) -> None:
        """It is only a cache, so the episode goes on without it."""
        try:
            snapshot = sandbox.snapshot_filesystem(_SNAPSHOT_TIMEOUT_S, ttl=_SNAPSHOT_LIFE_S)
            with _STARTS.held(self._key) as start:
                start.fill(None, snapshot.object_id, "a snapshot at Modal")
        except (modal.exception.Error, OSError) as error:
            log.warning("The set-up could not be cached, and will run again: %s", describe(error))
