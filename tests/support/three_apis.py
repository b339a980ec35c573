"""A loopback model that speaks Chat Completions, Responses and Messages, and plays by a rule.

The rule is given the results of the tool calls so far. It returns the next command, or None.
"""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Each installed agent's tool for commands, and that tool's argument.
SHELL_TOOLS = {"Bash": "command", "bash": "command", "exec_command": "cmd"}
# mini-swe-agent takes no reply without a command.
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def tool_results(body):
    for turn in body.get("messages", body.get("input")):
        blocks = turn["content"] if isinstance(turn.get("content"), list) else []
        for one in (turn, *blocks):
            if one.get("role") == "tool" or one.get("type") in (
                "tool_result",
                "function_call_output",
            ):
                yield json.dumps(one.get("content", one.get("output")))


def reply_to(path, body, rule):
    results = list(tool_results(body))
    names = [tool.get("function", tool).get("name") for tool in body.get("tools", ())]
    tool = next((name for name in names if name in SHELL_TOOLS), None)
    command = tool and (rule(results) or (SUBMIT if tool == "bash" else None))
    arguments, call = {SHELL_TOOLS.get(tool): command}, f"call_{len(results)}"
    text = f"Step {len(results) + 1}." if command else "Done."
    common = {"id": f"id_{len(results)}", "model": body["model"]}
    if "/messages" in path:
        use = {"type": "tool_use", "id": call, "name": tool, "input": arguments}
        return common | {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "text", "text": text}, *[use] * bool(command)],
            "stop_reason": "tool_use" if command else "end_turn",
            "usage": {"input_tokens": 7, "output_tokens": 5, "cache_read_input_tokens": 3},
        }
    function = {"name": tool, "arguments": json.dumps(arguments)}
    if "/responses" in path:
        part = {"type": "output_text", "text": text, "annotations": []}
        said = {"type": "message", "id": f"msg_{call}", "role": "assistant", "content": [part]}
        use = {"type": "function_call", "id": f"fc_{call}", "call_id": call, **function}
        return common | {
            "object": "response",
            "status": "completed",
            "output": [said, *[use] * bool(command)],
            "usage": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15},
        }
    calls = [{"id": call, "type": "function", "function": function}] if command else None
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    reason = "tool_calls" if command else "stop"
    return common | {
        "object": "chat.completion",
        "created": 1,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"path": self.path, "headers": self.headers, "body": body})
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        refusal = {"error": {"message": f"no, {self.headers['authorization']}"}}
        reply = reply_to(self.path, body, self.server.rule) if status == 200 else refusal
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def three_apis(rule):
    """The server fails with each of its `statuses` first."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.statuses, server.rule = [], [], rule
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
