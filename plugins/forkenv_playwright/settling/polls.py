"""Telling polls, which never end, from requests that are only slow or many.

A poll is either a long poll, which the server leaves open and the page renews, or a chain, in which
each answer sets off the next request. A kind of request counts as one only while the page keeps
making it, so that nothing which the agent does later is lost to an old guess.
"""

from __future__ import annotations

import collections
import logging
import re
import time
from collections.abc import Iterable
from typing import Any

import attrs
from playwright.async_api import Request

_log = logging.getLogger(__name__)
_COUNTER_OR_TOKEN = re.compile(r"[\w.-]*\d[\w.-]*")
# A chain is a poll once it has had this many rounds, and has run too long or grown this large.
_LEAST_ROUNDS = 6
_MOST_REQUESTS = 300


@attrs.frozen
class RequestKind:
    """Requests that differ only in counters and tokens, such as the pages of one list."""

    path: str
    details: str | None
    """The method, the query and the body. None stands for every request to the path."""
    url: str = attrs.field(eq=False)

    @property
    def whole_path(self) -> RequestKind:
        return attrs.evolve(self, details=None)


def kind_of(request: Request) -> RequestKind:
    url, _, query = request.url.partition("?")
    origin, path = re.split(r"(?<=[^:/])/|$", url, maxsplit=1)
    body = (request.post_data_buffer or b"")[:500].decode("latin-1")
    details = _COUNTER_OR_TOKEN.sub("#", f"{request.method} {query[:500]} {body}")
    return RequestKind(f"{origin}/{_COUNTER_OR_TOKEN.sub('#', path[:500])}", details, url)


@attrs.define
class _Poll:
    is_chain: bool
    had_long_wait: bool
    is_active: bool = True
    """Whether the page has made such a request since the latest action began."""


class Polls:
    def __init__(self) -> None:
        self._polls: dict[RequestKind, _Poll] = {}
        self._answered_late: set[RequestKind] = set()
        self._retried: set[RequestKind] = set()
        """The kinds that a long wait has taken up again."""

    def __contains__(self, kind: Any) -> bool:
        return isinstance(kind, RequestKind) and self._poll_of(kind) is not None

    def chains(self) -> list[RequestKind]:
        return [kind for kind, poll in self._polls.items() if poll.is_chain and poll.is_active]

    def begin_action(self, still_open: Iterable[RequestKind]) -> None:
        kept = {one for kind in still_open for one in (kind, kind.whole_path)}
        for kind, poll in list(self._polls.items()):
            if not (poll.is_active or kind in kept):
                del self._polls[kind]
            poll.is_active = False
        self._answered_late.clear()

    def begin_long_wait(self) -> None:
        """Give each poll that has had no long wait one more chance to end."""
        for kind, poll in list(self._polls.items()):
            if not poll.had_long_wait:
                self._retried.add(kind)
                del self._polls[kind]

    def on_request(self, kind: RequestKind) -> bool:
        """Returns whether it is a poll."""
        if kind in self._answered_late and kind not in self:
            # The page has renewed a slow request, with no action of the agent's in between.
            self._add(kind, is_chain=False, had_long_wait=True)
        poll = self._poll_of(kind)
        if poll:
            poll.is_active = True
        return poll is not None

    def on_late_answer(self, kind: RequestKind) -> None:
        self._answered_late.add(kind)

    def on_never_answered(self, kind: RequestKind, had_long_wait: bool) -> None:
        """The page was left first. The next page of the site will probably make it too."""
        if kind not in self:
            self._add(kind, is_chain=False, had_long_wait=had_long_wait)

    def on_endless_chain(self, kind: RequestKind) -> None:
        self._add(kind, is_chain=True, had_long_wait=kind in self._retried)

    def _poll_of(self, kind: RequestKind) -> _Poll | None:
        return self._polls.get(kind) or self._polls.get(kind.whole_path)

    def _add(self, kind: RequestKind, is_chain: bool, had_long_wait: bool) -> None:
        _log.info("taking the requests to %s for a poll", kind.url)
        self._polls[kind] = _Poll(is_chain, had_long_wait)


class ChainWatch:
    """Counts requests through the rounds of one wait, in which the pages' clock stands still."""

    def __init__(self, polls: Polls, longest_s: float) -> None:
        self._polls = polls
        self._deadline = time.monotonic() + longest_s
        self._rounds: collections.Counter[RequestKind] = collections.Counter()
        self._requests: collections.Counter[RequestKind] = collections.Counter()

    @property
    def has_run_too_long(self) -> bool:
        return time.monotonic() > self._deadline

    def add_round(self, begun: collections.Counter[RequestKind | None]) -> None:
        kinds = [kind for kind in begun if kind]
        self._rounds.update({*kinds, *(kind.whole_path for kind in kinds)})
        for kind in kinds:
            self._requests.update({kind: begun[kind], kind.whole_path: begun[kind]})
        # The narrowest kind that explains the chain is the poll.
        for kind in kinds:
            if self._is_endless(kind):
                self._polls.on_endless_chain(kind)
            elif self._is_endless(kind.whole_path) and self._has_many_kinds(kind.path):
                self._polls.on_endless_chain(kind.whole_path)

    def _has_many_kinds(self, path: str) -> bool:
        return sum(kind.path == path for kind in self._rounds) > _LEAST_ROUNDS

    def _is_endless(self, kind: RequestKind) -> bool:
        is_too_much = self.has_run_too_long or self._requests[kind] >= _MOST_REQUESTS
        return self._rounds[kind] >= _LEAST_ROUNDS and is_too_much
