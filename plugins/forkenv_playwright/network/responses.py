"""Passing every response through `edit_response` before the page sees it.

Playwright's `route` follows or skips redirects, and so shows a wrong URL or an unedited page.
DevTools' Fetch domain pauses each hop instead. It is enabled on the browser as a whole, which
covers a new tab's first response too.
"""

from __future__ import annotations

import base64
import contextlib
import re
from typing import Any

import attrs
from playwright.async_api import CDPSession, Error
from w3lib import encoding

from forkenv import EditResponse, Response
from forkenv_playwright.context.documents import MARK

_ENDLESS = re.compile("text/event-stream|multipart/x-mixed-replace|audio/|video/")
_INTEGRITY = re.compile(
    rb"""(<(?:script|link)\b[^>]*?)\sintegrity=("[^"]*"|'[^']*'|[^\s>]+)""", re.I
)
_STALE_HEADERS = {"content-encoding", "content-length", "content-type", "transfer-encoding"}


class ResponseEditing:
    def __init__(self, devtools: CDPSession) -> None:
        self._devtools = devtools
        self._edit: EditResponse | None = None
        devtools.on("Fetch.requestPaused", self._on_paused)

    async def use(self, edit: EditResponse | None) -> None:
        was, self._edit = self._edit, edit
        if edit and not was:
            await self._devtools.send("Fetch.enable", {"patterns": [{"requestStage": "Response"}]})
        elif was and not edit:
            await self._devtools.send("Fetch.disable")

    async def _on_paused(self, event: dict[str, Any]) -> None:
        request = {"requestId": event["requestId"]}
        replacement = None
        # Either call fails if the page has dropped the request or the connection broke.
        with contextlib.suppress(Error):
            replacement = await self._replacement(event)
        with contextlib.suppress(Error):
            if replacement:
                await self._devtools.send("Fetch.fulfillRequest", request | replacement)
            else:
                await self._devtools.send("Fetch.continueRequest", request)

    async def _replacement(self, event: dict[str, Any]) -> dict[str, Any] | None:
        edit, status = self._edit, event.get("responseStatusCode", 0)
        headers = [(h["name"].lower(), h["value"]) for h in event.get("responseHeaders", ())]
        content_type = dict(headers).get("content-type", "")
        is_redirect = 300 <= status < 400 and "location" in dict(headers)
        is_our_own = event["request"]["url"].endswith(MARK)
        if not (edit and status) or is_redirect or is_our_own or _ENDLESS.match(content_type):
            return None
        got = await self._devtools.send("Fetch.getResponseBody", {"requestId": event["requestId"]})
        body = base64.b64decode(got["body"]) if got["base64Encoded"] else got["body"].encode()
        url = event["request"]["url"]
        original = Response(url, status, content_type, body, charset_of(content_type, body))
        edited = edit(original)
        if event["resourceType"] == "Document" and "html" in edited.content_type:
            # The browser would silently drop a script or a style sheet that is edited later.
            edited = attrs.evolve(edited, body=_INTEGRITY.sub(rb"\1", edited.body))
        if edited == original:
            return None
        kept = [(name, value) for name, value in headers if _still_holds(name, value)]
        if edited.content_type:
            kept.append(("content-type", edited.content_type))
        return {
            "responseCode": edited.status,
            "responsePhrase": event.get("responseStatusText") or "OK",
            "responseHeaders": [{"name": name, "value": value} for name, value in kept],
            "body": base64.b64encode(edited.body).decode(),
        }


def _still_holds(name: str, value: str) -> bool:
    pins_content = name == "content-security-policy" and re.search(r"'sha\d+-", value)
    return name not in _STALE_HEADERS and not pins_content


def charset_of(content_type: str, body: bytes) -> str:
    """The encoding in which Chromium will read a body.

    `html_encoding` would take an undeclared page for UTF-8, and Chromium does not.
    """
    declared = encoding.read_bom(body)[0] or encoding.http_content_type_encoding(content_type)
    if "html" in content_type:
        return declared or encoding.html_body_declared_encoding(body) or "cp1252"
    return declared or "utf-8"
