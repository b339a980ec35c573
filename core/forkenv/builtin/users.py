"""The simulated users that need no model."""

from __future__ import annotations

import attrs

from forkenv.contract.task import Table
from forkenv.contract.user import Asking, User
from forkenv.plumbing import patterns
from forkenv.plumbing.reference import Reference
from forkenv.plumbing.structuring import Regex


@attrs.frozen
class Line:
    """`reply` is for a question in which `pattern` is found, in any case."""

    reply: str
    pattern: Regex = ""
    once: bool = False


@attrs.frozen
class Script(User):
    """Gives the first of `replies` that fits the question. A plain text fits any, once."""

    replies: tuple[str | Line, ...]
    otherwise: str = "I don't know."

    def reply(self, asking: Asking) -> str:
        unspent = [Line(one, once=True) if isinstance(one, str) else one for one in self.replies]
        for earlier in asking.conversation:
            line = _first_that_fits(unspent, earlier.question)
            if line and line.once:
                unspent.remove(line)
        line = _first_that_fits(unspent, asking.question)
        return line.reply if line else self.otherwise


@attrs.frozen
class Python(User):
    """Calls the user's function with the question, then by name with what else it asks for."""

    function: Reference
    args: Table = attrs.field(factory=dict)

    def preflight(self) -> None:
        self.function.check_parameters([*attrs.fields_dict(Asking), *self.args], positional=1)

    def reply(self, asking: Asking) -> str:
        offered = attrs.asdict(asking, recurse=False) | self.args
        said: str = self.function.call(offered, asking.question)
        return said


def _first_that_fits(lines: list[Line], question: str) -> Line | None:
    return next((line for line in lines if patterns.search(f"(?i){line.pattern}", question)), None)
