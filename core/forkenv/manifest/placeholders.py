"""Filling `{name}` in one string of a manifest, in the way that the string's language needs."""

from __future__ import annotations

import datetime
import html
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Literal
from urllib.parse import quote

import attrs

from forkenv.manifest import quoting, shell_text
from forkenv.plumbing.dotted_paths import get_path, why_absent
from forkenv.plumbing.errors import InputError, brief, suggest

Language = Literal["value", "text", "shell", "regex", "replacement", "url", "css", "html"]
"""What a string is. In a "value", a placeholder that stands alone keeps its parameter's type."""

_BODY = r"[^\W\d]\w*(?:\.-?\w+)*(?::[0-9,.]*[df])?(?:\|\w+)*"
_BRACES = re.compile(rf"\{{(?P<literal>\{{{_BODY}\}})\}}|\{{(?P<body>{_BODY})\}}")
_NEARLY = re.compile(
    r"(?<![$\\])\{(?: +(?P<spaced>\w+)[\w.]* *|(?P<name>\w+)(?: +|\.[\w. -]+|:[<>^][^{}\n]*))\}"
)

_ESCAPES: dict[str, Callable[[str, str], str]] = {
    "text": lambda text, before: text,
    "raw": lambda text, before: text,
    "shell": quoting.for_shell,
    "sql": quoting.for_sql,
    "mysql": quoting.for_mysql,
    "css": quoting.for_css,
    "regex": lambda text, before: re.escape(text),
    "replacement": lambda text, before: text.replace("\\", "\\\\"),
    "url": lambda text, before: quote(text, safe=""),
    "html": lambda text, before: html.escape(text),
}
_FILTERS = (*(name for name in _ESCAPES if name != "replacement"), "json")

# The programs, listed in docs/parameters.md, whose argument or input is code.
_INTERPRETER = re.compile(
    r"\b(eval|sqlite3|psql|mysql|mariadb)\b[^\n;|&]*$"
    r"|\b(\w*sh|su|python[\d.]*)\b[^\n;|&]* -\w*c\s+$"
)
_INNER_QUOTE = re.compile(r"""(^|\W)['"][%_]?$""")
_MOST_DIGITS = 100


@attrs.frozen
class _Placeholder:
    written: str
    value: Any
    number_format: str
    filters: tuple[str, ...]

    @property
    def is_plain(self) -> bool:
        return not (self.number_format or self.filters)

    @property
    def is_number(self) -> bool:
        return isinstance(self.value, int | float)

    def text(self, before: str) -> str:
        """The value after the filters. The last one writes into the code that is `before` it."""
        value = self._formatted() if self.number_format else self.value
        for position, name in enumerate(self.filters, 1):
            code = before if position == len(self.filters) else ""
            if name == "json":
                value = self._json(value, code)
            elif name not in ("sql", "mysql") or not isinstance(value, int | float):
                value = _ESCAPES[name](self._as_text(value), code)
        return self._as_text(value)

    def _formatted(self) -> str:
        widths = re.findall("[0-9]+", self.number_format)
        if any(len(width) > 3 or int(width) > _MOST_DIGITS for width in widths):
            raise InputError(f"{brief(self.written)}: a format has at most {_MOST_DIGITS} digits")
        try:
            return format(self.value, self.number_format)
        except (ValueError, TypeError, OverflowError):
            raise InputError(
                f"{self.written}: {brief(self.value)} does not fit the format {self.number_format}"
            ) from None

    def _json(self, value: Any, before: str) -> str:
        if quoting.is_in_json_string(before):
            return json.dumps(self._as_text(value), ensure_ascii=False)[1:-1]
        return json.dumps(value, ensure_ascii=False, default=self._as_text)

    def _as_text(self, value: Any) -> str:
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, str | int | float | datetime.date | datetime.time):
            return str(value)
        if isinstance(value, list | tuple):
            return ", ".join(map(self._as_text, value))
        raise InputError(
            f"{self.written} is {brief(value)}, which is not text. Name a part of it, as in"
            " {name.key}, or write {name|json}."
        )


def fill(
    template: str,
    language: Language,
    values: Mapping[str, Any],
    expand: Callable[[str], str],
    spend: Callable[[Any], None] = lambda value: None,
) -> Any:
    """`expand` is applied to the manifest's own text, and never to a parameter's.

    `spend` is shown each value before it is put in, and may refuse it for its size.
    """
    pieces, placeholders = _split(template, language, values)
    for placeholder in placeholders:
        spend(placeholder.value)
    pieces = [expand(piece) for piece in pieces]
    if pieces == ["", ""] and placeholders[0].is_plain:
        if language == "value":
            return placeholders[0].value
        if language in ("url", "css"):  # The parameter is the address, or the selector.
            language = "text"
    if language == "shell":
        return _fill_shell(pieces, placeholders)
    filled = pieces[0]
    for placeholder, piece in zip(placeholders, pieces[1:], strict=True):
        text = placeholder.text(filled)
        if language != "value" and not {"raw", language}.intersection(placeholder.filters):
            text = _ESCAPES[language](text, filled)
        filled += text + piece
    return filled


def parameters_in(text: str) -> Iterator[tuple[str, str]]:
    """Each placeholder of a text, as written, and the dotted path that it names."""
    for match in _BRACES.finditer(text):
        if match["body"] and not text.endswith("$", 0, match.start()):
            yield match[0], re.split("[:|]", match["body"])[0]


def malformed_in(text: str, names: Collection[str]) -> str | None:
    """Braces that name a parameter and are no placeholder, such as `{case.First name}`."""
    for match in _NEARLY.finditer(_BRACES.sub("", text)):
        if (match["spaced"] or match["name"]) in names:
            return match[0]
    return None


def _fill_shell(pieces: list[str], placeholders: list[_Placeholder]) -> str:
    code, kept = [pieces[0]], []
    for placeholder, piece in zip(placeholders, pieces[1:], strict=True):
        if "raw" in placeholder.filters:
            code[-1] += placeholder.text(code[-1]) + piece
        else:
            code.append(piece)
            kept.append(placeholder)
    texts = []
    for placeholder, gap in zip(kept, shell_text.gaps_between(code), strict=True):
        texts.append(placeholder.text(gap.before))
        if not (placeholder.filters or placeholder.is_number) and _is_in_other_code(gap):
            name = placeholder.written[1:-1]
            raise InputError(
                f"{placeholder.written} stands in an interpreter's code or in inner quotes. Name"
                f" the language, so that it stays text there: {{{name}|sql}}, |mysql, |json, |shell"
                f" or |regex. If it is only text, write {{{name}|text}}."
            )
    try:
        return shell_text.joined(code, texts)
    except ValueError as error:
        raise InputError(str(error)) from None


def _is_in_other_code(gap: shell_text.Gap) -> bool:
    """Whether an interpreter will read the value, or it is in quotes that the shell passes on."""
    if gap.quoting == "comment" or not gap.before:
        return False
    is_program = " " in gap.before and _INTERPRETER.search(gap.command.rstrip("\n"))
    return bool(is_program or _INNER_QUOTE.search(gap.before))


def _split(
    template: str, language: Language, values: Mapping[str, Any]
) -> tuple[list[str], list[_Placeholder]]:
    """The manifest's own text, and a placeholder for each place where that is cut."""
    pieces, placeholders, position = [""], [], 0
    for match in _BRACES.finditer(template):
        pieces[-1] += template[position : match.start()]
        position = match.end()
        if match["literal"]:
            pieces[-1] += match["literal"]
        elif _belongs_to_the_language(match, language, values):
            pieces[-1] += match[0]
        else:
            placeholders.append(_read(match["body"], values))
            pieces.append("")
    pieces[-1] += template[position:]
    return pieces, placeholders


def _belongs_to_the_language(
    match: re.Match[str], language: Language, values: Mapping[str, Any]
) -> bool:
    """Whether these are braces such as those of `${HOME}` and of curl's `%{http_code}`."""
    name = re.split("[.:|]", match["body"])[0]
    ahead = match.string[: match.start()]
    if name not in values:
        return ahead.endswith(("$", "%", "@", "\\"))
    unescaped = re.sub(r"\\.", "__", ahead)
    if language == "shell" and unescaped.endswith("$"):
        raise InputError(
            f"${match[0]} could mean the parameter or a shell variable. Write {match[0]} for the"
            f" parameter, or ${{{match[0]}}} for the variable."
        )
    return language in ("shell", "regex") and unescaped.endswith("\\")


def _read(body: str, values: Mapping[str, Any]) -> _Placeholder:
    written = f"{{{body}}}"
    source, *filters = body.split("|")
    path, _, number_format = source.partition(":")
    name, _, part = path.partition(".")
    if name not in values:
        raise InputError(
            f'there is no parameter "{name}". {suggest(name, values)} For the text {written}'
            f" itself, write {{{written}}}."
        )
    for one in filters:
        if one not in _FILTERS:
            raise InputError(f'{written}: there is no filter "{one}". {suggest(one, _FILTERS)}')
    try:
        return _Placeholder(written, get_path(values, path), number_format, tuple(filters))
    except LookupError:
        why = why_absent(values[name], part)
        raise InputError(f'{written}: "{name}" has no "{part}"; {why}') from None
