import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest

import forkenv
from forkenv import actions, kit
from forkenv.check.checks import CHECKS, NEW_PROCESS
from forkenv.planning.driver import HOOK_PARAMETERS
from support import EXAMPLES, ROOT, generate, need, site, write

PAGES = sorted(
    [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("contrib_drivers/*/README.md")]
)
BLOCK = re.compile(r"(<!-- not run: [^\n]* -->\n)?```(\w+)\n(.*?)```", re.DOTALL)
FILE_NAME = re.compile(r"# ([\w/.-]+\.(?:py|toml))\n")
INSTALLS = re.compile(
    r"^(make|pip install|git clone|cd forkenv|sudo|apt|source|\.) .*\n", re.MULTILINE
)
INSTALLS_ITS_OWN = re.compile(r"^pip install (?:-e )?(\./\w+)$", re.MULTILINE)
NOTHING_CAN_RUN = {
    "docs/drivers/harness.md": "it needs a provider's key",
    "docs/drivers/modal.md": "it needs an account",
    "docs/drivers/osworld.md": "it needs OSWorld's virtual machine",
    "docs/drivers/qemu.md": "the driver's own tests run these commands",
    "docs/training.md": "the server's own tests run OpenEnv's client",
}
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def has_code(page):
    return any(language in ("python", "sh") for _, language, _ in BLOCK.findall(page.read_text()))


def run(*words):
    variables = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": f"{Path.cwd() / 'installed'}:{os.environ['PYTHONPATH']}",
    }
    ran = subprocess.run(words, capture_output=True, text=True, env=os.environ | variables)
    assert ran.returncode == 0, f"{words[-1]}\n{ran.stdout}\n{ran.stderr}"
    return ran.stdout


def as_script(code):
    """Installing forkenv has tests of its own. What a page wrote is installed beside the page."""
    install = f"uv pip install --quiet --no-deps --python {sys.executable} --target installed"
    return INSTALLS.sub("", INSTALLS_ITS_OWN.sub(rf"{install} \1", code))


@pytest.mark.slow
@pytest.mark.parametrize("page", [str(page.relative_to(ROOT)) for page in PAGES if has_code(page)])
def test_the_code_runs(page, tmp_path):
    """A page's Python blocks are one program, which runs before the next shell block."""
    for folder in ("examples", "contrib_drivers"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    program, later, ran = "", [], []
    for exempt, language, code in BLOCK.findall((ROOT / page).read_text()):
        if exempt:
            continue
        if named := FILE_NAME.match(code):
            write(tmp_path / named[1], code)
        elif language == "python":
            program += code
        elif language == "sh" and as_script(code).strip():
            script = ("bash", "-ec", as_script(code))
            if program:  # A command that follows Python may need its results.
                later.append(script)
            else:
                ran.append(run(*script))
    if program:
        ran += [run(*words) for words in [(sys.executable, "-c", program), *later]]
    if not ran and page in NOTHING_CAN_RUN:
        pytest.skip(f"none of it can run here: {NOTHING_CAN_RUN[page]}")
    assert ran, "none of this page's code ran"


def test_every_block_of_data_parses():
    blocks = [block for page in PAGES for block in BLOCK.findall(page.read_text())]
    readers = {"toml": tomllib, "json": json}
    data = [
        (readers[kind], code) for exempt, kind, code in blocks if kind in readers and not exempt
    ]
    assert len(data) > 20
    assert all(reader.loads(code) for reader, code in data)


@pytest.mark.slow
def test_the_site_builds_with_the_reference_and_fails_on_a_broken_link(tmp_path):
    site.build(tmp_path / "site")
    reference = (tmp_path / "site/docs/api.html").read_text()
    for module in (forkenv, actions, kit):
        names = [f"{module.__name__}.{name}" for name in module.__all__]
        assert [name for name in names if f'id="{name}"' not in reference] == []
    write(tmp_path / "project/README.md", "[A page](docs/absent.md)")
    with pytest.raises(subprocess.CalledProcessError):
        site.build(tmp_path / "broken", tmp_path / "project")


@pages
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text())):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.slow
def test_what_is_generated_is_current():
    stale = [
        path.name for path, content in generate.generated().items() if path.read_text() != content
    ]
    assert stale == [], "run `make docs`"


def test_the_references_name_every_hook_and_check():
    hooks, checks = (
        (ROOT / f"docs/{page}.md").read_text() for page in ("writing-a-driver", "checking")
    )
    for hook, parameters in HOOK_PARAMETERS.items():
        arguments = ", ".join(f"`{name}`" for name in parameters if name != "run_format")
        assert f"| `{hook}` | {arguments} |".replace("  ", " ") in hooks
    assert [one.name for one in (*CHECKS, NEW_PROCESS) if f"| `{one.name}` |" not in checks] == []


def test_the_schema_takes_every_example_and_knows_the_drivers_options():
    schema = jsonschema.Draft202012Validator(
        json.loads((ROOT / "docs/manifest.schema.json").read_text())
    )
    manifests = [*EXAMPLES.rglob("*.toml"), *ROOT.glob("contrib_drivers/*/example*/**/*.toml")]
    for manifest in manifests:
        if not manifest.is_relative_to(EXAMPLES / "harbor"):
            schema.validate(tomllib.loads(manifest.read_text()))
    assert len(manifests) > 15
    for wrong in (
        {"environment": {"driver": "x11", "options": {"sise": [1, 1]}}},
        {"environment": {"driver": "x11", "options": {"size": [1]}}},
        {"task": {"verify": [{"type": "file", "equals": "a"}]}},
        {"interventions": [{"type": "mask", "region": [0, 0, 1, 1], "max_times": 0}]},
    ):
        assert not schema.is_valid(wrong)


@pytest.mark.parametrize(
    ("script", "lines"),
    [
        ("control_and_treatment.py", ["shown as 3; passed: True", "shown as 1; passed: False"]),
        ("hand_off.py", ["first agent passed: False", "verified", "second agent passed: True"]),
        pytest.param(
            "fork_a_shell.py",
            [
                "(verified) mends",
                "1 job running; total 10",
                "0 job running",
                "It passes",
                "It fails",
            ],
            marks=pytest.mark.slow,
        ),
        ("demo.py", ["Forked it at step 2. Proof, verified", "successor passed", "view.html\n"]),
    ],
)
def test_the_example_scripts(script, lines):
    if script == "fork_a_shell.py":
        need("runsc")
    output = run(sys.executable, EXAMPLES / script)
    assert [line for line in lines if line not in output] == []
