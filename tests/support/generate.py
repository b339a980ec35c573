"""What is written from the code: the driver table, the manifest schema and the public API.

`make docs` runs this file. The tests compare what it would write with what is committed.
"""

import argparse
import collections
import importlib
import inspect
import pkgutil
import re
import tempfile
from pathlib import Path

import attrs

from forkenv import RequirementError, Traits
from forkenv.contract.hookspecs import DriverHooks
from forkenv.kit import load_plugin, plugin_names
from forkenv.manifest.formats import read_document
from forkenv.planning.capabilities import find_capability
from forkenv.planning.profile import driver_factory
from forkenv.plumbing.structuring import init_fields
from support import ROOT, command, write

# Each driver's page, its world, and options that show it at its fullest.
DRIVERS = {
    "memory-structured": ("drivers/memory.md", "plain values", ""),
    "memory-computer": ("drivers/memory.md", "widgets", ""),
    "memory-browser": ("drivers/memory.md", "pages and forms", ""),
    "shell": ("drivers/shell.md", "a shell", ""),
    "harness": ("drivers/harness.md", "an installed agent", 'command = "true"'),
    "x11": ("drivers/x11.md", "a Linux desktop", ""),
    "playwright": ("drivers/playwright.md", "Chromium", 'serve = "."'),
    "qemu": ("drivers/qemu.md", "a virtual machine", ""),
    "cadenza": ("drivers/cadenza.md", "Go1 and G1 robots", "render_camera = true"),
    "cadenza-arm": ("drivers/cadenza.md#the-arm", "a six-axis arm", "render_camera = true"),
    "modal": ("drivers/modal.md", "a cloud desktop", ""),
    "osworld": ("drivers/osworld.md", "an OSWorld guest", 'endpoint = "http://127.0.0.1:5000"'),
}
PUBLIC_MODULES = [
    "forkenv",
    "forkenv.actions",
    "forkenv.kit",
    "forkenv.testing",
    "forkenv_batch",
    "forkenv_cadenza",
    "forkenv_gymnasium",
    "forkenv_model.dialects",
    "forkenv_viewer",
]
# Classes that others derive from, in modules that are otherwise private.
PUBLIC_CLASSES = ["forkenv_playwright.driver.Playwright"]
PLUGIN_KINDS = ["drivers", "machines", "agents", "interventions", "verifiers", "users"]

_NOT_NAMES = ["hooks", "keyword", "required", "is"]


def driver_table(docs=""):
    rows = [["Driver", "World", "Observes", "Takes", "Also has", "Restores by"], ["---"] * 6]
    for name, (page, world, options) in DRIVERS.items():
        with tempfile.TemporaryDirectory() as folder:
            text = f'environment = {{ driver = "{name}", options = {{ {options} }} }}'
            driver = driver_factory(
                read_document(write(Path(folder, "a.toml"), text), None), name
            )()
            rows.append([f"[`{name}`]({docs}{page})", world, *abilities(driver)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def abilities(driver):
    has, traits = (
        sorted(driver.call("capabilities")),
        driver.call("traits", machine="local") or Traits(),
    )
    usual = [find_capability(name).modalities[0] for name in has if name.endswith("_observation")]
    takes = [name.removesuffix("_action") for name in has if name.endswith("_action")]
    own_actions = set(driver.call("actions", observe=None) or ()) - {"wait", "done"}
    if own_actions or not takes:
        takes.append("its own actions")
    rest = [name for name in has if not name.endswith(("_observation", "_action", "_restore"))]
    if "snapshot_restore" in has:
        restores = "checkpoints"
    else:
        restores = "replay" if traits.restore == "replay" else "replay, if asked"
    try:
        driver.call("preflight", restore="replay", machine="local")
    except RequirementError as error:
        restores = "nothing" if "restore" in str(error) else restores
    return (
        ", ".join(traits.modalities or usual),
        ", ".join(takes),
        ", ".join(f"`{name}`" for name in rest),
        restores,
    )


def with_table(page, docs):
    marked = f"<!-- drivers: written by `make docs` -->\n{driver_table(docs)}\n<!-- end -->"
    return re.sub(
        "<!-- drivers:.*?<!-- end -->", lambda _: marked, page.read_text(), flags=re.DOTALL
    )


def generated():
    return {
        ROOT / "README.md": with_table(ROOT / "README.md", "docs/"),
        ROOT / "docs/drivers.md": with_table(ROOT / "docs/drivers.md", ""),
        ROOT / "docs/manifest.schema.json": command("integrate", "schema").stdout,
    }


def parameters(name, function):
    """A line for each, so that a new optional one adds a line and changes none."""
    yield f"{name}()"
    found = [
        p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "cls")
    ]
    for place, parameter in enumerate(found):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            # A caller can depend on neither the name nor the place of these.
            yield f"{name}({'*' if parameter.kind is parameter.VAR_POSITIONAL else '**'})"
            continue
        where = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else place
        needed = " required" if parameter.default is parameter.empty else ""
        yield f"{name}({parameter.name}) {where}{needed}"


def members(name, value):
    yield name
    if inspect.isfunction(value):
        yield from parameters(name, value)
    if inspect.isclass(value) and value.__module__.startswith("forkenv"):
        if attrs.has(value):
            yield from (f"{name}.{f.name}" for f in attrs.fields(value) if f.name[0] != "_")
        inherited = [vars(base) for base in value.__mro__ if base.__name__ == "SavedRun"]
        for key, member in collections.ChainMap(vars(value), *inherited).items():
            function = getattr(member, "__func__", member)
            if not key.startswith("_") and not key.isupper():
                yield f"{name}.{key}"
                yield from (
                    parameters(f"{name}.{key}", function) if inspect.isfunction(function) else ()
                )
        if issubclass(value, BaseException):
            yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-3])


def public_api():
    lines = set()
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            lines.update(members(f"{module.__name__}.{name}", getattr(module, name)))
    for name in PUBLIC_CLASSES:
        lines.update(members(name, pkgutil.resolve_name(name)))
    lines.update(members("hooks", DriverHooks))
    for kind in PLUGIN_KINDS:
        for name in plugin_names(kind):
            lines.add(f"{kind} {name}")
            lines.update(f"{kind} {name} {f.alias}" for f in init_fields(load_plugin(kind, name)))
    for program, kind in (("forkenv", "commands"), ("integrate", "integrate_commands")):
        for name in plugin_names(kind):
            load_plugin(kind, name).configure(parser := argparse.ArgumentParser())
            flags = re.findall(r"(?<![\w-])--[a-z][a-z-]+", parser.format_usage())
            lines.update(f"{program} {name} {flag}".strip() for flag in ["", *flags])
    return lines


def shown_in_the_docs(lines):
    """The lines of which the manual has every name. It is the manual that promises."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("contrib_drivers/*/*.md")]
    code = re.findall(r"```.*?```|`[^`\n]+`", "".join(map(Path.read_text, pages)), re.DOTALL)
    shown = {*re.findall(r"\w+", " ".join(code)), *_NOT_NAMES, *PLUGIN_KINDS}
    return {line for line in lines if shown.issuperset(re.findall(r"[A-Za-z]\w+", line))}


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
    pinned = ROOT / "tests/release/public_api.txt"
    kept = set(pinned.read_text().splitlines()) if pinned.exists() else set()
    pinned.write_text(
        "".join(f"{line}\n" for line in sorted(kept | shown_in_the_docs(public_api())))
    )
