"""For each built-in capability, the least that a driver which declares it must really do."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from typing import Any

from forkenv.contract.capability import ProbedWorld
from forkenv.contract.values import TEXTS, Response
from forkenv.plumbing.errors import brief

_MARK = "forkenv-probe"


def expect(holds: object, expected: str, seen: object) -> None:
    if not holds:
        raise AssertionError(f"expected {expected}; saw {brief(seen, 300)}")


def observes(modalities: Collection[str]) -> Callable[[ProbedWorld], None]:
    def probe(world: ProbedWorld) -> None:
        promised = [name for name in modalities if name in world.modalities]
        expect(promised, f"traits().modalities to hold one of {modalities}", world.modalities)
        for name in promised:
            world.observe((name,))

    return probe


def takes_pointer(world: ProbedWorld) -> None:
    spot = {"x": 1, "y": 1}
    _accepts(
        world, {"type": "move", **spot}, {"type": "click", **spot}, {"type": "scroll", "dy": 1}
    )


def takes_keyboard(world: ProbedWorld) -> None:
    _accepts(world, {"type": "key", "keys": "shift"}, {"type": "type", "text": "a"})


def takes_browser_actions(world: ProbedWorld) -> None:
    nowhere = {"selector": f"#{_MARK}"}
    for action in ({"type": "click_element", **nowhere}, {"type": "fill", "text": "a", **nowhere}):
        (result,) = world.play(action)
        expect(not result.ok, f"{action} to be refused with ActionResult(ok=False)", result)
    world.play({"type": "back"})


def edits_responses(world: ProbedWorld) -> None:
    edited = []

    def edit(response: Response) -> Response:
        if "html" not in response.content_type:
            return response
        edited.append(response.url)
        return response.with_text(f"{response.text}<h1>{_MARK}</h1>")

    world.edit_response = edit
    world.reset(world.task.seed)
    world.settle()
    expect(edited, "reset to pass the first page through edit_response", "no call")
    if readable := tuple(name for name in TEXTS if name in world.modalities):
        seen = world.observe(readable)
        expect(any(_MARK in text for text in seen.values()), "the edited page to be shown", seen)


def has_state(world: ProbedWorld) -> None:
    expect(world.state() is not None, "state to return the world's state", None)


def restores(world: ProbedWorld) -> None:
    world.save_and_restore()
    world.observe()


def has_shell(world: ProbedWorld) -> None:
    ran = world.execute("echo out; echo err >&2; exit 3")
    as_told = (ran.returncode, ran.stdout, ran.stderr) == (3, "out\n", "err\n")
    expect(as_told, 'exit status 3, stdout "out\\n" and stderr "err\\n"', ran)
    with contextlib.suppress(TimeoutError):
        ran = world.execute("sleep 10", timeout=1)
        expect(False, "execute to raise TimeoutError once its timeout has passed", ran)
    data, path = bytes(range(256)), f"{_MARK}/a file"
    world.write_file(path, data)
    read = world.read_file(path)
    expect(read == data, "read_file to return every byte given to write_file", read)
    removed = world.execute(f"rm -r {_MARK}")
    expect(removed.returncode == 0, "commands to see the files of write_file", removed)
    try:
        read = world.read_file(path)
    except FileNotFoundError:
        return
    expect(False, "read_file to raise FileNotFoundError for a missing file", read)


def _accepts(world: ProbedWorld, *actions: dict[str, Any]) -> None:
    for action in actions:
        (result,) = world.play(action)
        expect(result.ok, f"act to take the Input of {action}", result)
