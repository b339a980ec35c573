import pytest

from forkenv import from_config
from support import write
from support.modal_service import modal_standin

TERMINAL = """
    [environment]
    driver = "modal"
    options.size = [640, 400]
    options.launch = ["xterm -u8 -geometry 100x28+0+0"]
    """


@pytest.fixture(scope="module")
def cloud():
    with modal_standin() as cloud:
        yield cloud


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write(tmp_path_factory.mktemp("manifest") / "terminal.toml", TERMINAL)


@pytest.fixture(scope="module")
def make(cloud, manifest):
    def make(setup=(), record=False, **options):
        overrides = {"environment": {"options": options}, "task": {"setup": list(setup)}}
        return from_config(manifest, None, overrides, fast_io=True, record=record)

    return make
