"""A Dockerfile's here-documents, as instructions that any buildah knows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from forkenv import InputError

CONTEXT = "forkenv-heredocs"
"""The name by which a rewritten `COPY` reads the folder of its files."""
_INSTRUCTION = re.compile(r"\s*(RUN|COPY|ADD)\s+((?:--\S+\s+)*)(?!\[)(.*)", re.I | re.S)
_QUOTED = r""""(?:\\.|[^"\\])*"|'[^']*'"""
_MARK = re.compile(rf"""{_QUOTED}|(?<!\S)\d*<<(-?)[ \t]*(["']?)([^\s"'<>|&;()]+)\2""")
_CONTINUED = re.compile(r"\\[ \t]*$")
_IGNORED = re.compile(r"\s*(#.*)?")
_RUN_AS_A_FILE = (
    'file=$(mktemp) && {printing} > "$file" && chmod +x "$file" && "$file" && rm "$file"'
)


class _Document(NamedTuple):
    mark: str
    name: str
    text: str
    is_quoted: bool


def without_heredocs(dockerfile: Path, files: Path) -> str | None:
    """None if it has none. What `COPY` is to read is written below `files`."""
    text = dockerfile.read_text("utf-8-sig", errors="surrogateescape")
    lines, has_any = iter(text.split("\n")), False
    written: list[str] = []
    for instruction in _instructions(lines):
        if found := _INSTRUCTION.fullmatch(instruction):
            verb, flags, words = found.groups()
            if documents := list(_documents(words, lines)):
                has_any = True
                if verb.upper() == "RUN":
                    instruction = f"RUN {flags}{_command(words, documents)}"
                else:
                    instruction = _copy(flags, words, documents, files, str(len(written)))
        written.append(instruction)
    return "\n".join(written) if has_any else None


def _instructions(lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        while _CONTINUED.search(line) and not _IGNORED.fullmatch(line):
            rest = next((one for one in lines if not _IGNORED.fullmatch(one)), "")
            line = _CONTINUED.sub("", line) + rest
        yield line


def _documents(words: str, lines: Iterator[str]) -> Iterator[_Document]:
    for mark in _MARK.finditer(re.sub(r"\$\(\(.*?\)\)", "", words)):  # There << is a shift.
        drops_tabs, quote, name = mark.groups()
        if name:
            text = ""
            for line in lines:
                if (line := line.lstrip("\t") if drops_tabs else line) == name:
                    break
                text += f"{line}\n"
            else:
                raise InputError(f"in the Dockerfile, no line {name} ends {mark[0]}")
            yield _Document(mark[0], name, text, bool(quote))


def _command(words: str, documents: list[_Document]) -> str:
    """For the shell that the Dockerfile has chosen, on one line."""
    if words.strip() != documents[0].mark:
        script = "".join([f"{words}\n", *(f"{one.text}{one.name}\n" for one in documents)])
    elif (script := documents[0].text).startswith("#!"):
        return _RUN_AS_A_FILE.format(printing=_printing(script))
    return f'eval "$({_printing(script)})"'


def _printing(text: str) -> str:
    escaped = re.sub(r"[\\'\n$]", lambda found: f"\\0{ord(found[0]):03o}", text)
    return f"printf %b '{escaped}'"


def _copy(flags: str, words: str, documents: list[_Document], files: Path, folder: str) -> str:
    (files / folder).mkdir(parents=True)
    for one in documents:
        if not one.is_quoted and re.search(r"\$[\w{]|\\[$\\]", one.text):
            raise InputError(
                f"in the Dockerfile, COPY {one.mark} has variables, which only buildah 1.39 or"
                f' later fills in. If its text is meant as it stands, write <<"{one.name}".'
            )
        file = files / folder / Path(one.name).name
        file.write_text(one.text, "utf-8", errors="surrogateescape")
        file.chmod(0o644)
        words = words.replace(one.mark, f"{folder}/{file.name}", 1)
    return f"COPY --from={CONTEXT} {flags}{words}"
