"""Writing text inside another language so that it stays text.

Where it matters whether a string is already open, a function also takes the code `before` the text.
"""

from __future__ import annotations

import re
import shlex

_SQL_STRING_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|(?P<open>['"])""")
_STRING_WITH_ESCAPES = re.compile(r"""\\.|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?P<open>['"])""")
_SHELL_STRING = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?P<open>['"])""")


def for_sql(text: str, before: str) -> str:
    """A string of standard SQL, as SQLite and PostgreSQL read it."""
    if quote := _open_quote(_SQL_STRING_OR_COMMENT, before):
        return text.replace(quote, quote * 2)
    return "'" + text.replace("'", "''") + "'"


def for_mysql(text: str, before: str) -> str:
    """A string of MySQL and MariaDB, in which a backslash escapes."""
    quote = _open_quote(_STRING_WITH_ESCAPES, before)
    return for_sql(text.replace("\\", "\\\\"), quote)


def for_shell(text: str, before: str) -> str:
    """One word of a shell command, or a part of the string that is open."""
    quote = _open_quote(_SHELL_STRING, before)
    return f"{quote}{shlex.quote(text)}{quote}"


def shell_path(path: str) -> str:
    """A path as one word of shell text, in which only a leading `~` or `$NAME` is expanded."""
    first, slash, rest = path.partition("/")
    if first == "~":
        first = "$HOME"
    if first.startswith("$") and first[1:].isidentifier():
        return f'"${{{first[1:]}:?}}"{shlex.quote(slash + rest)}'
    return shlex.quote(path)


def for_css(text: str, before: str) -> str:
    """A part of the string that is open, or else of a name, as after `#`."""
    if _open_quote(_STRING_WITH_ESCAPES, before):
        return re.sub(r"[\n\r\f]", _css_code, re.sub(r"""['"\\]""", r"\\\g<0>", text))
    return re.sub(r"^-?\d|^-$|[^\w\x80-\U0010ffff-]", _css_code, text)


def is_in_json_string(before: str) -> bool:
    return len(re.findall('"', re.sub(r"\\.", "", before))) % 2 == 1


def _css_code(match: re.Match[str]) -> str:
    return "".join(f"\\{ord(character):x} " for character in match[0])


def _open_quote(strings: re.Pattern[str], code: str) -> str:
    """The quote of a string that `code` begins and does not end, or "" if there is none."""
    return next((match["open"] for match in strings.finditer(code) if match["open"]), "")
