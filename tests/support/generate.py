"""What is written from the code: the driver table, the commands, the schema and the public API.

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

COMMANDS_BEGIN = """\
# Commands

`make docs` writes this page from each command's `--help`. All take `--debug`, which shows
tracebacks and the whole log. [Running](running.md#errors) has the exit statuses.
"""

_NOT_NAMES = ["hooks", "keyword", "required", "is"]


def driver_table():
    rows = [["Driver", "World", "Observes", "Takes", "Also has", "Restores by"], ["---"] * 6]
    for name, (page, world, options) in DRIVERS.items():
        with tempfile.TemporaryDirectory() as folder:
            text = f'environment = {{ driver = "{name}", options = {{ {options} }} }}'
            driver = driver_factory(
                read_document(write(Path(folder, "a.toml"), text), None), name
            )()
            rows.append([f"[`{name}`]({page})", world, *abilities(driver)])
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


def with_table(page):
    marked = f"<!-- drivers: written by `make docs` -->\n{driver_table()}\n<!-- end -->"
    return re.sub(
        "<!-- drivers:.*?<!-- end -->", lambda _: marked, page.read_text(), flags=re.DOTALL
    )


def commands():
    """Each command's name, with its help and its parser."""
    for program, kind in (("forkenv", "commands"), ("integrate", "integrate_commands")):
        for name in plugin_names(kind):
            module = load_plugin(kind, name)
            module.configure(parser := argparse.ArgumentParser())
            yield f"{program} {name}", module.__doc__.partition("\n")[0], parser


def subcommands(name, about, parser):
    yield name, about, parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for choice in action._choices_actions:
                words = f"{name} {choice.dest}", f"{choice.help[0].upper()}{choice.help[1:]}."
                yield from subcommands(*words, action.choices[choice.dest])


def arguments(parser):
    """How each is written, and its help."""
    for action in parser._actions:
        if not isinstance(action, argparse._HelpAction | argparse._SubParsersAction):
            value = parser._get_formatter()._format_args(action, action.dest.upper())
            written = " ".join([*action.option_strings[:1], *[value] * (action.nargs != 0)])
            yield re.sub(r" \[\S+ \.\.\.]", "...", written), (action.help or "") % vars(action)


def command_reference():
    """What three or more commands share is explained once."""
    found = [one for command in commands() for one in subcommands(*command)]
    uses = collections.Counter(one for *_, parser in found for one in arguments(parser))
    shared = {written: help for (written, help), n in uses.most_common()[::-1] if n > 2}
    shared = dict(sorted(shared.items()))

    def listing(rows):
        return "".join(f"{written:<24} {help}".rstrip() + "\n" for written, help in rows)

    page = f"{COMMANDS_BEGIN}\n## Shared arguments\n\n```text\n{listing(shared.items())}```\n"
    for name, about, parser in found:
        own = [one for one in arguments(parser) if one not in shared.items()]
        common = [one[0].split()[0] for one in arguments(parser) if one in shared.items()]
        page += f"\n## `{name}`\n\n{about}\n"
        page += f"Takes `{' '.join(common)}`{', and:' if own else '.'}\n" if common else ""
        page += f"\n```text\n{listing(own)}```\n" if own else ""
    return page


def generated():
    return {
        ROOT / "docs/commands.md": command_reference(),
        ROOT / "docs/drivers.md": with_table(ROOT / "docs/drivers.md"),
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
    for name, _, parser in commands():
        flags = re.findall(r"(?<![\w-])--[a-z][a-z-]+", parser.format_usage())
        lines.update(f"{name} {flag}".strip() for flag in ["", *flags])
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
