"""What a model is sent: schemas, pictures of a size that it keeps, and a history that caches."""

import base64
import io
import itertools
import json
import re

import pytest
from PIL import Image

from forkenv_model.display import Limits
from support.model_replies import BUY, MARKET, NOTES, chat, claude, played

pytestmark = pytest.mark.slow
CLICK = ("click", {"x": 100, "y": 96})
ROWS = "\n".join(f"row {n}: customer-{n * 7919 % 10007}" for n in range(12_000))
HUGE = {"environment": {"options": {"text": ROWS}}}


def pictures(request):
    found = re.findall(r'(iVBORw0KGgo[^"]+)"', json.dumps(request))
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in found]


def uncached(request):
    return json.loads(re.sub(r', "cache_control": \{[^}]*\}', "", json.dumps(request["messages"])))


def test_no_schema_holds_a_bound_that_a_grammar_cannot(server):
    server.replies += [chat(("type", {"text": "x" * 100_001})), chat(CLICK)]
    run = played(server, NOTES, max_steps=1)
    assert not re.search(r'"max(Length|Items)": \d{4}', json.dumps(server.requests[0]["tools"]))
    assert run.steps[1].asked[0]["type"] == "click"


def test_each_request_extends_the_last_but_for_a_drop_every_eighth_step(server):
    server.replies += [chat(CLICK) for _ in range(20)]
    played(server, NOTES)
    sent = [request["messages"] for request in server.requests]
    rewritten = [n for n in range(1, 20) if sent[n][: len(sent[n - 1])] != sent[n - 1]]
    assert rewritten == [10, 18]
    assert [len(pictures(request)) for request in server.requests[8:12]] == [9, 10, 3, 4]


def test_anthropic_is_asked_to_cache_and_gets_no_thinking_whose_prefix_changed(server):
    for n in range(6):
        reply = claude(*BUY)
        reply["content"].insert(0, {"type": "thinking", "thinking": "Hm.", "signature": f"s{n}"})
        server.replies.append(reply)
    long_text = {"environment": {"options": {"text": "word " * 600}}}
    model = "anthropic:claude-opus-5-5"
    played(server, MARKET, model, 6, long_text, screenshots=3, screenshots_kept=1)
    assert "cache_control" in json.dumps(server.requests[0])
    sent, replayed = [uncached(request) for request in server.requests], []
    for messages in sent:
        for index, message in enumerate(messages):
            for signature in re.findall(r'"signature": "s(\d)"', json.dumps(message)):
                assert messages[:index] == sent[int(signature)]
                replayed.append(signature)
    assert replayed == ["0", "0", "1", "3", "3", "4"]


@pytest.mark.parametrize(
    ("model", "reply", "shown"),
    [
        (
            "anthropic:claude-sonnet-4-6",
            claude("computer", {"action": "left_click", "coordinate": [1197, 958]}),
            (1198, 959),
        ),
        ("openai:gpt-4o", chat(("click", {"x": 959, "y": 767})), (960, 768)),
    ],
)
def test_a_screen_fits_the_providers_limit_and_clicks_are_scaled_back(server, model, reply, shown):
    server.replies += [reply]
    run = played(server, NOTES, model, 1, {"environment": {"options": {"size": [1280, 1024]}}})
    (click,) = run.steps[1].asked
    assert [picture.size for picture in pictures(server.requests[0])] == [shown]
    assert (click["x"], click["y"]) == (1278, 1022)


def test_no_size_of_screen_exceeds_a_limit():
    for size in itertools.product((1, 640, 1080, 1280, 1920, 3840, 9000), repeat=2):
        width, height = Limits.of_model("anthropic", "claude-sonnet-4-6").fit(size)
        assert width * height <= 1_150_000 and max(width, height) <= 1568
        assert min(Limits.of_model("openrouter", "openai/gpt-4o").fit(size)) <= 768


def test_a_huge_page_is_bounded_and_the_model_can_reach_the_rest_without_a_step(server):
    server.replies += [
        chat(("read_more", {"part": "text", "find": "ROW 11999:"})),
        chat(("read_more", {"part": "text", "start": 20_000})),
        chat(("read_more", {"part": "txet"})),
        chat(BUY),
        chat(BUY),
    ]
    run = played(server, MARKET, max_steps=2, overrides=HUGE, screenshots=1)
    first, found, page, wrong, later = (json.dumps(r["messages"][-1]) for r in server.requests)
    assert len(first) < 23_000 and "are left out. Call read_more" in first
    assert ROWS.splitlines()[-1] in found and len(found) < 1000
    assert json.dumps(ROWS[20_000:20_100])[1:-1] in page and "Did you mean" in wrong
    assert len(json.dumps(server.requests[-1])) < len(later) + 6000
    assert (run.result.steps, run.steps[1].notes["requests"]) == (2, 4)


def test_a_full_context_drops_the_older_observations(server):
    full = {"message": "request exceeds the available context size", "code": 400}
    full["type"] = "exceed_context_size_error"
    server.replies += [chat(CLICK), chat(CLICK), (400, {"error": full}), chat(CLICK)]
    played(server, NOTES, max_steps=3)
    assert [len(pictures(request)) for request in server.requests] == [1, 2, 3, 1]
