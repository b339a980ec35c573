import contextlib

import pytest

from support.tabs import BROWSERS, open_tab


@pytest.fixture(scope="module")
def _open_once(tmp_path_factory):
    tabs = {}
    with contextlib.ExitStack() as stack:

        def tab_of(browser):
            if browser not in tabs:
                scratch = tmp_path_factory.mktemp(browser)
                tabs[browser] = stack.enter_context(open_tab(browser, scratch))
            return tabs[browser]

        yield tab_of


@pytest.fixture(params=BROWSERS)
def tab(request, _open_once):
    """No script of the page may fail, and nothing may be asked of a network."""
    tab = _open_once(request.param)
    tab.resize(1400, 900)
    tab.trouble.clear()
    yield tab
    tab.evaluate("null")  # Firefox's log comes with its next answer.
    assert tab.trouble == []
