"""A whole reply as the server-sent events of a stream, for a program that asked for one."""

from __future__ import annotations

import json
from collections.abc import Iterator

from forkenv_harness.apis import Api, Json


def as_stream(api: Api, reply: Json) -> str:
    if api == "chat":
        chunks = [*map(json.dumps, _chat_chunks(reply)), "[DONE]"]
        return "".join(f"data: {chunk}\n\n" for chunk in chunks)
    events = list(_message_events(reply) if api == "messages" else _response_events(reply))
    if api == "responses":
        events = [event | {"sequence_number": number} for number, event in enumerate(events)]
    return "".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in events)


def _chat_chunks(reply: Json) -> Iterator[Json]:
    common = reply | {"object": "chat.completion.chunk", "usage": None}
    for index, choice in enumerate(reply["choices"]):
        delta = dict(choice["message"])
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": place} for place, call in enumerate(calls)]
        reason = choice.get("finish_reason") or ("tool_calls" if calls else "stop")
        yield common | {"choices": [{"index": index, "delta": delta, "finish_reason": None}]}
        yield common | {"choices": [{"index": index, "delta": {}, "finish_reason": reason}]}
    if reply.get("usage"):
        yield common | {"choices": [], "usage": reply["usage"]}


def _message_events(reply: Json) -> Iterator[Json]:
    usage = {"input_tokens": 0, "output_tokens": 0} | reply.get("usage", {})
    unstopped = {"stop_reason": None, "stop_sequence": None}
    yield {"type": "message_start", "message": reply | unstopped | {"content": [], "usage": usage}}
    for index, block in enumerate(reply["content"]):
        start, deltas = _block_in_parts(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stopped = {key: reply.get(key) for key in unstopped}
    yield {"type": "message_delta", "delta": stopped, "usage": usage}
    yield {"type": "message_stop"}


def _block_in_parts(block: Json) -> tuple[Json, list[Json]]:
    """What a block's fields are at its start, and the deltas that fill them."""
    match block["type"]:
        case "text":
            return {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
        case "tool_use" | "server_tool_use":
            arguments = json.dumps(block["input"])
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
        case "thinking":
            return {"thinking": "", "signature": ""}, [
                {"type": "thinking_delta", "thinking": block["thinking"]},
                {"type": "signature_delta", "signature": block.get("signature", "")},
            ]
    return {}, []


def _response_events(reply: Json) -> Iterator[Json]:
    begun: Json = reply | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": begun}
    yield {"type": "response.in_progress", "response": begun}
    for index, item in enumerate(reply["output"]):
        at = {"output_index": index}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(
            item["type"], {}
        )
        yield {"type": "response.output_item.added", "item": item | empty, **at}
        for event in _item_events(item):
            yield event | at | {"item_id": item.get("id", "")}
        yield {"type": "response.output_item.done", "item": item, **at}
    status = reply.get("status") or "completed"
    yield {"type": f"response.{status}", "response": reply}


def _item_events(item: Json) -> Iterator[Json]:
    if item["type"] == "function_call":
        yield {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
        yield {"type": "response.function_call_arguments.done", "arguments": item["arguments"]}
    for index, part in enumerate(item["content"] if item["type"] == "message" else ()):
        at, is_text = {"content_index": index}, part["type"] == "output_text"
        empty = {"text": ""} if is_text else {}
        yield {"type": "response.content_part.added", "part": part | empty, **at}
        if is_text:
            yield {"type": "response.output_text.delta", "delta": part["text"], **at}
            yield {"type": "response.output_text.done", "text": part["text"], **at}
        yield {"type": "response.content_part.done", "part": part, **at}
