import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest

from forkenv.check.checks import CHECKS, NEW_PROCESS
from forkenv.planning.driver import HOOK_PARAMETERS
from support import EXAMPLES, ROOT, generate, write

PAGES = sorted(
    [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("contrib_drivers/*/README.md")]
)
BLOCK = re.compile(r"(<!-- not run: [^\n]* -->\n)?```(\w+)\n(.*?)```", re.DOTALL)
FILE_NAME = re.compile(r"# ([\w/.-]+\.(?:py|toml))\n")
INSTALLS = re.compile(
    r"^(make|pip install|git clone|cd forkenv|sudo|apt|source|\.) .*\n", re.MULTILINE
)
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def run(*words):
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    ran = subprocess.run(words, capture_output=True, text=True, env=os.environ | path)
    assert ran.returncode == 0, f"{words[-1]}\n{ran.stdout}\n{ran.stderr}"
    return ran.stdout


@pytest.mark.slow
@pages
def test_the_code_runs(page, tmp_path):
    """A page's Python blocks are one program, which runs before the next shell block."""
    for folder in ("examples", "contrib_drivers"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    program, later = "", []
    for exempt, language, code in BLOCK.findall(page.read_text()):
        if exempt:
            continue
        if language in ("toml", "json"):
            assert {"toml": tomllib, "json": json}[language].loads(code)
        if named := FILE_NAME.match(code):
            write(tmp_path / named[1], code)
        elif language == "python":
            program += code
        elif language == "sh":
            # Installing has tests of its own. A command that follows Python may need its results.
            script = ("bash", "-ec", INSTALLS.sub("", code))
            later.append(script) if program else run(*script)
    for words in [(sys.executable, "-c", program), *later] if program else []:
        run(*words)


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
        arguments = ", ".join(f"`{name}`" for name in parameters)
        assert f"| `{hook}` | {arguments} |".replace("  ", " ") in hooks
    assert [one.name for one in (*CHECKS, NEW_PROCESS) if f"| `{one.name}` |" not in checks] == []


def test_the_schema_takes_every_example_and_knows_the_drivers_options():
    schema = jsonschema.Draft202012Validator(
        json.loads((ROOT / "docs/manifest.schema.json").read_text())
    )
    manifests = [*EXAMPLES.rglob("*.toml"), *ROOT.glob("contrib_drivers/*/example*/**/*.toml")]
    for manifest in manifests:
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
        ("demo.py", ["Forked it at step 2. Proof, verified", "successor passed", "view.html\n"]),
    ],
)
def test_the_example_scripts(script, lines):
    output = run(sys.executable, EXAMPLES / script)
    assert [line for line in lines if line not in output] == []
