"""OpenEnv's routes, and who may call them.

Each machine is started once before the server listens, since building an image takes longer than
OpenEnv's client waits. Ctrl-C waits for steps that are under way, and completes every record.
"""

from __future__ import annotations

import hmac
import ipaddress
import json
from importlib.metadata import version
from typing import Any

import attrs
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from forkenv.kit import Invalid, structure
from forkenv_openenv.catalogue import Catalogue
from forkenv_openenv.connections import AtCapacity, Connections

SPLIT = "train"


@attrs.frozen
class TaskQuery:
    split: str
    index: int | None = None
    start: int | None = None
    stop: int | None = None


def build_app(catalogue: Catalogue, connections: Connections, token: str | None) -> web.Application:
    async def reset(request: web.Request) -> web.Response:
        """As on OpenEnv's own server, the episode lasts only as long as this request."""
        data = await _body(request)
        try:
            async with connections.open() as (client, on_its_thread):
                reply = await on_its_thread(client.handle, "reset", data)
        except AtCapacity as full:
            raise _error(web.HTTPServiceUnavailable, str(full)) from None
        if reply["type"] != "error":
            return web.json_response(reply["data"])
        if reply["data"]["code"] == "VALIDATION_ERROR":
            raise _error(web.HTTPUnprocessableEntity, reply["data"]["message"])
        raise _error(web.HTTPInternalServerError, reply["data"]["message"])

    async def step(_: web.Request) -> web.Response:
        raise _error(web.HTTPConflict, "no episode outlives a request; step on the WebSocket /ws")

    async def tasks(request: web.Request) -> web.Response:
        if request.match_info["name"] != catalogue.name:
            raise _error(web.HTTPNotFound, f'the only environment here is "{catalogue.name}"')
        return web.json_response(
            _task_answer(catalogue, request.match_info["question"], await _body(request))
        )

    about = f"The forkenv tasks {', '.join(catalogue.tasks)}. reset can start from a saved step."
    metadata = {"name": catalogue.name, "description": about, "version": version("forkenv")}
    app = web.Application(middlewares=[_guard(token)])
    app.add_routes(
        [
            web.get("/ws", connections.serve),
            web.get("/health", _constant({"status": "healthy"})),
            web.get("/metadata", _constant(metadata)),
            web.get("/schema", _constant(catalogue.schemas())),
            web.get("/state", _constant({"episode_id": None, "step_count": 0})),
            web.post("/reset", reset),
            web.post("/step", step),
            web.get("/list_environments", _constant([catalogue.name])),
            web.get("/{name}/splits", _constant([{"name": SPLIT, "type": SPLIT}])),
            web.post("/{name}/{question:tasks|num_tasks|task|task_range}", tasks),
        ]
    )
    app.on_shutdown.append(connections.close_all)
    return app


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _guard(token: str | None) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if token is None:
            # Any page in the user's browser can call loopback, also under a name of its own.
            origin = request.headers.get("Origin", str(request.url.origin()))
            if origin != str(request.url.origin()) or not is_loopback(request.url.host or ""):
                raise _error(web.HTTPForbidden, "without a token, only local programs are served")
        elif request.path != "/health":
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(given, f"Bearer {token}".encode()):
                raise _error(web.HTTPUnauthorized, "send the header Authorization: Bearer TOKEN")
        return await handler(request)

    return guard


def _task_answer(catalogue: Catalogue, question: str, body: Any) -> dict[str, Any]:
    """Each task is given as the keywords for `reset`."""
    try:
        query = structure(body, TaskQuery)
    except Invalid as error:
        raise _error(web.HTTPUnprocessableEntity, str(error)) from None
    if query.split != SPLIT:
        raise _error(web.HTTPNotFound, f'the only split is "{SPLIT}"')
    tasks = [{"task": task} for task in catalogue.tasks]
    if question == "num_tasks":
        return {"num_tasks": len(tasks)}
    if question == "task":
        if query.index not in range(len(tasks)):
            raise _error(web.HTTPBadRequest, f"index must be from 0 to {len(tasks) - 1}")
        return {"task": tasks[query.index or 0]}
    return {"tasks": tasks[query.start : query.stop], "env_name": catalogue.name}


async def _body(request: web.Request) -> Any:
    try:
        return json.loads(await request.read() or b"{}")
    except (ValueError, RecursionError) as error:
        raise _error(web.HTTPUnprocessableEntity, f"invalid JSON: {error}") from None


def _constant(content: Any) -> Handler:
    async def handler(_: web.Request) -> web.Response:
        return web.json_response(content)

    return handler


def _error(kind: type[web.HTTPError], words: str) -> web.HTTPError:
    return kind(text=json.dumps({"detail": words}), content_type="application/json")
