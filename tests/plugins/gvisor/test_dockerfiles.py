"""Dockerfiles, and what any image declares. The base has only busybox."""

import base64
import json
import os
import re
import struct
from pathlib import Path

import pytest

from forkenv import DriverError, ForkenvError, from_config, play
from support import ROOT, command, need, write
from support.containers import busybox_layout, push, registry
from support.sandboxes import proofs_of_every_step

pytestmark = pytest.mark.slow

SESAME = "$2b$04$Yi798ZsuMv7iAUvjCK002OlXGoRbsiD6Qmdvg3m8WrZMoPfS79Asu"  # by bcrypt
DECLARING = """
    FROM {base}
    RUN mkdir -p /etc /srv/app /tmp && chmod 1777 /tmp && chown 1234 /srv/app \\
        && echo 'ada:x:1234:1234::/srv:/bin/sh' > /etc/passwd \\
        && printf 'ada:x:1234:\\nstaff:x:50:ada\\n' > /etc/group
    USER ada
    RUN echo kept > /tmp/note
    ENV GREETING="good day"
    WORKDIR /srv/app
    ENTRYPOINT ["sh", "-c", "echo $GREETING, $(id -un) > index.html; exec $0 $@"]
    CMD ["httpd", "-f", "-p", "127.0.0.1:8080"]
"""
ASK = 'echo "$GREETING|$PWD|$(id -un)|$(cat /tmp/note)|$(wget -qO- 127.0.0.1:8080)"'
ANSWER = "good day|/srv/app|ada|kept|good day, ada"


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return busybox_layout(tmp_path_factory.mktemp("busybox"))


def shell(folder, dockerfile=None, *, image=None, machine=None, driver="shell", **arguments):
    if dockerfile:
        write(folder / "Dockerfile", dockerfile)
    manifest = write(
        folder / "task.toml",
        f"""
        [environment]
        driver = "{driver}"
        machine = {{ type = "gvisor", image = {{ dockerfile = "Dockerfile" }} }}
        """,
    )
    overrides = {"environment": {"machine": {"image": image or {}, **(machine or {})}}}
    return from_config(manifest, overrides=overrides, **arguments)


def said(env, text):
    return env.step({"type": "run", "command": text})[0]["text"]


def output_of(text, *arguments, **more):
    with shell(*arguments, record=False, **more) as env:
        env.reset(0)
        return said(env, text)


def test_what_an_image_declares_holds_and_its_server_is_forked(tmp_path, base):
    folder = tmp_path / "task"
    with shell(folder, DECLARING.format(base=base)) as env:
        env.reset(0)
        assert said(env, ASK) == f"{ANSWER}\n"
        assert said(env, "id -G; echo $HOME $SHELL; stat -c %U /tmp/note") == (
            "1234 50\n/srv /bin/sh\nada\n"
        )
        with env.fork(1)[0] as fork:
            assert said(fork, ASK) == f"{ANSWER}\n"
        env.finish()
    assert set(proofs_of_every_step(env.run_dir)) == {"verified"}

    with shell(folder, driver="memory-structured", record=False) as env:  # It has no shell.
        env.reset(0)
        assert env.world.execute(ASK).stdout == f"{ANSWER}\n"

    as_root = {"user": "root", "entrypoint": []}
    assert output_of("id -u; ls", folder, machine=as_root) == "0\n"
    with pytest.raises(DriverError, match=r"(?s)status 127: .*absent.*entrypoint = \[\]"):
        output_of("true", folder, machine={"command": ["absent"]})
    with pytest.raises(DriverError, match='the image has no user "bob"'):
        output_of("true", folder, machine={"user": "bob"})


def test_a_terminal_starts_as_the_image_says(tmp_path, base):
    write(tmp_path / "task/Dockerfile", DECLARING.format(base=base))
    manifest = """
        [environment]
        driver = "terminal"
        options.command = ["sh"]
        machine = { type = "gvisor", image = { dockerfile = "Dockerfile" } }
    """
    with from_config(write(tmp_path / "task/task.toml", manifest), record=False) as env:
        env.reset(0)
        assert ANSWER in env.step({"type": "type", "text": f"{ASK}\n"})[0]["text"]


def test_stages_arguments_ignored_files_and_the_cache(tmp_path, base, caplog):
    folder = tmp_path / "task"
    dockerfile = """
        FROM localhost/absent AS first
        ARG WORD=default
        RUN echo $WORD > /word && head -c 8 /dev/urandom | md5sum > /drawn
        FROM localhost/absent AS second
        COPY --from=first /word /drawn /
        COPY . /app
        FROM second
        RUN false
    """
    for name in ("given.txt", "ignored.txt"):
        write(folder / name, "one")
    write(folder / ".dockerignore", "ignored.txt")
    image = {"args": {"WORD": "a, b"}, "target": "second", "bases": {"localhost/absent": base}}
    ask = "cat /word /app/given.txt; echo; id -u; pwd; find /app -type f | sort; cat /drawn"

    def images():
        return sorted(os.listdir(tmp_path / "cache/forkenv/gvisor/images"))

    with shell(folder, dockerfile, image=image, out=folder / "runs/one") as env:
        env.reset(0)
        first = said(env, ask)
        env.finish()
    # Neither the manifest, which holds the solution, nor the run.
    files = ["/app/.dockerignore", "/app/Dockerfile", "/app/given.txt"]
    assert first.splitlines()[:-1] == ["a, b", "one", "0", "/", *files]
    assert set(proofs_of_every_step(env.run_dir)) == {"verified"}

    built = images()
    write(folder / "ignored.txt", "two")
    assert (output_of(ask, folder, image=image), images()) == (first, built)
    caplog.clear()
    assert (output_of(ask, folder, image=image), "building" in caplog.text) == (first, False)
    write(folder / "given.txt", "two")
    assert output_of(ask, folder, image=image) == first.replace("one", "two")
    assert str(tmp_path) not in Path("/proc/mounts").read_text()


def test_a_base_lies_relative_to_the_manifest(tmp_path, base):
    folder = tmp_path / "task"
    folder.mkdir()
    (folder / "layout").symlink_to(base.split(":")[1])
    manifest = """
        [environment]
        driver = "shell"
        machine = { type = "gvisor", image = { base = "oci:layout:busybox" } }
    """
    with from_config(write(folder / "task.toml", manifest), record=False) as env:
        env.reset(0)
        assert said(env, "id -u; pwd") == "1000\n/home/user\n"


@pytest.mark.parametrize("flag", ["--from", "--dockerfile"])
def test_mirrors_logins_and_the_signature_policy_count(tmp_path, base, monkeypatch, flag):
    passwords = write(tmp_path / "passwords", f"ada:{SESAME}\n")
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    with registry(tmp_path, f"auth: {{htpasswd: {{realm: r, path: {passwords}}}}}") as address:
        # Only now, since the registry takes such a variable for a setting of its own.
        monkeypatch.setenv("REGISTRY_AUTH_FILE", str(write(tmp_path / "logins.json", "{}")))
        push(base, f"{address}/mirror/tiny:1", "--dest-creds=ada:sesame")
        name = f"{address}/empty/tiny:1"
        write(
            home / ".config/containers/registries.conf",
            f"""
            [[registry]]
            location = "{address}/empty"
            insecure = true
            mirror = [{{ location = "{address}/mirror", insecure = true }}]
            """,
        )
        given = name if flag == "--from" else write(tmp_path / "c/Dockerfile", f"FROM {name}")

        def build():
            return command("forkenv", "image", "build", "tiny", flag, str(given))

        assert "authentication required" in build().stderr
        login = {"auth": base64.b64encode(b"ada:sesame").decode()}
        write(tmp_path / "logins.json", json.dumps({"auths": {address: login}}))
        policy = write(home / ".config/containers/policy.json", '{"default":[{"type":"reject"}]}')
        assert "rejected by policy" in build().stderr
        policy.unlink()
        assert (built := build()).returncode == 0, built.stderr


@pytest.mark.parametrize(
    ("last_line", "image", "message"),
    [
        ("RUN echo why; exit 7", {}, r"(?s)buildah ended with status.*why"),
        ("", {"dockerfile": "absent"}, "absent is not a file"),
        ("", {"base": "oci:x"}, "a base or a dockerfile, not both"),
    ],
)
def test_a_dockerfile_that_cannot_be_built_says_why(tmp_path, base, last_line, image, message):
    with pytest.raises(ForkenvError, match=message):
        play(shell(tmp_path / "task", f"FROM {base}\n{last_line}", image=image))


@pytest.mark.thorough
def test_debian_is_made_here_for_a_dockerfile_that_names_it(tmp_path):
    dockerfile = """
        FROM localhost/forkenv/debian
        RUN apt-get update && apt-get install -y --no-install-recommends jq
    """
    assert output_of("jq -n 6*7", tmp_path / "task", dockerfile) == "42\n"


@pytest.mark.thorough
def test_the_tutorial_goes_from_a_dockerfile_to_a_fork(tmp_path):
    section = (ROOT / "docs/tutorial.md").read_text().partition("from a Dockerfile")[2]
    *files, commands = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    for text in files:
        write(tmp_path / text.split()[1], text)
    first, second = (command(*line.split(), cwd=tmp_path) for line in commands.splitlines())
    assert ("passed" in first.stdout, "verified" in second.stdout) == (True, True), second.stderr


@pytest.mark.thorough
def test_a_desktop_starts_as_the_image_says(tmp_path):
    dockerfile = """
        FROM localhost/forkenv/debian
        RUN apt-get update && apt-get install -y --no-install-recommends xvfb xkb-data x11-xkb-utils
        USER daemon
        ENV GREETING=hello
        WORKDIR /srv
    """
    with shell(tmp_path / "task", dockerfile, driver="x11", record=False) as env:
        env.reset(0)
        assert env.world.execute("echo $GREETING $PWD $(id -un)").stdout == "hello /srv daemon\n"


@pytest.mark.parametrize("has_runc", [True, False])
def test_a_run_leaves_no_process_for_the_next_or_says_that_it_may(
    tmp_path, base, monkeypatch, caplog, has_runc
):
    need("runc")
    if not has_runc:
        write(tmp_path / "bin/runc", "#!/bin/sh\nexit 1\n").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    dockerfile = f"FROM {base}\nRUN sleep 77 >/dev/null 2>&1 &\nRUN pidof sleep | wc -w > /left"
    left = output_of("cat /left", tmp_path / "task", dockerfile)
    has_warned = "only a chroot around it, since runc cannot start" in caplog.text
    assert has_warned or (has_runc and left == "0\n")


def forks_at_the_end_of_a_page():
    """An x86-64 program that exits with its child's wait status."""
    address, start, size = 0x400000, 4096 - 8, 3 * 4096
    code = bytes.fromhex(
        "b839000000 0f05"  # fork()
        "0f1f00"  # A nop, which spans two pages.
        "31ff 85c0 7412"  # The child skips the wait.
        "89c7 4889e6 31d2 4531d2 6a3d 58 0f05 8b3c24"  # wait4(child, &status, 0, 0)
        "6a3c 58 0f05"  # exit(status)
    )
    header = struct.pack("<HHIQQQIHHH6x", 2, 62, 1, address + start, 64, 0, 0, 64, 56, 1)
    segment = struct.pack("<IIQQQQQQ", 1, 5, 0, address, address, size, size, 4096)
    headers = b"\x7fELF\2\1\1".ljust(16, b"\0") + header + segment
    return (headers.ljust(start, b"\0") + code).ljust(size, b"\0")


def test_the_c_library_survives_a_fork_wherever_its_code_lies(tmp_path, base):
    (library := tmp_path / "libc.so.6").write_bytes(forks_at_the_end_of_a_page())
    library.chmod(0o755)
    dockerfile = f"FROM {base}\nCOPY libc.so.6 /usr/lib/x86_64-linux-gnu/"
    assert output_of("/usr/lib/*/libc.so.6; echo $?", tmp_path, dockerfile) == "0\n"


HEREDOCS = """\
FROM {base}
ARG WORD=filled
RUN mkdir -m 1777 /tmp && echo "a <<B" $((1 << 2)) > /0
RUN <<EOF
# It's a script, with \\ and %s.
echo $WORD > /1
EOF
RUN cat > /2 <<'ONE' && \\
    # A comment.
    cat <<-TWO >> /2
$WORD \\n 'é'
FROM nothing
ONE
\t$WORD
\tTWO
RUN <<EOF
#!/bin/awk -f
BEGIN {{ print "by awk" > "/3" }}
EOF
COPY --chmod=755 <<"EOF" /4
{copied}
EOF
COPY <<a <<b /5/
first
a
second
b
"""


def test_here_documents_are_built_as_docker_builds_them(tmp_path, base):
    for copied in ("$kept", "changed"):
        (tmp_path / "Dockerfile").write_text(HEREDOCS.format(base=base, copied=copied))
        assert output_of("cat /[0-4] /5/*; stat -c %a /4 /5/a", tmp_path) == (
            "a <<B 4\nfilled\n$WORD \\n 'é'\nFROM nothing\nfilled\nby awk\n"
            f"{copied}\nfirst\nsecond\n755\n644\n"
        )
    with pytest.raises(ForkenvError, match="EOF"):
        output_of("true", tmp_path, f"FROM {base}\nRUN <<EOF\nnever ends")
