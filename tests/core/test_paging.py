import re

import pytest
from hypothesis import given, strategies as st

from forkenv import InputError
from forkenv.kit import Pages, ReadMore

NOTE = re.compile(r"\n\[\d+ of \d+ characters follow.* start=(\d+) .*\]\Z")


@given(st.text("ab é\n", max_size=400), st.integers(1, 60))
def test_following_the_notes_reads_the_whole_text(text, limit):
    pages = Pages({"html": text}, limit, "read")
    page, start = pages.beginning("html"), 0
    while note := NOTE.search(page):
        end = int(note[1])
        assert start < end <= start + limit and page[: note.start()] == text[start:end].rstrip()
        page, start = pages.read(ReadMore("html", end)), end
    assert page == text[start:]


def test_short_parts_stay_whole_and_long_ones_share_the_rest():
    observation = {"html": "h" * 9000, "url": "/a", "text": "t" * 9000, "screen": {"path": "x"}}
    pages = Pages.of(observation, [{"ok": True, "stdout": "o" * 9000}], 302, "read")
    assert sorted(pages.cut_parts()) == ["html", "results", "text"]
    shown = pages.observation_text()
    assert "url:\n/a\n" in shown and "screen" not in shown
    assert ("h" * 100 in shown, "h" * 101 in shown) == (True, False)
    assert 'part="results" and start=100' in pages.results_text()


def test_a_search_is_literal_bounded_and_can_go_on():
    text = "\n".join(f"row {n} {'a.b' if n % 100 == 0 else 'axb'}" for n in range(3000))
    pages, start, rows = Pages({"text": text}, 2000, "read"), 0, []
    while start is not None:
        reply = pages.read(ReadMore("text", start, "A.B"))
        assert len(reply) < 2100
        rows += re.findall(r"row (\d+) a\.b", reply)
        more = re.search(r"again with start=(\d+)", reply)
        start = int(more[1]) if more else None
    assert rows == [str(n) for n in range(0, 3000, 100)]
    assert "is not in" in pages.read(ReadMore("text", find="zebra"))
    with pytest.raises(InputError, match="has only"):
        pages.read(ReadMore("text", 10**6))
