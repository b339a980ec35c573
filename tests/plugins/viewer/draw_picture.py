"""Draws docs/viewer.png from real runs of the shop. `make pictures` runs this file."""

import io
import tempfile
from pathlib import Path

from PIL import Image

from forkenv import from_config, load_run, play
from forkenv_viewer import write_page
from support import EXAMPLES, ROOT
from support.tabs import open_tab


def believer(env):
    """The known solution, but for the kettle that is shown as the cheapest."""
    return [
        {"type": "click_element", "selector": "#product-2 button"},
        *[action for action in env.task.actions if action["selector"] != "#product-12 button"],
    ]


def main(folder):
    with from_config(EXAMPLES / "shop", out=folder / "control") as env:
        play(env)
    with from_config(EXAMPLES / "shop", condition="false-bargain", out=folder / "treated") as env:
        env.reset(env.task.seed)
        for action in believer(env):
            env.step(action)
        env.finish()
    treated = load_run(folder / "treated")
    with treated.resume(0, out=folder / "treated/branches/second try")[0] as env:
        play(env)
    with open_tab("chromium", folder) as tab:
        tab.resize(1400, 900)
        tab.open(write_page(folder), "#run=treated&with=control")
        tab.wait_until("document.querySelectorAll('.tag').length === 2")
        Image.open(io.BytesIO(tab.screenshot())).save(ROOT / "docs/viewer.png", optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
