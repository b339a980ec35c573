"""Putting values into Bash text, wherever its quotes leave a gap for them.

A value goes into a variable that is set ahead of the text, and the gap gets that variable. Bash
never reads what a variable holds as commands, so even a gap that is misjudged here runs nothing.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Literal

import attrs

Quoting = Literal["none", "'", '"', "$'", "arithmetic", "comment", "document", "literal document"]

_GAP = "\0"
_DOCUMENT_START = re.compile(r"""(?<!<)<<-?[ \t]*((?:'[^']*'|"[^"]*"|[^\s;|&<>()'"])+)""")
_QUOTES: tuple[tuple[str, Quoting], ...] = (("$'", "$'"), ("'", "'"), ('"', '"'))
_USES: dict[Quoting, str] = {
    "none": '"${NAME}"',
    "'": "'\"${NAME}\"'",
    "$'": "'\"${NAME}\"$'",
    '"': "${NAME}",
    "document": "${NAME}",
    "comment": "NAME",
}


@attrs.frozen
class Gap:
    """A place in shell text."""

    quoting: Quoting
    before: str
    """The word or here-document up to the gap, as the program that is given it will see it."""
    command: str
    """The text ahead of that word."""
    delimiter: str = ""
    """The line that ends the here-document."""


def gaps_between(pieces: Sequence[str]) -> list[Gap]:
    return list(_Scanner(_GAP.join(piece.replace(_GAP, "") for piece in pieces)).gaps())


def joined(pieces: Sequence[str], values: Sequence[str]) -> str:
    """The pieces with a value between each two. Raises `ValueError` where none can stay text."""
    variables: dict[str, str] = {}
    script = pieces[0]
    for gap, value, piece in zip(gaps_between(pieces), values, pieces[1:], strict=True):
        if _GAP in value:
            raise ValueError("a command cannot hold the character NUL")
        if gap.quoting == "literal document":
            if gap.delimiter in map(str.strip, value.split("\n")):
                raise ValueError(f"a value has the line {gap.delimiter}, which ends the document")
            script += value + piece
        elif gap.quoting == "arithmetic":
            if not re.fullmatch(r"-?[0-9]+", value):
                raise ValueError(f"only a whole number can stand in arithmetic, not {value!r}")
            script += str(int(value)) + piece
        else:
            name = variables.setdefault(value, f"forkenv_{len(variables) + 1}")
            script += _USES[gap.quoting].replace("NAME", name) + piece
    return "".join(f"{name}={shlex.quote(text)}; " for text, name in variables.items()) + script


@attrs.define
class _Level:
    """One of the quotes and brackets that are open. `word` is what has been read in it."""

    quoting: Quoting
    closer: str
    start: int
    word: str = ""


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._levels = [_Level("none", "", 0)]
        self._documents: list[str] = []
        """The delimiters, as written, of the here-documents that begin on the next line."""

    def gaps(self) -> Iterator[Gap]:
        while self._at < len(self._text):
            level = self._levels[-1]
            if self._take(_GAP):
                yield Gap(level.quoting, level.word, self._text[: level.start], level.closer)
                level.word += "_"
            elif not (self._close(level) or self._escape(level) or self._open(level)):
                self._read_character(level)

    def _take(self, expected: str) -> bool:
        is_next = self._text.startswith(expected, self._at)
        if is_next:
            self._at += len(expected)
        return is_next

    def _close(self, level: _Level) -> bool:
        if level.quoting in ("document", "literal document"):
            end = re.compile(rf"^\t*{re.escape(level.closer)}$", re.MULTILINE)
            if not (match := end.match(self._text, self._at)):
                return False
            self._at = match.end()
        elif level.quoting == "comment":
            if self._text[self._at] != "\n":
                return False
        elif not (level.closer and self._take(level.closer)):
            return False
        self._levels.pop()
        if level.quoting in ("'", '"', "$'"):
            self._levels[-1].word = level.word
        return True

    def _escape(self, level: _Level) -> bool:
        escapes = level.quoting in ("none", '"', "$'", "document")
        pair = self._text[self._at : self._at + 2]
        if not (escapes and len(pair) == 2 and pair[0] == "\\" and pair[1] != _GAP):
            return False
        self._at += 2
        level.word += pair[1] if level.quoting == "none" or pair[1] in '"\\$`' else pair
        return True

    def _open(self, level: _Level) -> bool:
        openers: list[tuple[str, Quoting, str]] = []
        if level.quoting in ("none", '"', "document", "arithmetic"):
            openers += [("$((", "arithmetic", "))"), ("$(", "none", ")"), ("`", "none", "`")]
        if level.quoting == "arithmetic":
            openers.append(("(", "arithmetic", ")"))
        if level.quoting == "none":
            openers += [("((", "arithmetic", "))"), ("(", "none", ")")]
            if not level.word:
                openers.append(("#", "comment", ""))
            for opener, quoting in _QUOTES:
                if self._take(opener):  # The word goes on inside.
                    self._levels.append(_Level(quoting, opener[-1], level.start, level.word))
                    return True
        for opener, quoting, closer in openers:
            if self._take(opener):
                self._levels.append(_Level(quoting, closer, self._at))
                return True
        return False

    def _read_character(self, level: _Level) -> None:
        if level.quoting == "none" and (match := _DOCUMENT_START.match(self._text, self._at)):
            self._documents.append(match[1])
            self._at = match.end()
            return
        character = self._text[self._at]
        self._at += 1
        if level.quoting != "none" or character not in " \t\n;|&<>":
            level.word += character
            return
        level.word, level.start = "", self._at
        if character == "\n" and self._documents:
            written = self._documents.pop(0)
            delimiter = re.sub(r"""['"\\]""", "", written)
            quoting: Quoting = "document" if delimiter == written else "literal document"
            self._levels.append(_Level(quoting, delimiter, self._at))
