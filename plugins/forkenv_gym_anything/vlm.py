"""What verifiers take from `gym_anything.vlm`: frames of the episode, and a model to ask."""

from __future__ import annotations

import base64
import contextlib
import json
import mimetypes
import os
import re
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from forkenv import VerifierError

Table = dict[str, Any]
HOW_TO_SET = "set VLM_BASE_URL (an OpenAI-compatible API), VLM_MODEL and, if needed, VLM_API_KEY"
_TIMEOUT_S = 300


def is_configured() -> bool:
    return bool(os.environ.get("VLM_BASE_URL") and os.environ.get("VLM_MODEL"))


def query_vlm(
    prompt: str,
    images: Sequence[str] | None = None,
    image: str | None = None,
    max_tokens: int = 2048,
    temperature: float = 0.1,
    top_p: float = 0.95,
) -> Table:
    if not is_configured():
        raise VerifierError(f"it asks a vision model: {HOW_TO_SET}")
    content = [*map(_picture, filter(None, [image, *(images or ())]))]
    body = {
        "model": os.environ["VLM_MODEL"],
        "messages": [{"role": "user", "content": [*content, {"type": "text", "text": prompt}]}],
        "max_tokens": max_tokens,
        "temperature": temperature,
        "top_p": top_p,
    }
    url = f"{os.environ['VLM_BASE_URL'].rstrip('/')}/chat/completions"
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    if key := os.environ.get("VLM_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as response:
            text = json.load(response)["choices"][0]["message"]["content"]
    except (OSError, ValueError, LookupError) as error:
        raise VerifierError(f"the vision model at VLM_BASE_URL failed: {error}") from error
    return {"success": True, "response": text, "parsed": parse_vlm_json(text), "error": ""}


def _picture(path: str) -> Table:
    kind = mimetypes.guess_type(path)[0] or "image/png"
    data = base64.b64encode(Path(path).read_bytes()).decode()
    return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}


def parse_vlm_json(response_text: str) -> Table:
    """The first JSON object or list in a model's answer; failing that, a bare yes or no."""
    for start in re.finditer(r"[{\[]", response_text or ""):
        with contextlib.suppress(ValueError):
            found = json.JSONDecoder().raw_decode(response_text, start.start())[0]
            return found if isinstance(found, dict) else {"items": found}
    words = re.findall(r"\b(yes|true|no|false)\b", (response_text or "").lower())
    answers = {word in ("yes", "true") for word in words}
    return {"answer": answers.pop()} if len(answers) == 1 else {}


def extract_boolean(response: Table, key: str, default: bool = False) -> bool:
    if key in (parsed := response.get("parsed", {})):
        return str(parsed[key]).lower() in ("true", "yes", "1")
    said = re.search(rf"{re.escape(key)}[:=\s]+(yes|true|no|false)", response["response"], re.I)
    return said[1].lower() in ("yes", "true") if said else default


def sample_trajectory_frames(
    traj: Table, num_samples: int = 3, include_first: bool = True, include_last: bool = True
) -> list[str]:
    """Frames at even distances through the episode."""
    frames: list[str] = traj["frames"]
    if len(frames) <= num_samples:
        return list(frames)
    gaps = max(num_samples - include_first - include_last, 0) + 1
    marks = range(0 if include_first else 1, gaps + include_last)
    return [frames[index] for index in sorted({m * (len(frames) - 1) // gaps for m in marks})]


def get_first_screenshot(traj: Table) -> str | None:
    return traj.get("first_frame")


def get_final_screenshot(traj: Table) -> str | None:
    return traj.get("final_screenshot")


_OFFERED: tuple[Callable[..., Any], ...] = (
    extract_boolean,
    get_final_screenshot,
    get_first_screenshot,
    parse_vlm_json,
    query_vlm,
    sample_trajectory_frames,
)
HELPERS = {function.__name__: function for function in _OFFERED}
