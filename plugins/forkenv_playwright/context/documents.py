"""The script that runs in every document (the `page` folder), and calls into it."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from importlib import resources
from typing import Any

from playwright.async_api import Error, Frame, Page

from forkenv import DriverError, Unreadable

MARK = "__forkenv"
"""The name under which the script keeps its functions, and the start of its messages."""
_PARTS = (
    *("rest", "questions", "channels", "random", "clock"),
    *("tree", "outline", "pruned", "targets", "places", "fields", "identity", "controls"),
    *("hints", "storage", "state", "styles"),
)
_GONE = re.compile(
    "context was destroyed|detached|has been closed|navigation|navigated|find context", re.I
)


class DocumentGone(Exception):
    """The document went away during a call: it navigated, or its frame or tab was removed."""


@contextlib.contextmanager
def noticing_departure() -> Iterator[None]:
    try:
        yield
    except Error as error:
        # Playwright has one class for these and for exceptions in a script.
        if _GONE.search(first_line(error)):
            raise DocumentGone from error
        raise


def first_line(error: Error) -> str:
    """What Playwright says, without the name of the call and its log."""
    return re.sub(r"^\w+\.\w+: (Error: )?", "", error.message.partition("\n")[0])


@functools.cache
def _source(parts: tuple[str, ...]) -> str:
    folder = resources.files("forkenv_playwright") / "page"
    return "\n".join((folder / f"{part}.js").read_text("utf-8") for part in parts)


def page_script(config: dict[str, Any], further_parts: tuple[str, ...]) -> str:
    return f"""((config) => {{
        "use strict";
        if (config.mark in window) return;
        const api = {{}};
        window.Object.defineProperty(window, config.mark, {{ value: api }});
        {_source(_PARTS + further_parts)}
    }})({json.dumps(config | {"mark": MARK})})"""


async def custom_state_script(blank: Page, script: str) -> str:
    """An init script for the manifest's: an expression, a function, or a body that returns."""
    expression = (
        f"const found = ({script.strip().rstrip(';')}\n);"
        " return typeof found === 'function' ? found() : found"
    )
    compile_it = "body => { try { new Function(body) } catch (error) { return error.message } }"
    bodies = [expression, script] if "return" in script else [expression]
    for body in bodies:
        if not (complaint := await blank.evaluate(compile_it, body)):
            return f"window.{MARK}.custom = function () {{ {body}\n}}"
    raise DriverError(
        f"options.state_script is not a JavaScript expression, function or body: {complaint}"
    )


class Documents:
    """Calls the script's functions in any frame."""

    def __init__(self, script: str) -> None:
        self._script = script

    async def call(self, frame: Frame, function: str, *arguments: Any) -> Any:
        call = f"async a => window.{MARK} ? [await {MARK}.{function}(...a)] : null"
        with noticing_departure():
            if not (result := await frame.evaluate(call, list(arguments))):
                # Init scripts skip a frame that is sandboxed without scripts.
                await frame.evaluate(self._script)
                result = await frame.evaluate(call, list(arguments))
        if not result:
            raise DocumentGone
        return result[0]


def loaded_children(frame: Frame) -> list[Frame]:
    """Without those that have no document yet, such as lazy ones: a call there would hang."""
    return [child for child in frame.child_frames if child.url and not child.is_detached()]


def loaded_frames(frame: Frame) -> list[Frame]:
    return [frame, *(inner for child in loaded_children(frame) for inner in loaded_frames(child))]


def decode_state(text: str) -> Any:
    """JSON from the script, which writes {MARK: why} for what it could not read."""

    def revive(fields: dict[str, Any]) -> Any:
        return Unreadable(fields[MARK]) if fields.keys() == {MARK} else fields

    return json.loads(text, object_hook=revive)
