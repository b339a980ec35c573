"""Environments of Gym Anything's usual shape, on the gvisor machine."""

import functools
import http.server
import json
import os
import shutil
import threading

import pytest

from forkenv import RequirementError, from_config, load_run
from support import EXAMPLES, write
from support.containers import busybox_layout

EDITOR = EXAMPLES / "gym-anything-editor"
GVISOR = {"environment": {"machine": {"type": "gvisor"}}}


@pytest.fixture
def editor(tmp_path):
    return shutil.copytree(EDITOR, tmp_path / "editor")


def change(root, **keys):
    write(root / "env.json", json.dumps(json.loads((root / "env.json").read_text()) | keys))


def test_without_the_machine_the_way_to_it_is_named():
    with pytest.raises(RequirementError, match="--machine gvisor builds one like it"):
        from_config(EDITOR)


def test_what_cannot_work_in_a_sandbox_is_named(editor):
    script = "# not: systemd-run x\nsystemctl start mariadb\nsnap install gimp\ndocker -D run db"
    write(editor / "scripts/setup_mousepad.sh", script)
    task = json.loads((editor / "tasks/add_guest/task.json").read_text())
    task["hooks"]["post_task"] = "cp /home/ga/.mozilla/firefox/*/places.sqlite /tmp"
    write(editor / "tasks/add_guest/task.json", json.dumps(task))
    with pytest.raises(RequirementError) as caught:
        from_config(editor, None, GVISOR)
    assert [line.split(",")[0].strip() for line in str(caught.value).splitlines()[1:-1]] == [
        "snap: post_start calls snap",
        "docker: post_start calls docker run",
        "firefox: post_task reads Firefox's profile",
    ]


def test_one_compose_file_is_handed_to_the_machine(editor):
    write(editor / "scripts/docker-compose.yml", COMPOSE)
    assert "compose" not in from_config(editor, None, GVISOR).manifest["environment"]["machine"]
    write(editor / "scripts/setup_mousepad.sh", "docker compose up -d")
    assert "compose" in from_config(editor, None, GVISOR).manifest["environment"]["machine"]
    write(editor / "scripts/setup_mousepad.sh", "docker compose up -d; docker restart shop-web")
    with pytest.raises(RequirementError, match="post_start calls docker restart"):
        from_config(editor, None, GVISOR)


def test_the_user_chooses_the_base_and_narrows_the_network(editor):
    def machine(**keys):
        overrides = {"environment": {"machine": {"type": "gvisor", **keys}}}
        return from_config(editor, None, overrides).manifest["environment"]["machine"]

    change(editor, resources={"net": False})
    assert "network" not in machine() and "chromium" in machine()["image"]["packages"]
    change(editor, resources={"net": True})
    assert machine()["network"] == "public"
    chosen = machine(network=["example.org"], image={"base": "ubuntu:22.04"})
    assert (chosen["network"], chosen["image"]["base"]) == (["example.org"], "ubuntu:22.04")
    assert "install_mousepad.sh" in chosen["image"]["run"]
    assert "chromium" not in chosen["image"]["packages"]


@pytest.mark.slow
def test_only_what_pre_start_may_read_changes_the_image(editor):
    def recipe():
        return json.dumps(from_config(editor, None, GVISOR).manifest["environment"]["machine"])

    first = recipe()
    write(editor / "tasks/add_guest/notes.txt", "A task is no part of the image.")
    assert recipe() == first
    write(editor / "scripts/more.sh", "true")
    assert recipe() != first


@pytest.mark.slow
@pytest.mark.timeout(2400)
@pytest.mark.skipif(not os.environ.get("FORKENV_BUILD_GUESTS"), reason="run `make guests`")
def test_an_installed_application_forks_with_its_unsaved_text():
    environment = GVISOR["environment"] | {"state_folders": {"documents": "/home/ga/Documents"}}
    with from_config(EDITOR, None, {"environment": environment}) as env:
        env.reset()
        facts = env.world.execute("whoami; echo $DISPLAY; ps -o user= -C mousepad; id -Gn ga")
        assert facts.stdout.split() == ["root", ":1", "ga", "ga", "sudo", "audio", "video"]
        click, type_name, save = env.task.actions
        env.step([click, type_name])
        right, wrong = env.fork(2)
        with right, wrong:
            assert right.proof.level == wrong.proof.level == "verified"
            assert right.step(save, mark_done=True)[1] == 1
            assert wrong.step([{"keyboard": {"text": "!"}}, save], mark_done=True)[1] == 0
        assert not env.finish().passed
    with load_run(env.run_dir).resume(1)[0] as resumed:
        assert resumed.step(save, mark_done=True)[1] == 1


INSTALL = """#!/bin/bash
set -euo pipefail
apt-get install -y --no-install-recommends nginx-light firefox chromium-browser
pip3 install six
echo kept > /tmp/from-pre-start
echo '<body bgcolor="#00ff00">' > /var/www/html/index.html
cat > /etc/systemd/system/counter.service <<END
[Service]
User=ga
ExecStart=/usr/bin/python3 -m http.server 8100 --bind 127.0.0.1
END
systemctl daemon-reload
systemctl start counter
docker pull busybox
"""
COMPOSE = """
    services:
      web:
        image: busybox
        container_name: shop-web
        command: httpd -f -p 8200 -h /
        ports: ["8201:8200"]
"""
START = """#!/bin/bash
set -euo pipefail
docker-compose -f /workspace/scripts/docker-compose.yml down -v
docker compose up -d
docker cp /tmp/from-pre-start shop-web:/index.html
su - ga -c 'curl -fsS http://outside.test/news > /tmp/news; firefox http://localhost/ &' >/dev/null
"""


@pytest.mark.slow
@pytest.mark.timeout(2400)
@pytest.mark.skipif(not os.environ.get("FORKENV_BUILD_GUESTS"), reason="run `make guests`")
def test_the_image_has_services_compose_a_network_a_browser_and_terminals(editor, tmp_path):
    write(editor / "scripts/install_mousepad.sh", INSTALL)
    write(editor / "scripts/setup_mousepad.sh", START)
    write(editor / "tasks/add_guest/setup_task.sh", "true")
    write(editor / "scripts/docker-compose.yml", COMPOSE)
    (tmp_path / "base").mkdir()
    bases = {"busybox": busybox_layout(tmp_path / "base")}
    change(editor, resources={"net": True})
    write(tmp_path / "site/news", "fresh\n")
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hosts = {"outside.test": f"127.0.0.1:{server.server_port}"}
        machine = {"type": "gvisor", "network": [], "hosts": hosts, "compose": {"bases": bases}}
        with from_config(editor, None, {"environment": {"machine": machine}}, record=False) as env:
            env.reset()
            server.shutdown()

            def said(command):
                return env.world.execute(command, 120).stdout.split()

            def colour():
                return env.world.observe(("screen",))["screen"].image().getpixel((600, 500))

            assert said("cat /tmp/from-pre-start /tmp/news") == ["kept", "fresh"]
            assert said("curl -s localhost:8201") == ["kept"]
            assert said("echo hi | docker exec -i -e A=b shop-web sh -c 'cat; echo $A'") == [
                "hi",
                "b",
            ]
            assert said("docker cp shop-web:/index.html /tmp/back && cat /tmp/back") == ["kept"]
            assert said("docker ps -f name=shop --format '{{.Names}}'") == ["shop-web"]
            assert said("docker inspect -f '{{.State.Running}}' shop-web") == ["true"]
            assert said("docker compose down 2>&1")[-3:] == ["cannot", "do", "down"]
            assert "Firefox" in said("wmctrl -l")
            assert any(said("sleep 1") or colour() == (0, 255, 0) for _ in range(60))
            for service, port in (("nginx", 80), ("counter", 8100)):
                ask = f"systemctl is-active {service}; curl -so/dev/null localhost:{port}; echo $?"
                assert said(ask) == ["active", "0"]
                assert said(f"systemctl stop {service}; {ask}") == ["inactive", "7"]
                said(f"service {service} start; sleep 3")
                assert said(ask) == ["active", "0"]
            env.step({"keyboard": {"keys": ["ctrl", "alt", "t"]}})
            said("until wmctrl -l | grep -q ga@; do sleep 1; done")
            env.step({"keyboard": {"text": "whoami > /tmp/who\n"}})
            assert said("cat /tmp/who") == ["ga"]
            said("pkill firefox; sleep 5")
            assert "Firefox" not in said("wmctrl -l")
