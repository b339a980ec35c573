import pytest

from support import write
from support.browser import Visit, Web, browser_env, need_chromium


@pytest.fixture(scope="session")
def _web():
    need_chromium()
    with Web() as web:
        yield web


@pytest.fixture
def web(_web):
    _web.pages.clear()
    _web.asked.clear()
    return _web


@pytest.fixture(scope="module")
def _shared_env(_web, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    write(folder / "secret.txt", "not offered")
    uploads = [str(write(folder / name, f"the {name}")) for name in ("cv.txt", "photo.txt")]
    with browser_env(folder, url=f"{_web.url}/", uploads=uploads) as env:
        yield env


@pytest.fixture
def visit(_shared_env, web):
    """Open HTML as a new episode's first page, in a browser that the module's tests share."""

    def open_page(html, seed=0):
        web.pages["/"] = html
        return Visit(_shared_env, seed)

    return open_page
