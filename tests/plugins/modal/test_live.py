"""On Modal itself, at the account's expense: `FORKENV_LIVE_MODAL=1 pytest tests/plugins/modal`."""

import os

import pytest

from forkenv import from_config, load_run
from support import EXAMPLES


@pytest.mark.skipif(not os.environ.get("FORKENV_LIVE_MODAL"), reason="set FORKENV_LIVE_MODAL=1")
@pytest.mark.timeout(1800)  # The first run builds the image.
def test_the_example_runs_and_resumes_on_modal():
    with from_config(EXAMPLES / "modal") as env:
        env.reset()
        for action in env.task.actions:
            env.step(action)
        assert env.finish().passed
    resumed, _ = load_run(env.run_dir).resume(step=2)
    with resumed:
        assert resumed.proof.level == "verified"
