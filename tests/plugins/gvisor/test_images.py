"""Images from an OCI registry on loopback. The example applications build theirs from Debian."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from forkenv import NotResumable, load_run, play
from support import command, need, write
from support.containers import registry
from support.sandboxes import box, proofs_of_every_step

pytestmark = pytest.mark.slow

CAP_SYS_ADMIN = 1 << 21


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """The name of an image that has a shell and little else, in a registry of the test's own."""
    need("docker-registry", "skopeo", "umoci", "mkfs.erofs")
    folder = tmp_path_factory.mktemp("registry")
    with tarfile.open(folder / "layer.tar", "w", dereference=True) as layer:
        for name in ("bash", "sh", "cat", "id"):
            layer.add(shutil.which(name), f"bin/{name}")
            libraries = subprocess.check_output(["ldd", shutil.which(name)], text=True)
            for library in re.findall(r"/\S+", libraries):
                layer.add(library)
    with registry(folder) as address:
        name = f"{address}/tiny:1"
        for words in (
            "umoci init --layout oci",
            "umoci new --image oci:tiny",
            "umoci raw add-layer --image oci:tiny layer.tar",
            "umoci config --image oci:tiny --config.env FLAVOUR=tiny",
            f"skopeo --insecure-policy copy --dest-tls-verify=false oci:oci:tiny docker://{name}",
        ):
            subprocess.run(words.split(), cwd=folder, check=True, capture_output=True)
        yield name


def test_a_built_image_is_the_whole_world_and_a_run_keeps_it(tmp_path, base):
    write(tmp_path / "script.sh", "echo built > /etc/greeting\r\n")
    build = ["image", "build", "tiny", "--from", base, "--run", "script.sh"]
    built = command("forkenv", *build)
    assert built.returncode == 0, built.stderr
    assert "up to date" in command("forkenv", *build).stderr
    assert re.search(
        rf"tiny .* MB .*{base} and a script", command("forkenv", "image", "list").stdout
    )

    with box(tmp_path, machine={"image": "tiny"}) as env:
        env.reset(0)
        said = env.world.execute('cat /etc/greeting; echo "$FLAVOUR"; id -u; command -v ls').stdout
        assert (said, play(env).passed) == ("built\ntiny\n1000\n", True)
    assert proofs_of_every_step(env.run_dir) == ["verified"] * 3

    write(tmp_path / "script.sh", "echo again > /etc/greeting")
    command("forkenv", *build)
    run = load_run(env.run_dir)
    assert command("forkenv", "image", "remove", "tiny").returncode == 0
    assert "tiny" not in command("forkenv", "image", "list").stdout
    with run.resume(record=False)[0] as env:
        assert env.world.execute("cat /etc/greeting").stdout == "built\n"

    for copies in (run.path / "checkpoints/kept", tmp_path / "cache/forkenv/kept"):
        shutil.rmtree(copies)
    with pytest.raises(NotResumable, match='the very build of the image "tiny"'):
        run.resume()


def test_a_manifest_carries_its_recipe_and_only_the_build_has_our_network(tmp_path, base, caplog):
    reach = f"echo > /dev/tcp/{base.partition('/')[0].replace(':', '/')}"
    write(tmp_path / "files/given.txt", "given")
    recipe = {
        "name": "own",
        "base": base,
        "files": "files",
        "run": f"{reach}; cat given.txt > /made",
    }
    with box(tmp_path, machine={"image": recipe, "user": "root"}) as env:
        env.reset(0)
        assert env.world.execute("cat /made; id -u").stdout == "given0\n"
        assert "Connection refused" in env.world.execute(reach).stderr
        refused = env.world.execute("kill -9 1; kill -9 $PPID; kill -9 -1; kill -USR1 1").stderr
        assert refused.count("Operation not permitted") == 3
        masks = re.findall(r"Cap\w+:\s(\w+)", env.world.execute("cat /proc/*/status").stdout)
        assert {int(mask, 16) & CAP_SYS_ADMIN for mask in masks} == {0}
    assert 'building the image "own-' in caplog.text


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--run", "echo why >&2; exit 7"], 3, "the script ended with status 7"),
        (["--run", "absent.sh"], 2, "absent.sh: No such file"),
        (["--package", "vim"], 3, "the base image has no apt"),
        (["--package", "vim; reboot"], 2, "vim; reboot"),
    ],
)
def test_a_build_that_fails_says_why_and_leaves_no_image(base, flags, status, message):
    ran = command("forkenv", "image", "build", "broken", "--from", base, *flags)
    assert (ran.returncode, message in ran.stderr) == (status, True), ran.stderr
    if status == 3:
        assert Path(re.search(r"See (\S+\.log)", ran.stderr)[1]).read_text()
    assert "broken" not in command("forkenv", "image", "list").stdout
