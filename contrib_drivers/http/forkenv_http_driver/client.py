"""One request a call, on a connection of its own. Nothing is ever retried or redirected."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, TypeVar

import attrs
import urllib3

from forkenv import DriverError
from forkenv.kit import Invalid, brief, describe, structure

T = TypeVar("T")


@attrs.frozen
class Client:
    url: str
    headers: Mapping[str, str]
    timeout_s: float

    def post(self, call: str, body: Mapping[str, Any], reply: type[T]) -> T:
        status, data = self._exchange(call, json.dumps(body).encode())
        try:
            content = json.loads(data or b"{}")
        except ValueError:
            raise self._fault(call, f"answered {status} with no JSON: {brief(data, 300)}") from None
        if not 200 <= status < 300:
            said = content.get("error", content) if isinstance(content, dict) else content
            raise self._fault(call, f"answered {status}: {said}")
        try:
            return structure(content, reply)
        except Invalid as error:
            raise self._fault(call, f"broke the protocol: {error}") from None

    def _exchange(self, call: str, body: bytes) -> tuple[int, bytes]:
        headers = {"Content-Type": "application/json", **self.headers}
        try:
            # A kept connection may turn out to be dead, and then nobody knows whether a call ran.
            with urllib3.PoolManager(retries=False, timeout=self.timeout_s) as connections:
                response = connections.request(
                    "POST", self._address(call), body=body, headers=headers, redirect=False
                )
                return response.status, response.data
        except urllib3.exceptions.ReadTimeoutError:
            problem = f"timed out after {self.timeout_s:g} s (the option timeout_s)"
        except urllib3.exceptions.HTTPError as error:
            problem = f"failed: {describe(error)}"
        doubt = ". The action may have happened, and was not sent again" if call == "act" else ""
        raise self._fault(call, problem + doubt)

    def _address(self, call: str) -> str:
        return f"{self.url.rstrip('/')}/{call}"

    def _fault(self, call: str, problem: str) -> DriverError:
        return DriverError(f"POST {self._address(call)} {problem}")
