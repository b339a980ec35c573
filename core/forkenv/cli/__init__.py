"""The `forkenv` and `integrate` commands.

A subcommand is a module under `forkenv.commands` or `forkenv.integrate_commands`. The first line
of its docstring is its help, `configure(parser)` adds its arguments, and `run(arguments)` returns
the exit status. Only the one that is asked for is imported.
"""

from __future__ import annotations

import argparse
import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence

from forkenv.plumbing.errors import ForkenvError, PluginError, suggest
from forkenv.plumbing.plugins import load_plugin, plugin_names, plugin_summary
from forkenv.plumbing.secrets import hide

_INTERRUPTED = 130


def forkenv(argv: Sequence[str] | None = None) -> int:
    return _main("forkenv", "commands", "Run, inspect and resume tasks.", argv)


def integrate(argv: Sequence[str] | None = None) -> int:
    return _main("integrate", "integrate_commands", "Write and check drivers.", argv)


def _main(program: str, kind: str, about: str, argv: Sequence[str] | None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if words == ["--version"]:
        from importlib.metadata import version

        print(f"forkenv {version('forkenv')}")
        return 0
    if not words or words[0] in ("-h", "--help"):
        print(_overview(program, kind, about))
        return 0 if words else 2
    name, debug = words[0], False
    try:
        if name not in plugin_names(kind):
            raise PluginError(f'unknown command "{name}". {suggest(name, plugin_names(kind))}')
        command = load_plugin(kind, name)
        parser = argparse.ArgumentParser(f"{program} {name}", description=command.__doc__)
        command.configure(parser)
        parser.add_argument(
            "--debug", action="store_true", help="show tracebacks and the whole log"
        )
        arguments = parser.parse_args(words[1:])
        debug = arguments.debug
        _show_logs(program, debug)
        return int(command.run(arguments))
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ForkenvError, OSError) as error:
        if debug:
            print(hide(traceback.format_exc()), end="", file=sys.stderr)
        print(f"{program}: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return error.exit_status if isinstance(error, ForkenvError) else 2
    except KeyboardInterrupt:
        print(f"{program}: interrupted", file=sys.stderr)
        return _INTERRUPTED


class _OurLogs(logging.Filter):
    """Progress from forkenv and its plugins, and only warnings from other libraries."""

    def filter(self, record: logging.LogRecord) -> bool:
        return record.name.startswith("forkenv") or record.levelno >= logging.WARNING


def _show_logs(program: str, debug: bool) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_OurLogs())
    level = logging.DEBUG if debug else logging.INFO
    logging.basicConfig(level=level, format=f"{program}: %(message)s", handlers=[handler])


def _overview(program: str, kind: str, about: str) -> str:
    lines = [f"usage: {program} COMMAND [options]", "", about, ""]
    for name in plugin_names(kind):
        lines.append(f"  {name:<9} {plugin_summary(kind, name)}")
    return "\n".join([*lines, "", f"`{program} COMMAND --help` gives a command's options."])
