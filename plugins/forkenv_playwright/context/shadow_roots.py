"""Closed shadow roots that came in markup, which only DevTools can see."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from playwright.async_api import CDPSession

from forkenv_playwright.context.documents import MARK

_SIGN = 'shadowrootmode="closed"'
_GROUP = {"objectGroup": MARK}
_ADOPT = f"function () {{ window.{MARK}?.adoptShadowRoot(this) }}"


async def reveal_closed_roots(devtools: CDPSession, has_frames: bool) -> None:
    """Hand each closed root of a tab to the script in its document."""
    found = await devtools.send("Runtime.evaluate", {"expression": "document", **_GROUP})
    document = {"objectId": found["result"]["objectId"]}
    # The markup is far quicker to get than the tree, but leaves out what frames hold.
    markup = await devtools.send("DOM.getOuterHTML", document | {"includeShadowDOM": True})
    if has_frames or _SIGN in markup["outerHTML"]:
        tree = await devtools.send("DOM.describeNode", document | {"depth": -1, "pierce": True})
        for root in _closed_roots(tree["node"]):
            resolved = await devtools.send("DOM.resolveNode", {"backendNodeId": root, **_GROUP})
            call = {"objectId": resolved["object"]["objectId"], "functionDeclaration": _ADOPT}
            await devtools.send("Runtime.callFunctionOn", call)
    await devtools.send("Runtime.releaseObjectGroup", _GROUP)


def _closed_roots(top: dict[str, Any]) -> Iterator[int]:
    nodes = [top]
    while nodes:
        node = nodes.pop()
        if node.get("shadowRootType") == "closed":
            yield node["backendNodeId"]
        nodes += [*node.get("children", ()), *node.get("shadowRoots", ())]
        if "contentDocument" in node:
            nodes.append(node["contentDocument"])
