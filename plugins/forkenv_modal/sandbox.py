"""One Modal sandbox that runs the daemon, and Modal's errors in our terms."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Iterator

import modal
from modal.config import config

from forkenv import DriverError, RequirementError
from forkenv.kit import describe
from forkenv_modal import wire
from forkenv_modal.image import CODE
from forkenv_modal.link import Link
from forkenv_modal.options import ModalOptions

_HOW_TO_LOG_IN = "run `modal token new`, or set MODAL_TOKEN_ID and MODAL_TOKEN_SECRET"
_OTHER_CREDENTIALS = ("access_token", "oauth_refresh_token", "oidc_token_file")


def require_credentials() -> None:
    """Reads only settings: the preflight contacts nobody."""
    has_token = config.get("token_id") and config.get("token_secret")
    if not (has_token or any(map(config.get, _OTHER_CREDENTIALS)) or not modal.is_local()):
        raise RequirementError(f"Modal has no credentials: {_HOW_TO_LOG_IN}")


@contextlib.contextmanager
def modal_errors() -> Iterator[None]:
    try:
        yield
    except modal.exception.AuthError as error:
        raise RequirementError(f"Modal refused the credentials: {_HOW_TO_LOG_IN}") from error
    except modal.exception.Error as error:
        raise DriverError(f"Modal failed: {describe(error)}") from error


class Sandbox:
    """Construct it, `connect`, and `close` it whether or not that worked."""

    def __init__(self, app: modal.App, image: modal.Image, options: ModalOptions) -> None:
        self._options = options
        self._token = secrets.token_urlsafe(32)
        self.link: Link | None = None
        # `block_network` would close the tunnel too.
        no_way_out = modal.OutboundPolicy(routes=[modal.OutboundRoute.any().block()])
        self.remote = modal.Sandbox.create(
            *("python", CODE),
            "--host=0.0.0.0",  # The tunnel arrives on the sandbox's own interface.
            f"--token-digest={wire.digest(wire.authorization(self._token))}",
            f"--first-wait={max(options.start_timeout_s, options.idle_timeout_s)}",
            f"--idle-timeout={options.idle_timeout_s}",
            app=app,
            image=image,
            env={"TMPDIR": "/var/tmp", "OPENBLAS_NUM_THREADS": "1"},
            runtime="gvisor",  # Left alone, Modal may choose another, which we have not tried.
            timeout=options.lifetime_s,
            cpu=options.cpu,
            memory=options.memory_mb,
            region=options.region,
            encrypted_ports=[wire.PORT],
            outbound_policy=None if options.network else no_way_out,
        )

    def connect(self, vnc_password: str | None) -> Link:
        """Wait for the daemon, and have it start an empty desktop."""
        options, timeout = self._options, self._options.start_timeout_s
        address = self.remote.tunnels(timeout=round(timeout) + 1)[wire.PORT].tls_socket
        link = self.link = Link(address, self._token, timeout, self._check_alive)
        shared = ("size", "launch", "wait_for", "quiet_ms", "timer_ms", "start_timeout_s")
        settings = {name: getattr(options, name) for name in shared}
        settings["env"] = {"USER": "root", "TMPDIR": "/tmp", **options.env}
        link.call("start", settings, vnc_password, takes=timeout)
        link.patience = options.reconnect_timeout_s
        return link

    def close(self) -> None:
        try:
            if self.link:
                self.link.close()
        finally:
            self.remote.terminate()
            self.remote.detach()

    def _check_alive(self) -> None:
        try:
            status = self.remote.poll()
        except (modal.exception.ConnectionError, modal.exception.ServiceError):
            return  # The same outage, most likely. The link's own patience decides.
        if status is not None:
            output = ""
            with contextlib.suppress(modal.exception.Error):  # The log may have gone with it.
                output = self.remote.stderr.read().strip()[-2000:]
            limit = f"lifetime_s = {self._options.lifetime_s}"
            why = f"reached {limit}" if status == 124 else f"ended with status {status}"
            raise DriverError(f"the sandbox {self.remote.object_id} {why}. {output}".strip())
