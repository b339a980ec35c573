"""One line of the step log: how a step's record is written, and how it is read back.

Empty keys are left out.

- `step` is always first, so that a reader can bisect the file.
- `asked`, `executed`, `results`: the agent's actions, those that the world got, and what came of
  them. `targets` describes the element that each reached.
- `actor`, `messages`: who acted, and all that actors have sent each other so far.
- `reward`, `reason`, `notes`: the step's reward, why the episode ended here, and the agent's notes.
- `observation`, `state`: what was true. A picture is `{"frame": NAME, "size": [w, h]}`, with a null
  name if it was not recorded.
- `shown`, `view`: the modalities that interventions changed for the agent, and then for an
  observer. Null removes one.
- `hosts`: each that a sandbox asked for, and whether it was allowed.
- `settled`, `settling`, `waited_for`: how the wait ended.
- `masks`, `blanked`: the pixels that text and selector rules cover, and the values without those
  elements.
- `progress`, `conversation`, `interventions`, `fired`, `response_edits`: what a resume needs beside
  the world. An edit has both the true and the edited body.
- `checkpoint`: the nearest one's `step` and `sha256`, and whether it `replays`.
- `crc` is always last: the CRC-32 of the line's bytes before `,"crc"`.

When the keys of `BULK` take more than 16 KiB, later lines have a `delta` from the line of step
`base` in their place. That line has them whole, unless they grow as a conversation does: then it
may be a delta too, up to 250 deep.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from forkenv.contract.frame import Frame
from forkenv.contract.intervention import InterventionState, Memory
from forkenv.contract.records import (
    Acting,
    Edits,
    Message,
    Progress,
    ResponseEdit,
    Snapshot,
    StepRecord,
)
from forkenv.contract.user import Exchange
from forkenv.contract.values import PICTURES, Covered, Observation, Settling
from forkenv.plumbing.codec import Codec
from forkenv.plumbing.structuring import unstructure
from forkenv.record import deltas
from forkenv.record.pictures import PictureReader, PictureWriter

_OWN_KEYS = ("conversation", "messages")
LAYERS = ("observation", "shown", "view")
BULK = ("state", *LAYERS, "blanked", "messages")
"""The keys that may be large, and that a line may hold as a delta from an earlier line."""


@attrs.frozen
class CheckpointName:
    """The nearest checkpoint at or before a step."""

    step: int
    sha256: str | None
    """None if it was still being written. Its digest is then in a file beside it."""
    replays: bool


@attrs.define
class LineEncoder:
    """Makes the lines of one run, in order. Keys that are empty are left out."""

    _codec: Codec
    _pictures: PictureWriter | None
    _series: deltas.Series = attrs.field(factory=lambda: deltas.Series(may_chain=True), init=False)

    def encode(self, record: StepRecord, checkpoint: CheckpointName | None) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if acting := record.acting:
            fields = attrs.asdict(acting, recurse=False)
            if all(target is None for target in acting.targets):
                del fields["targets"]
        fields |= {
            "settled": bool(record.settling),
            "settling": record.settling.how,
            "waited_for": record.settling.what,
            "masks": [list(region) for region in record.covered.regions],
            "progress": attrs.asdict(record.progress, filter=attrs.filters.exclude(*_OWN_KEYS)),
            "conversation": [unstructure(one) for one in record.progress.conversation],
            "fired": record.fired,
            "hosts": record.hosts,
            "interventions": {name: attrs.asdict(s) for name, s in record.interventions.items()},
            "response_edits": [attrs.asdict(edit) for edit in record.response_edits],
        }
        told = {key: value for key, value in fields.items() if value not in (None, [], {})}
        bulk = self._bulk(record)
        if found := self._series.delta_for(record.number, bulk):
            bulk = {"base": found[0], "delta": found[1]}
        return {
            "step": record.number,
            **self._codec.encode(told),
            **bulk,
            "checkpoint": attrs.asdict(checkpoint) if checkpoint else None,
        }

    def _bulk(self, record: StepRecord) -> dict[str, Any]:
        bulk = {}
        if record.state is not None:
            bulk["state"] = self._codec.encode(record.state)
        layers = record.observation, record.edits.shown, record.edits.view
        for role, layer in zip(LAYERS, layers, strict=True):
            if layer:
                bulk[role] = {name: self._stored(role, name, layer[name]) for name in layer}
        if record.covered.blanked:
            bulk["blanked"] = self._codec.encode(record.covered.blanked)
        if messages := record.progress.messages:
            bulk["messages"] = self._codec.encode(list(map(attrs.asdict, messages)))
        return bulk

    def _stored(self, role: str, modality: str, value: Any) -> Any:
        if modality not in PICTURES or value is None:
            return self._codec.encode(value)
        size = value.size if isinstance(value, Frame) else value.shape[1::-1]
        name = self._pictures.name(f"{role} {modality}", value) if self._pictures else None
        return {"frame": name, "size": list(size)}


class Line:
    """A line as it was read. Every value that it gives is a fresh copy."""

    def __init__(
        self,
        data: Mapping[str, Any],
        read_bulk: Callable[[Mapping[str, Any]], Mapping[str, Any]],
        pictures: PictureReader,
        codec: Codec,
    ) -> None:
        self.number: int = data["step"]
        self.pictures = pictures
        self._data = data
        self._read_bulk = read_bulk
        self._codec = codec

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Line) and self._data == other._data

    def read(self, key: str, default: Any = None) -> Any:
        source = self._bulk if key in BULK else self._data
        return self._codec.decode(source.get(key, default))

    @property
    def has_actions(self) -> bool:
        """False for the reset or restore with which a run begins."""
        return "reward" in self._data

    @property
    def checkpoint(self) -> CheckpointName | None:
        stored = self._data["checkpoint"]
        return CheckpointName(**stored) if stored else None

    @property
    def progress(self) -> Progress:
        conversation = tuple(Exchange(**one) for one in self.read("conversation", []))
        messages = tuple(Message(**one) for one in self.read("messages", []))
        return Progress(**self.read("progress"), conversation=conversation, messages=messages)

    @property
    def settling(self) -> Settling:
        return Settling(self.read("settling"), self.read("waited_for"))

    @property
    def was_patient(self) -> bool:
        """Whether the step waited longer than usual for its world to rest, as an ending does."""
        return bool(self._data.get("patient", "reason" in self._data))

    @property
    def response_edits(self) -> tuple[ResponseEdit, ...]:
        return tuple(ResponseEdit(**edit) for edit in self.read("response_edits", []))

    def acting(self) -> Acting | None:
        if not self.has_actions:
            return None
        lists = {key: self.read(key, []) for key in ("asked", "executed", "targets", "results")}
        return Acting(
            **lists, **{key: self.read(key) for key in ("reward", "reason", "notes", "actor")}
        )

    def snapshot(self) -> Snapshot:
        masks = tuple(map(tuple, self.read("masks", [])))
        covered = Covered(masks, self.read("blanked", {}))
        return Snapshot(self._layer("observation"), self.read("state"), self.settling, covered)

    def record(self) -> StepRecord:
        """What `LineEncoder` was given. A picture that was not recorded is None."""
        states = self.read("interventions", {})
        return StepRecord(
            progress=self.progress,
            acting=self.acting(),
            snapshot=self.snapshot(),
            edits=Edits(self._layer("shown"), self._layer("view")),
            fired=self.read("fired", []),
            interventions={name: _intervention_state(**one) for name, one in states.items()},
            response_edits=self.response_edits,
        )

    def stored_picture(self, modality: str, shown: bool) -> Any:
        """Its name and size, without decoding the other modalities."""
        true = self._bulk.get("observation", {}).get(modality)
        return self._bulk.get("shown", {}).get(modality, true) if shown else true

    def picture_names(self) -> list[str]:
        layers = [self._bulk.get(role, {}) for role in LAYERS]
        stored = [layer.get(modality) for layer in layers for modality in PICTURES]
        return [picture["frame"] for picture in stored if picture and picture["frame"]]

    def loaded(self, modality: str, stored: Any) -> Any:
        """A modality in the engine's form. A picture that was not recorded is None."""
        if modality not in PICTURES or stored is None:
            return stored
        if stored["frame"] is None:
            return None
        return self.pictures.load(modality, stored["frame"], tuple(stored["size"]))

    def _layer(self, role: str) -> Observation:
        return {name: self.loaded(name, value) for name, value in self.read(role, {}).items()}

    @functools.cached_property
    def _bulk(self) -> Mapping[str, Any]:
        return self._read_bulk(self._data)


def _intervention_state(step: int, before: Any, now: Any) -> InterventionState:
    return InterventionState(step, Memory(**before), Memory(**now))
