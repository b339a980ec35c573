"""Compose files, in real sandboxes. The services are busybox."""

import functools
import http.server
import shutil
import tarfile
import threading

import pytest

from forkenv import DriverError, ForkenvError, from_config, load_run, play
from support import EXAMPLES, command, need, write
from support.containers import busybox_layout
from support.sandboxes import proofs_of_every_step

pytestmark = pytest.mark.slow

SHOP = """
    services:
      main:
        image: busybox
        command: sleep 1000000
        working_dir: /app
        env_file: main.env
        environment: [SHOP=http://shop:8080, "GREETING=${GREETING:-hello}, $$5"]
        volumes: [./notes:/app/notes, "./notes/a.txt:/a.txt:ro", shared:/shared]
        depends_on:
          web: {condition: service_healthy}
      web:
        build: {context: web, args: {WORD: built}}
        container_name: shop
        user: "1234"
        volumes: [shared:/srv]
        depends_on:
          migrate: {condition: service_completed_successfully}
      migrate:
        image: busybox
        entrypoint: [sh, -c]
        command: ["sleep 0.3; echo migrated > /data/done; echo all done"]
        volumes: [shared:/data]
    volumes: {shared: }
"""
WEB = """
    FROM busybox
    ARG WORD
    RUN mkdir /srv && echo $WORD > /srv/index.html && chown -R 1234 /srv && echo hush > /secret
    HEALTHCHECK --interval=100ms --retries=200 CMD wget -qO- localhost:8080/done
    CMD ["sh", "-c", "cp /srv/done /srv/seen; echo $$ $(hostname); exec httpd -fvv -p 8080 -h /srv"]
"""


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return busybox_layout(tmp_path_factory.mktemp("busybox"))


@pytest.fixture
def composed(tmp_path, base):
    def open_env(text, more="", machine=None, environment=None, **arguments):
        write(tmp_path / "task/compose.yaml", text)
        table = f'{{ file = "compose.yaml", bases = {{ busybox = "{base}" }} }}'
        manifest = write(
            tmp_path / "task/task.toml",
            f'[environment]\ndriver = "shell"\nmachine = {{ type = "gvisor", compose = {table} }}\n'
            + more,
        )
        overrides = {"environment": environment or {"machine": machine or {}}}
        return from_config(manifest, overrides=overrides, **arguments)

    return open_env


def said(env, text):
    return env.step({"type": "run", "command": text})[0]["text"]


def test_services_start_in_order_keep_apart_and_are_saved_together(composed, tmp_path):
    task = tmp_path / "task"
    write(task / "web/Dockerfile", WEB)
    write(task / "notes/a.txt", "first\n")
    write(task / "main.env", "FROM_FILE='$literal'\nSHOP=overruled\n")
    write(task / ".env", "GREETING=good day\n")
    verify = '[[task.verify]]\ntype = "command"\nrun = "compose-exec web cat /srv/order"\n'
    with composed(SHOP, f'{verify}equals = "tea"', out=tmp_path / "run") as env:
        env.reset(0)
        assert said(env, 'echo "$PWD|$FROM_FILE|$GREETING"; wget -qO- $SHOP web:8080/seen') == (
            "/app|$literal|good day, $5\nbuilt\nmigrated\n"
        )
        # Neither the files nor the processes of another service are the agent's.
        assert said(env, "ls -A /.services; pidof httpd; killall -q httpd; echo ok") == "ok\n"
        assert "hush" not in said(env, "/.forkenv/bin/compose-exec web cat /secret")
        assert said(env, "echo second >> notes/a.txt; cat /a.txt; touch /a.txt") == (
            "first\nsecond\ntouch: /a.txt: Read-only file system\n"
        )
        inside = env.world.execute("echo in | compose-exec -e A=b web sh -c 'cat; id -u; echo $A'")
        assert inside.stdout == "in\n1234\nb\n"
        assert env.world.execute("compose-exec -u root web sh -c 'exit $(id -u)7'").returncode == 7
        assert "no service" in env.world.execute("compose-exec migrate true").stderr
        (fork,) = env.fork(1)
        with fork:
            assert said(fork, "echo coffee > /shared/order; wget -qO- web:8080/order") == "coffee\n"
            assert not fork.finish().passed
        assert "404" in said(env, "wget -qO- web:8080/order; echo tea > /shared/order")
        assert env.finish().passed
    assert (task / "notes/a.txt").read_text() == "first\n"
    log = (tmp_path / "run/logs/web.log").read_text()
    assert log.startswith("1 web\n") and log.count("url:/order") == 1
    assert (tmp_path / "run/logs/migrate.log").read_text().startswith("all done\n")

    assert (
        command("forkenv", "pack", tmp_path / "run", "--out", tmp_path / "packed.tar").returncode
        == 0
    )
    for folder in ("task", "cache", "run"):
        shutil.rmtree(tmp_path / folder)
    with tarfile.open(tmp_path / "packed.tar") as packed:
        packed.extractall(tmp_path, filter="tar")
    env, _ = load_run(tmp_path / "packed").resume(step=3, record=False)
    with env:
        assert env.proof.level == "verified"
        assert said(env, "wget -qO- web:8080") == "built\n"
        assert env.world.execute("compose-exec web cat /secret").stdout == "hush\n"


def test_a_driver_beside_the_services_finds_their_ports_and_they_the_network(
    composed, base, tmp_path
):
    text = """
        services:
          web:
            image: busybox
            restart: on-failure
            ports: ["9000:80"]
            tmpfs: /srv
            healthcheck: {test: wget -qO- web/page, interval: 100ms, retries: 200}
            command: >
              sh -c "mkdir /tried 2>/dev/null && exit 3;
                     wget -qO /srv/page http://api.test/; exec httpd -f -h /srv"
    """
    files = write(tmp_path / "outside/index.html", "from outside").parent
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=files)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as outside:
        threading.Thread(target=outside.handle_request, daemon=True).start()
        machine = {
            "image": {"base": base},
            "hosts": {"api.test": f"127.0.0.1:{outside.server_port}"},
        }
        with composed(text, machine=machine) as env:
            env.reset(0)
            asked = "wget -qO- localhost:9000/page; echo ' as' $USER $no_proxy"
            assert said(env, asked) == "from outside as user localhost,127.0.0.1,::1,sandbox,web\n"
    assert "ended with status 3" in (env.run_dir / "logs/web.log").read_text()
    assert set(proofs_of_every_step(env.run_dir)) == {"verified"}


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        (
            "command: sh -c 'echo no disk; exit 4'",
            r'"db" ended with status 4\nIts log ends:\nno disk',
        ),
        ("command: sleep 99, user: nobody", 'the image has no user "nobody"'),
        (
            "command: sleep 99, healthcheck: {test: echo cold; false, interval: 10ms}",
            '"db" is not healthy: .* ended with status 1: cold',
        ),
        ("command: httpd -f", "each needs ports of its own"),
    ],
)
def test_a_service_that_does_not_come_up_says_why(composed, keys, why):
    text = f"""
        services:
          main: {{image: busybox, command: httpd -f}}
          db: {{image: busybox, depends_on: [main], {keys}}}
    """
    with composed(text, record=False) as env, pytest.raises(DriverError, match=why):
        env.reset(0)


def test_a_volume_leaves_out_the_task_and_follows_its_files(composed, tmp_path):
    text = "services: {app: {image: busybox, user: '7', volumes: ['.:/app']}}"
    for word in ("one", "another"):
        write(tmp_path / "task/word", word)
        with composed(text, record=False) as env:
            env.reset(0)
            assert said(env, "echo ! >> /app/word; cat /app/word; ls /app") == (
                f"{word}!\ncompose.yaml\nword\n"
            )
    with pytest.raises(ForkenvError, match="task.toml cannot be a volume"):
        play(composed(text.replace(".:", "./task.toml:"), record=False), "random")


def test_secrets_and_configs_reach_only_the_services_that_name_them(composed, tmp_path):
    text = """
        services:
          main: {image: busybox, configs: [motd, {source: motd, target: /etc/motd}]}
          db: {image: busybox, command: sleep 1000000, user: "7", secrets: [password]}
        configs: {motd: {file: motd.txt}}
        secrets: {password: {file: password.txt}}
    """
    write(tmp_path / "task/motd.txt", "welcome\n")
    write(tmp_path / "task/password.txt", "sesame\n")
    with composed(text, record=False) as env:
        env.reset(0)
        assert said(env, "cat /motd /etc/motd; touch /motd") == (
            "welcome\nwelcome\ntouch: /motd: Read-only file system\n"
        )
        assert said(env, "grep -rsl sesame /run /.services /etc") == ""
        assert env.world.execute("compose-exec db cat /run/secrets/password").stdout == "sesame\n"


@pytest.mark.thorough
def test_a_desktop_uses_a_service_and_is_forked_with_it(composed):
    need("mmdebstrap")
    text = "services: {web: {image: busybox, command: httpd -fvv -p 8080 -h /bin}}"
    environment = {
        "driver": "x11",
        "machine": {"image": {"packages": ["xvfb", "xterm", "openbox", "curl"]}},
        "options": {"launch": ["xterm"]},
        "state_commands": {"up": "compose-exec web pidof httpd"},
    }
    with composed(text, environment=environment) as env:
        env.reset(0)
        with env.fork(1)[0] as fork:
            assert fork.proof.level == "verified"
            fork.step({"type": "type", "text": "curl web:8080/from-the-fork\n"})
            fork.step({"type": "wait", "seconds": 2})
    assert "url:/from-the-fork" in (fork.run_dir / "logs/web.log").read_text()
    assert not (env.run_dir / "logs/web.log").exists()


@pytest.mark.thorough
def test_the_example_with_postgresql_is_forked_and_resumed():
    need("mmdebstrap")
    with from_config(EXAMPLES / "compose") as env:
        assert play(env).passed
    env, _ = load_run(env.run_dir).resume(step=2)
    with env, env.fork(1)[0] as fork:
        assert (env.proof.level, fork.proof.level) == ("verified", "verified")
        for one, row in ((fork, 2), (env, 1)):
            one.step({"type": "click_element", "selector": f"tr:nth-child({row}) button"})
        assert (fork.finish().passed, env.finish().passed) == (False, True)
