"""Asking a model's server again after a failure that may pass. Keys are kept out of errors."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable

import tenacity

PASSING = {408, 409, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524, 529}
# Local servers have no code for this, and llama.cpp gives it the status of an outage.
TOO_LONG = re.compile("exceed_context_size_error|maximum (model|context) length")
_LONGEST_WAIT_S = 60
log = logging.getLogger(__name__)


def retrying(retries: int, may_pass: Callable[[BaseException], bool]) -> tenacity.Retrying:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        stop=tenacity.stop_after_attempt(1 + retries),
        wait=_wait,
        before_sleep=_log_retry,
        reraise=True,
    )


def _wait(state: tenacity.RetryCallState) -> float:
    """As long as the provider asks, or else about twice as long as the last time."""
    assert state.outcome
    asked = getattr(state.outcome.exception(), "retry_after", None)
    seconds = tenacity.wait_exponential_jitter()(state) if asked is None else asked
    return min(seconds, _LONGEST_WAIT_S)


def _log_retry(state: tenacity.RetryCallState) -> None:
    assert state.outcome
    said = without_keys(str(state.outcome.exception()))
    log.warning("asking the model again in %.1f s: %s", state.upcoming_sleep, said)


def without_keys(text: str) -> str:
    """A server may quote the key that it rejects, and this text goes into the record."""
    for name, value in os.environ.items():
        if re.search("KEY|TOKEN|SECRET", name) and len(value) >= 6:
            text = text.replace(value, f"${{env:{name}}}")
    return text
