"""A stand-in for Modal's servers, which the real SDK talks to over gRPC on loopback.

    with modal_standin() as cloud:
        env = from_config(manifest, overrides={"environment": {"driver": "modal"}})

Commands started inside the block use it too. Images are folders: uploaded files are really copied
in, `pip install` links the named distributions, and other build commands are only recorded, since
this machine's /usr takes their place. Sandboxes really run, on a copy of their image.
"""

import asyncio
import base64
import contextlib
import hashlib
import json
import os
import shlex
import shutil
import socket
import time
from unittest import mock

from grpclib import GRPCError, Status
from grpclib.const import Cardinality, Handler
from grpclib.server import Server
from modal_proto import api_pb2 as api, task_command_router_pb2 as router

from forkenv.kit import LoopThread, Scratch
from support import modal_guard, need
from support.modal_sandbox import Sandbox, copy_tree, make_certificate, new_root, pip_install

_Result = api.GenericResult
_ENDINGS = {
    None: _Result.GENERIC_STATUS_UNSPECIFIED,
    0: _Result.GENERIC_STATUS_SUCCESS,
    "terminated": _Result.GENERIC_STATUS_TERMINATED,
    "timeout": _Result.GENERIC_STATUS_TIMEOUT,
}


@contextlib.contextmanager
def modal_standin(metered=True):
    """With `metered`, each sandbox has a `wire` that counts traffic and can lose it."""
    need("Xvfb", "bwrap", "openssl", "xterm")
    scratch, loop = Scratch(), LoopThread("modal-standin")
    folder = scratch.path
    certificate, pem = make_certificate(folder)
    (folder / "site").mkdir()
    shutil.copy(modal_guard.__file__, folder / "site/sitecustomize.py")
    cloud = Cloud(folder, pem, metered)
    loop.run(cloud.start())
    kept = {k: v for k, v in os.environ.items() if not k.startswith("MODAL_")}
    variables = {k: v for k, v in kept.items() if not k.lower().endswith("_proxy")} | {
        "MODAL_SERVER_URL": cloud.url,
        "MODAL_TOKEN_ID": "ak-standin",
        "MODAL_TOKEN_SECRET": cloud.secret,
        "MODAL_CONFIG_PATH": str(folder / "modal.toml"),
        "SSL_CERT_FILE": str(certificate),
        "XDG_CACHE_HOME": str(folder / "cache"),
        "PYTHONPATH": os.pathsep.join(filter(None, [f"{folder}/site", kept.get("PYTHONPATH")])),
    }
    with (
        mock.patch.dict(os.environ, variables, clear=True),
        mock.patch.object(modal_guard, "watching", True),
    ):
        import modal

        try:
            yield cloud
        finally:
            modal.Client._set_env_client(None)  # The SDK would keep this address for the process.
            loop.run(cloud.stop())
            loop.close()
            scratch.remove()
    assert not modal_guard.refused


class Cloud:
    """Each method in CamelCase answers the RPC of that name, with the fields of its response."""

    def __init__(self, folder, pem, metered):
        self.secret = "as-standin"
        self.sandboxes = []
        self.snapshots = []
        self.build_commands = []
        self.failing = set()
        """The names of RPCs that are to fail."""
        self._folder, self._pem, self._metered = folder, pem, metered
        self._files, self._mounts = {}, {}

    async def start(self):
        listener = socket.socket(proto=socket.IPPROTO_TCP)
        listener.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._server = Server([self])
        await self._server.start(sock=listener)

    async def stop(self):
        for sandbox in self.sandboxes:
            sandbox.terminate()
        self._server.close()
        with contextlib.suppress(TimeoutError):  # Python 3.12 waits for the SDK to hang up.
            await asyncio.wait_for(self._server.wait_closed(), 1)

    def running(self):
        return [sandbox for sandbox in self.sandboxes if sandbox.status is None]

    def expire_snapshots(self):
        while self.snapshots:
            shutil.rmtree(self._folder / self.snapshots.pop())

    def __mapping__(self):
        from google.protobuf.message_factory import GetMessageClass

        services = [s for m in (api, router) for s in m.DESCRIPTOR.services_by_name.values()]
        return {
            f"/{service.full_name}/{method.name}": self._handler(
                method, GetMessageClass(method.input_type), GetMessageClass(method.output_type)
            )
            for service in services
            for method in service.methods
            if hasattr(self, method.name)
        }

    def _handler(self, method, request_type, response_type):
        async def handle(stream):
            request = await stream.recv_message()
            if stream.metadata.get("x-modal-token-secret", self.secret) != self.secret:
                raise GRPCError(Status.UNAUTHENTICATED, "Token not found")
            if method.name in self.failing:
                raise GRPCError(Status.FAILED_PRECONDITION, f"{method.name} was told to fail")
            await stream.send_message(response_type(**getattr(self, method.name)(request) or {}))

        kind = Cardinality.UNARY_STREAM if method.server_streaming else Cardinality.UNARY_UNARY
        return Handler(handle, kind, request_type, response_type)

    def AppGetOrCreate(self, request):
        return {"app_id": "ap-standin"}

    def EnvironmentGetOrCreate(self, request):
        settings = {"image_builder_version": "2025.06"}
        return {"environment_id": "en-standin", "metadata": {"name": "main", "settings": settings}}

    def AuthTokenGet(self, request):
        claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + 86400}).encode())
        return {"token": f"header.{claims.decode().rstrip('=')}.signature"}

    def MountBatchedCheckExistence(self, request):
        return {"missing_sha256_hex_hashes": set(request.sha256_hex_hashes) - self._files.keys()}

    def MountPutFile(self, request):
        self._files[request.sha256_hex] = request.data
        return {"exists": True}

    def MountGetOrCreate(self, request):
        files = sorted((file.filename, file.sha256_hex) for file in request.files)
        mount_id = _id("mo", repr(files).encode())
        self._mounts[mount_id] = files
        return {"mount_id": mount_id, "handle_metadata": {"content_checksum_sha256_hex": mount_id}}

    def ImageGetOrCreate(self, request):
        image = request.image
        image_id = _id("im", image.SerializeToString(deterministic=True))
        if not (root := self._folder / image_id).exists():
            if image.base_images:
                copy_tree(self._folder / image.base_images[0].image_id, root)
            else:
                new_root(root)
            for line in image.dockerfile_commands:
                self.build_commands.append(line)
                if line.startswith("RUN python -m pip install ") and image.base_images:
                    pip_install(root, shlex.split(line)[5:])
            for name, digest in self._mounts.get(image.context_mount_id, ()):
                (path := root / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self._files[digest])
        return {"image_id": image_id, "result": {"status": _Result.GENERIC_STATUS_SUCCESS}}

    def ImageFromId(self, request):
        if not (self._folder / request.image_id).exists():
            raise GRPCError(Status.NOT_FOUND, f"Image {request.image_id} not found")
        return {"image_id": request.image_id}

    def SandboxCreateV2(self, request):
        definition, name = request.definition, f"sb-{len(self.sandboxes):026d}"
        variables = {k: v for s in request.secret_sources for k, v in s.env.contents.items()}
        image, root = self._folder / definition.image_id, self._folder / name
        self.sandboxes.append(Sandbox(definition, variables, image, root, self._pem, self._metered))
        access = {"url": self.url, "jwt": self.AuthTokenGet(None)["token"]}
        return {"sandbox_id": name, "task_id": f"ta-{name[3:]}", "command_router_access": access}

    def SandboxGetTunnelsV2(self, request):
        sandbox = self._sandbox(request.sandbox_id)
        (port,) = sandbox.definition.open_ports.ports
        return {
            "tunnels": [{"host": "127.0.0.1", "port": sandbox.port, "container_port": port.port}]
        }

    def SandboxWaitV2(self, request):
        status = self._sandbox(request.sandbox_id).status
        code = status if isinstance(status, int) else 0
        ending = _ENDINGS.get(status, _Result.GENERIC_STATUS_FAILURE)
        return {"result": {"status": ending, "exitcode": code}}

    def SandboxTerminateV2(self, request):
        self._sandbox(request.sandbox_id).terminate()

    def SandboxStdioReadV2(self, request):
        return {"data": self._sandbox(request.task_id).log.read_bytes() or b"\n"}

    def TaskSnapshotFilesystem(self, request):
        image_id = _id("im", request.snapshot_id.encode())
        copy_tree(self._sandbox(request.task_id).root, self._folder / image_id)
        self.snapshots.append(image_id)
        self.snapshot_life_s = request.ttl_seconds
        return {"image_id": image_id}

    def _sandbox(self, name):
        return self.sandboxes[int(name[3:])]


def _id(kind, content):
    return f"{kind}-{hashlib.sha256(content).hexdigest()[:22]}"
