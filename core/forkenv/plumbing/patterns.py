"""Users' regular expressions, run on agents' text. One that backtracks for ever is stopped."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from forkenv.plumbing.errors import PatternTooSlow, brief

LIMIT_S = 5.0


def search(pattern: str, text: str) -> bool:
    with _limited(pattern, text) as regex:
        return bool(regex.search(pattern, text, timeout=LIMIT_S))


def substitute(pattern: str, replacement: str, text: str) -> str:
    with _limited(pattern, text) as regex:
        return str(regex.sub(pattern, replacement, text, timeout=LIMIT_S))


def spans_of(pattern: str, text: str) -> list[tuple[int, int]]:
    with _limited(pattern, text) as regex:
        return [match.span() for match in regex.finditer(pattern, text, timeout=LIMIT_S)]


@contextlib.contextmanager
def _limited(pattern: str, text: str) -> Iterator[Any]:
    import regex  # Unlike `re`, it can be stopped on any thread. It is slow to import.

    try:
        yield regex
    except TimeoutError:
        raise PatternTooSlow(
            f"the pattern {brief(pattern)} took more than {LIMIT_S:g} s on {brief(text)}. Write"
            " it so that no part of a text can match in several ways, as it can in (a+)+."
        ) from None
