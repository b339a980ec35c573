"""The HTTP service inside an OSWorld guest. No request is ever sent twice."""

from __future__ import annotations

import base64
import functools
import html
import json
import logging
import posixpath
import re
import secrets
import shlex
import time
from typing import Any

import httpx
import tenacity

from forkenv import CommandResult, DriverError, Frame
from forkenv.kit import GuestCode, brief, describe

log = logging.getLogger(__name__)

_PNG = b"\x89PNG\r\n\x1a\n"
# The service kills a command after 120 s, so longer ones are waited for in turns.
LONGEST_WAIT_S = 100.0
# An X server takes 256 clients, and the desktop's programs need their share.
MOST_LEAKED = 100
_USES_OF_THE_KIT = {
    "devices": ("SpareKeys", "XPointer"),
    "quiet": ("Painted", "ProcessWatch", "Settled", "Settler"),
}
_LEAK = (
    " The service leaks an X connection for each screenshot and runs out after about 245;"
    " restart it."
)


class Refused(DriverError):
    """The service answered, with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Service:
    def __init__(self, endpoint: str, timeout: float) -> None:
        url = httpx.URL(endpoint)
        self.host, self.port = url.host, url.port or 80
        self._name = f"the OSWorld service at {url.copy_with(userinfo=b'')}"
        self._timeout = timeout
        self._leaked: int | None = None
        # A kept connection may turn out to be dead, and then nobody knows whether a request ran.
        limits = httpx.Limits(max_keepalive_connections=0)
        self._http = httpx.Client(base_url=url, limits=limits, trust_env=False)

    def wait_until_up(self, patience: float) -> None:
        """A VM has its address before its service is up. Asking for the size changes nothing."""
        tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(DriverError),
            stop=tenacity.stop_after_delay(patience),
            wait=tenacity.wait_fixed(1),
            reraise=True,
        )(self.screen_size)

    def screen_size(self) -> tuple[int, int]:
        width, height = self._fields("POST", "/screen_size", ["width", "height"])
        return width, height

    def screenshot(self) -> Frame:
        """From the service while it can afford the leak, and then from a program of ours."""
        if self._leaked is None:
            self._leaked = self.run_program("leaks")
        if self._leaked >= MOST_LEAKED:
            return Frame.from_png(base64.b64decode(self.run_program("screen")))
        self._leaked += 1
        if self._leaked == MOST_LEAKED:
            log.info("Later screenshots bypass %s, which leaks a connection for each.", self._name)
        try:
            png = self._request("GET", "/screenshot").content
        except Refused as error:
            raise DriverError(f"{error}{_LEAK if error.status == 500 else ''}") from None
        if not png.startswith(_PNG):
            raise DriverError(f"{self._name} sent {brief(png)} for /screenshot, not a PNG")
        return Frame.from_png(png)

    def accessibility(self) -> str:
        return str(self._fields("GET", "/accessibility", ["AT"])[0])

    def run_program(self, name: str, *arguments: Any, takes: float = 0) -> Any:
        """Call `main` of a module of `forkenv_osworld.guest`, in the guest."""
        command = ["python", "-c", _program(name), json.dumps(arguments)]
        status, output, errors = self._fields(
            "POST",
            "/execute",
            ["returncode", "output", "error"],
            takes,
            json={"command": command, "shell": False},
        )
        if status:  # The service calls this a success too.
            failure = CommandResult(status, output, errors).failure()
            raise DriverError(f'{self._name} could not run our "{name}" program: {failure}')
        return json.loads(output.splitlines()[-1])

    def execute(self, command: str, timeout: float) -> CommandResult:
        # Encoded, or a task's `pkill -f NAME` would find NAME in our program's own arguments.
        job, deadline = base64.b64encode(command.encode()).decode(), time.monotonic() + timeout
        while True:
            left = deadline - time.monotonic()
            wait, is_last = min(left, LONGEST_WAIT_S), left <= LONGEST_WAIT_S
            outcome = self.run_program("shell", job, wait, is_last, takes=wait)
            if "ended" in outcome:
                return CommandResult(*outcome["ended"])
            if is_last:
                raise TimeoutError(f"the command did not end within {timeout:g} s")
            job = outcome["job"]

    def read_file(self, path: str) -> bytes:
        path = self._absolute(path)
        if "$" in path:  # The service would expand it.
            link = _temporary_name()
            self._succeed("ln", "-s", path, link)
            try:
                return self.read_file(link)
            finally:
                self._succeed("rm", link)
        try:
            return self._request("POST", "/file", data={"file_path": path}).content
        except Refused as error:
            if error.status == 404 or self._shell("test", "-f", path).returncode:
                raise FileNotFoundError(path) from None
            raise

    def write_file(self, path: str, data: bytes) -> None:
        path = self._absolute(path)
        first = _temporary_name() if "$" in path else path
        self._request("POST", "/setup/upload", data={"file_path": first}, files={"file_data": data})
        if first != path:
            self._succeed("mkdir", "-p", posixpath.dirname(path))
            self._succeed("mv", "-T", first, path)

    def close(self) -> None:
        self._http.close()

    @functools.cached_property
    def _home(self) -> str:
        return self._succeed("pwd").rstrip("\n")

    def _absolute(self, path: str) -> str:
        return path if path.startswith("/") else f"{self._home}/{path.removeprefix('~/')}"

    def _shell(self, *words: str) -> CommandResult:
        return self.execute(shlex.join(words), self._timeout)

    def _succeed(self, *words: str) -> str:
        ran = self._shell(*words)
        if ran.returncode:
            raise DriverError(f"{shlex.join(words)} failed in the guest: {ran.failure()}")
        return ran.stdout

    def _fields(
        self, method: str, route: str, names: list[str], takes: float = 0, **content: Any
    ) -> list[Any]:
        response = self._request(method, route, takes, **content)
        try:
            body = response.json()
            return [body[name] for name in names]
        except (ValueError, LookupError, TypeError):
            raise DriverError(
                f"{self._name} answered {route} with {brief(response.text)}, and not with JSON"
                f" that has {', '.join(names)}. Is it OSWorld's service?"
            ) from None

    def _request(self, method: str, route: str, takes: float = 0, **content: Any) -> httpx.Response:
        timeout = self._timeout + takes
        try:
            response = self._http.request(method, route, timeout=timeout, **content)
        except httpx.TimeoutException:
            raise DriverError(f"{self._name} did not answer {route} within {timeout:g} s") from None
        except httpx.HTTPError as error:
            raise DriverError(f"cannot reach {self._name} for {route}: {describe(error)}") from None
        if not response.is_success:
            words = html.unescape(re.sub(r"<[^<>]*>", " ", response.text[:100_000])).split()
            said = " ".join(words)[:300]
            status = response.status_code
            raise Refused(f"{self._name} answered {route} with HTTP {status}: {said}", status)
        return response


@functools.cache
def _program(name: str) -> str:
    code = GuestCode(f"forkenv_osworld.guest.{name}", _USES_OF_THE_KIT.get(name, ()))
    return f"{code.as_text()}import json, sys; print(json.dumps(main(*json.loads(sys.argv[1]))))"


def _temporary_name() -> str:
    return f"/tmp/forkenv-{secrets.token_hex(8)}"
