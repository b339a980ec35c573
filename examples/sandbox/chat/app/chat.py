"""Numbers the messages of each connection, under a ticket that no replay would draw again."""

import os
import secrets
from pathlib import Path

from aiohttp import web

SAID = Path(os.environ["DATA"], "said.txt")


async def page(request: web.Request) -> web.FileResponse:
    return web.FileResponse(Path(__file__).with_name("index.html"))


async def chat(request: web.Request) -> web.WebSocketResponse:
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    ticket, count = secrets.token_hex(4), 0
    await socket.send_str(f"Your ticket is {ticket}.")
    async for message in socket:
        count += 1
        with SAID.open("a", encoding="utf-8") as file:
            print(message.data, file=file)
        await socket.send_str(f"Message {count} of ticket {ticket}: {message.data}")
    return socket


app = web.Application()
app.add_routes([web.get("/", page), web.get("/chat", chat)])
web.run_app(app, host="127.0.0.1", port=int(os.environ["PORT"]))
