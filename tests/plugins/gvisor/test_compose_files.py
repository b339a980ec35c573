"""Reading compose files. Nothing is built or started."""

import pytest

from forkenv import ManifestError
from forkenv_gvisor.compose.files import interpolate, read_variables
from forkenv_gvisor.compose.project import Compose, Project
from support import write

KNOWN = {"SET": "x", "EMPTY": ""}


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("$SET-${SET}s $$SET 5$ $1", "x-xs $SET 5$ $1"),
        ("${EMPTY:-a}|${EMPTY-b}|${NONE-c}|${SET:-d}", "a||c|x"),
        ("${EMPTY:+a}|${EMPTY+b}|${NONE+c}|${SET:?d}", "|b||x"),
        ('${NONE:-${OTHER:-{"a": 1}}}!', '{"a": 1}!'),
        ("<$HOME>", "<>"),
    ],
)
def test_variables_are_filled_in(text, filled):
    assert interpolate(text, KNOWN) == filled


def test_a_file_of_variables_as_windows_saves_it(tmp_path):
    lines = [
        *("# a note", "", "A=one # two", "export B = $A#3", "C='$A # \"", "c'"),
        *('D="a\\n\\"${SET}\\$" # d', "E=", "SET", "NONE", "F= # nothing", "G=a=b"),
    ]
    (file := tmp_path / ".env").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert read_variables(file, KNOWN) == {
        "A": "one",
        "B": "one#3",
        "C": '$A # "\nc',
        "D": 'a\n"x$',
        "E": "",
        "SET": "x",
        "F": "",
        "G": "a=b",
    }
    with pytest.raises(ManifestError, match=".env, line 3: expected NAME=value"):
        read_variables(write(file, 'A=1\n\nB="open\n'), {})


def project(tmp_path, text, **keys):
    return Project(Compose(file=write(tmp_path / "task/compose.yaml", text), **keys))


def test_anchors_profiles_and_words_that_yaml_would_make_numbers(tmp_path):
    text = """
        x-common: &common {image: "app:${TAG:-1}", environment: {ON: no, RATE: 1.10, TAG: }}
        services:
          debug: {<<: *common, profiles: [tools]}
          ssh: {<<: *common, ports: [22:22], command: "serve 'a b'", x-note: $NOTHING}
          main: {<<: *common, links: ["ssh:gate"], volumes: ["/etc/localtime:/etc/localtime:ro"]}
    """
    read = project(tmp_path, text, variables={"TAG": "2"})
    ssh = read.services["ssh"]
    assert (read.main, read.host_names()) == ("main", ["ssh", "main", "gate"])
    assert ssh.variables == {"ON": "no", "RATE": "1.10", "TAG": "2"}
    assert (str(ssh.recipe.base), ssh.given.command) == ("app:2", ("serve", "a b"))
    assert (ssh.given.ports[0].target, read.bound_paths()) == ("22", [])
    assert "debug" in project(tmp_path, text, profiles=("tools",)).services


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ("privileged: true, cap_add: [NET_ADMIN]", "services.db.cap_add\n  services.db.privileged"),
        ("deploy: {replicas: 2}", "services.db.deploy.replicas"),
        ("volumes: [/var/run/docker.sock:/run/docker.sock]", "Docker's own socket"),
        ("volumes: [../beside:/data]", "beside lies outside .*compose.within"),
        ("env_file: ../beside.env", "env_file: .* lies outside"),
        ("env_file: gone.env", "gone.env is not a file"),
        ("volumes: [data:/data]", '"data" is not declared'),
        ("volumes: [./a:relative]", "target: expected an absolute path"),
        ("expose: [80]", "port 80 in both main and db"),
        ("networks: [back]", "networks that keep main from db"),
        ("depends_on: [main]", "depends_on goes round"),
        ("depends_on: [mian]", '"mian" does not run. Did you mean "main"'),
        ("comand: ls", 'services.db.comand: unknown key. Did you mean "command"'),
        ("command: say 'it", "services.db.command: No closing quotation"),
        ("healthcheck: {interval: 5}", "interval: expected a time"),
        ("user: '${WHO:?say who}'", r"WHO is required \(say who\); set .*variables.WHO"),
        ("user: '${WHO'", "malformed"),
        ("user: [", "line 4"),
    ],
)
def test_what_cannot_work_is_refused_by_name(tmp_path, keys, why):
    text = f"""
        services:
          main: {{image: a, ports: ["8080:80"], depends_on: [db]}}
          db: {{image: b, {keys}}}
    """
    with pytest.raises(ManifestError, match=why):
        project(tmp_path, text)
