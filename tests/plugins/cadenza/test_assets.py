"""Fetching the robots through the user's installer, from an index on this disk."""

import importlib.util
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from forkenv import RequirementError
from forkenv_cadenza.physics import assets

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    download = ["download", "--quiet", "--no-deps", assets.REQUIREMENT, "--dest", folder]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    return folder / assets.WHEEL


@pytest.fixture
def index(wheel, tmp_path, monkeypatch):
    """The only index that pip and uv know, and an empty cache. Gives the wheel that it serves."""
    project = tmp_path / "simple/playground"
    project.mkdir(parents=True)
    (project / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_INDEX_URL": project.parent.as_uri(),
        "UV_NO_CONFIG": "1",
        "UV_DEFAULT_INDEX": project.parent.as_uri(),
    }.items():
        monkeypatch.setenv(name, value)
    return Path(shutil.copy(wheel, project))


@pytest.mark.parametrize("installer", ["pip", "uv", "ensurepip"])
def test_the_first_use_fetches_and_later_ones_do_not(index, installer, monkeypatch, capfd):
    if installer != "pip":
        uv = str(Path(sys.executable).with_name("uv")) if installer == "uv" else None
        monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
        monkeypatch.setattr(shutil, "which", lambda _: uv)
    fetched = assets.load_assets("go1", None)
    said = capfd.readouterr()
    assert "trunk" in fetched.mjcf and "playground" in said.err and not said.out
    index.unlink()
    assert assets.load_assets("go1", None) == fetched


def test_a_damaged_cache_is_fetched_again(index, tmp_path):
    fetched = assets.load_assets("g1", None)
    next(tmp_path.rglob("g1_policy.onnx")).write_bytes(b"damaged")
    assert assets.load_assets("g1", None) == fetched


def test_a_wheel_with_another_hash_is_refused(index, tmp_path):
    with zipfile.ZipFile(index, "a") as archive:
        archive.writestr("extra", "")
    with pytest.raises(RequirementError, match=r"cannot fetch.*`assets`"):
        assets.load_assets("go1", None)
    assert not list(tmp_path.rglob("*.onnx"))
    with pytest.raises(RequirementError, match="SHA-256"):
        assets.load_assets("go1", index.parent)


def test_a_named_folder_needs_no_index(index, wheel, start, tmp_path):
    index.unlink()
    assert start(assets=wheel.parent)[1].posture == "standing"
    shutil.unpack_archive(wheel, tmp_path / "unpacked", "zip")
    assert start(assets=tmp_path / "unpacked")[1].posture == "standing"
    next(tmp_path.rglob("go1_policy.onnx")).write_bytes(b"damaged")
    with pytest.raises(RequirementError, match="policy"):
        start(assets=tmp_path / "unpacked")
    with pytest.raises(RequirementError, match="holds neither"):
        start(assets=tmp_path / "simple")
