"""The real programs, unmodified, in a sandbox that has no network."""

import pytest

from forkenv import from_config, load_run, play
from support import EXAMPLES, ROOT, need, unavailable
from support.sandboxes import proofs_of_every_step
from support.three_apis import three_apis

KEY = "sk-a-real-key-0123"


def count(results):
    return f"echo {len(results) + 1} >> log" if len(results) < 10 else None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "stamp"),
    [
        ("codex", ".codex"),
        pytest.param("claude-code", ".claude-code", marks=pytest.mark.thorough),
        pytest.param("mini-swe-agent", ".mini", marks=pytest.mark.thorough),
    ],
)
def test_it_plays_resumes_at_every_call_and_parts_ways(task, stamp, monkeypatch):
    need("runsc")
    if not (ROOT / ".venv/agents" / stamp).exists():
        unavailable(f"{task} is not installed, as by `make agents`")
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)
    with three_apis(count) as server:
        overrides = {"agent": {"base_url": server.url}}
        with from_config(EXAMPLES / "harness", task, overrides) as env:
            assert play(env).passed
            assert env.world.execute(f"grep -rls {KEY[:-1]}[3] /proc/*/environ ~ /app").stdout == ""
        run = load_run(env.run_dir)
        assert run.steps.last >= 11 and KEY in str(server.requests[0]["headers"])
        assert KEY not in (run.path / "steps.jsonl").read_text()
        assert proofs_of_every_step(run.path) == ["verified"] * len(run.steps)
        fifth = next(step for step in run.steps if step.notes.get("text") == "Step 5.")
        env, _ = run.resume(fifth.number)
        with env:
            for word, fork in zip(("left", "right"), env.fork(2), strict=True):
                server.rule = lambda done, word=word: len(done) == 5 and f"echo {word} >> log"
                with fork:
                    assert not play(fork).passed
                    assert fork.world.read_file("log").split()[4:] == [b"5", word.encode()]
