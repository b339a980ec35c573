"""A parameter stays text, as judged by each language's real reader."""

import json
import re
import sqlite3
import subprocess
import sys
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from selectolax.lexbor import LexborHTMLParser

from forkenv import InputError
from forkenv.manifest.placeholders import fill

VALUES = [
    "plain",
    "Siân O'Neill",
    'say "hi" \\ twice\\',
    "$(touch made) `touch made` $HOME; touch made",
    "two\nlines  *  & <b> #1 ?a=b/c%20",
    "'); DROP TABLE t; --",
    "1.[a-z]+ \\1 {x}",
]
values = pytest.mark.parametrize("value", VALUES)
SQLITE = (
    f"{sys.executable} -c 'import sqlite3, sys;"
    ' print(sqlite3.connect(":memory:").execute(sys.argv[1]).fetchone()[0], end="")\''
)


def filled(template, language, value):
    return fill(template, language, {"x": value, "n": 6}, lambda text: text)


def bash(template, value):
    script = filled(template, "shell", value)
    return subprocess.run(
        ["bash", "-ec", script], capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("printf %s {x}", "X"),
        ("printf %s a{x}b{x}", "aXbX"),
        ("printf %s 'a {x} b'", "a X b"),
        ('printf %s "it\'s \\" {x} \\${x}"', "it's \" X $X"),
        ("printf %s $'\\'a {x}\\t'", "'a X\t"),
        ('printf %s "$(printf %s \'a {x}\')" "`printf %s {x}`"', "a XX"),
        ("# don't {x}\nprintf %s {x} # {x}", "X"),
        ("cat <<END\nit's {x}\nEND\nprintf %s {x}", "it's X\nX"),
        ("cat <<-'END' | cat\n\t$a {x}\n\tEND\nprintf %s {x}", "$a X\nX"),
        ("cat <<<{x}; printf %s $(( ({n} << 1) + 1 )) {x}", "X\n13X"),
        ("case a in a) printf %s {x};; esac", "X"),
        ('y=1; printf %s "${y}${z:-{x}}" | awk "{{print}}"', "1X\n"),
        ("bash -c 'printf %s {x|shell} \"{x|shell}\"'", "XX"),
        (f"{SQLITE} \"select {{x|sql}} || '-{{x|sql}}' || ({{n|sql}} + 1)\"", "X-X7"),
    ],
)
def test_in_a_shell_command(tmp_path, template, expected):
    for value in VALUES:
        assert bash(template, value) == expected.replace("X", value)
    assert list(tmp_path.iterdir()) == []


@values
def test_in_json_in_a_command(value):
    sent = bash("""printf %s '{"a": {x|json}, "b": "<{x|json}>", "n": {n|json}}'""", value)
    assert json.loads(sent) == {"a": value, "b": f"<{value}>", "n": 6}


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("sqlite3 db \"select 1 from t where a = '{x}'\"", r"\{x\|sql\}"),
        ("tool \"DELETE FROM t WHERE a = '{x}'\"", r"\{x\|sql\}"),
        ("psql <<END\ncall f({x});\nEND", r"\{x\|sql\}"),
        ("""curl -d '{"a": "{x}"}'""", r"\|json"),
        ("su app -c 'rm {x}'", r"\|shell"),
        ("echo ${x}", "the parameter or a shell variable"),
        ("echo $(( {x} ))", "only a whole number"),
        ("cat <<'END'\n{x}\nEND", "ends the document"),
    ],
)
def test_what_would_not_stay_text_is_refused(template, message):
    with pytest.raises(InputError, match=message):
        filled(template, "shell", "END")


def test_prose_is_not_taken_for_code():
    assert bash('printf %s "Select a file from {x}"', "Ada's") == "Select a file from Ada's"


def test_a_parameter_can_be_code_on_purpose():
    assert bash("{x|raw} {n}; echo 'Select one from {x|text}'", "echo a") == (
        "a 6\nSelect one from echo a\n"
    )


@values
def test_in_a_query(value):
    query = filled("select {x|sql}, 'it''s {x|sql}' -- don't\n, {x|sql}", "value", value)
    database = sqlite3.connect(":memory:")
    assert database.execute(query).fetchone() == (value, f"it's {value}", value)
    database.close()


def test_mysql_doubles_backslashes():
    assert filled(r"{x|mysql}, 'a\'{x|mysql}'", "value", "\\'") == r"'\\''', 'a\'\\'''"


@values
def test_in_a_regular_expression(value):
    pattern = filled(r"^{x}\d{2}$", "regex", value)
    assert re.search(pattern, f"{value}12") and not re.search(pattern, "1xa 12")
    assert re.sub("(a)", filled(r"\1 {x}", "replacement", value), "a") == f"a {value}"


@values
def test_in_a_url(value):
    url = urlsplit(filled("/users/{x}/edit?q={x}&page={n}", "url", value))
    assert [unquote(part) for part in url.path.split("/")] == ["", "users", value, "edit"]
    assert parse_qs(url.query) == {"q": [value], "page": ["6"]}
    assert filled("{x}", "url", value) == value


@values
@pytest.mark.parametrize("selector", ["#{x}", '[id="{x}"]', "p[title='a {x}']"])
def test_in_html_and_a_selector(value, selector):
    html = filled("""<p id=other>no</p><p id="{x}" title='a {x}'>{x}</p>""", "html", value)
    found = LexborHTMLParser(html).css(filled(selector, "css", value))
    assert [element.text() for element in found] == [value]
