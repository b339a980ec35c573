"""Actions on one element. Each is done at once or refused with the reason; none retries.

`fill` clicks the field, selects what it holds and types over it, with key events. It differs from
typing in these ways:

- A newline or a tab is inserted without its key, which could send the form or leave the field.
- Only the last 100 characters are typed. The rest is inserted at once.
- A rich-text or code editor gets the text as a paste, so that it does not indent it.
- Date, time, colour and range fields are set directly.
"""

from __future__ import annotations

import contextlib
import re

from playwright.async_api import ElementHandle, Error, TimeoutError as PlaywrightTimeout

from forkenv.actions import ClickElement, Fill, Targeted
from forkenv.kit import suggest
from forkenv_playwright.acting.elements import Element
from forkenv_playwright.acting.inputs import InputDevices
from forkenv_playwright.actions import Hover, Refused, Select, Upload, listed
from forkenv_playwright.context.documents import DocumentGone, first_line, noticing_departure

_MOST_TYPED = 100
"""Of a longer text, `fill` types only the end and inserts the rest at once."""


async def perform(action: Targeted, element: Element, devices: InputDevices) -> None:
    match action:
        case ClickElement():
            await _click(element, devices)
        case Hover():
            await devices.move(
                element.context.tabs.current, await element.aim(must_be_enabled=False)
            )
        case Fill(text=text):
            await _fill(element, devices, text)
        case Select(value=value):
            await element.aim()
            if why := await element.call("select", listed(value)):
                raise Refused(why)
        case Upload(files=names):
            await _upload(element, devices, listed(names))


async def _click(element: Element, devices: InputDevices) -> None:
    point = await element.aim()
    if await devices.space_clicks(point):
        point = await element.aim()  # It may have moved meanwhile.
    with contextlib.suppress(DocumentGone), noticing_departure():  # The click closed its tab.
        await devices.click(element.context.tabs.current, point)


async def _fill(element: Element, devices: InputDevices, text: str) -> None:
    """Click the field, select what it holds, and type over that."""
    context, tab = element.context, element.context.tabs.current
    await element.aim()
    plan = await element.call("planFill", text)
    if "error" in plan:
        raise Refused(plan["error"])
    field = Element(context, element.frame, plan["handle"])
    if plan["kind"] == "picked" or not devices.types_into_fields:
        await _set_value(field, text)
        return
    await _click(element if plan["is_editor"] else field, devices)
    await context.pacing.until_quiet()
    focus = await context.documents.call(field.frame, "beginFill", field.handle)
    if "error" in focus:
        raise Refused(focus["error"])
    if focus["is_editor"]:
        await tab.page.keyboard.press("ControlOrMeta+a")
        await context.pacing.until_quiet()  # Some learn of the selection only with a frame.
    if focus["has_text"] and (focus["is_editor"] or not text):
        await tab.page.keyboard.press("Backspace")
    text = re.sub("\r\n?", "\n", text)
    at_once, typed = _split_for_editor(text) if focus["is_editor"] else _split_for_field(text)
    if at_once:
        is_pasted = focus["is_editor"] and await context.documents.call(
            field.frame, "offerPaste", at_once
        )
        if not is_pasted:
            await tab.page.keyboard.insert_text(at_once)
    # Enter could send the form, and Tab would leave the field.
    await devices.type(tab, typed, keyless={c for c in typed if not c.isprintable()})


def _split_for_field(text: str) -> tuple[str, str]:
    return text[:-_MOST_TYPED], text[-_MOST_TYPED:]


def _split_for_editor(text: str) -> tuple[str, str]:
    """An editor would indent and close brackets as they are typed. A last letter is harmless."""
    return (text[:-1], text[-1]) if text[-2:].isalnum() else (text, "")


async def _set_value(field: Element, text: str) -> None:
    native = await field.native()
    try:
        await native.fill(text, force=True, timeout=0)
    except Error as error:
        raise Refused(f"does not take {text!r}: {first_line(error)}") from None


async def _upload(element: Element, devices: InputDevices, names: list[str]) -> None:
    offered = element.context.settings.uploads
    for name in names:
        if name not in offered:
            hint = suggest(name, offered)
            raise Refused(f"cannot have {name!r}: no such file is offered. {hint}")
    if await element.call("isFileInput"):
        field = await element.native()
    else:
        field = await _ask_for_file_input(element, devices)
    try:
        await field.set_input_files([offered[name] for name in names], timeout=0)
    except Error as error:
        raise Refused(f"does not take these files: {first_line(error)}") from None


async def _ask_for_file_input(element: Element, devices: InputDevices) -> ElementHandle:
    point, tab = await element.aim(), element.context.tabs.current
    patience_ms = element.context.settings.patience_s * 1000
    try:
        async with tab.page.expect_file_chooser(timeout=patience_ms) as chooser:
            await devices.click(tab, point)
        return (await chooser.value).element
    except PlaywrightTimeout:
        raise Refused("was clicked, but asked for no file") from None
