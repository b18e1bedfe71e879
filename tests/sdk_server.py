"""A scripted provider on loopback that speaks OpenAI's and Anthropic's wire formats.

It answers "billing" once the request mentions a LABEL, and otherwise chats. It calls the first tool
that it is offered.
"""

import base64
import json
import struct
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHATTER = "Thanks for writing!\nThat sounds like a billing\u2028matter, 請求."
ARGUMENTS = '{"city": "Oslo"}'
NOW = 1798761600


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def chat(asked, text, tool, id):
    head = {"id": id, "created": NOW, "model": asked["model"]}
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    finish = "tool_calls" if tool else "stop"
    message = {"role": "assistant", "content": text}
    deltas = [{"role": "assistant", "content": ""}, *({"content": t} for t in halves(text))]
    if tool:
        call = {"id": f"call_{id}", "type": "function"}
        whole = call | {"function": {"name": "weather", "arguments": ARGUMENTS}}
        message |= {"content": None, "tool_calls": [whole]}
        pieces = [call | {"function": {"name": "weather", "arguments": ""}}]
        pieces += [{"function": {"arguments": piece}} for piece in halves(ARGUMENTS)]
        deltas = [{"role": "assistant"}, *({"tool_calls": [{"index": 0} | p]} for p in pieces)]
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events.append(chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if asked.get("stream_options"):
        events.append(chunk | {"choices": [], "usage": usage})
    body = head | {"object": "chat.completion", "choices": choices, "usage": usage}
    return body, [*events, "[DONE]"]


def responses(asked, text, tool, id):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": f"msg_{id}", "role": "assistant", "content": [part]}
    place = {"output_index": 0, "item_id": item["id"], "content_index": 0}
    steps = [
        ("output_item.added", {"output_index": 0, "item": item | {"content": []}}),
        ("content_part.added", place | {"part": part | {"text": ""}}),
        *(("output_text.delta", place | {"delta": t, "logprobs": []}) for t in halves(text)),
    ]
    if tool:
        item = {"type": "function_call", "id": f"fc_{id}", "call_id": f"call_{id}"}
        item |= {"name": "weather", "arguments": ARGUMENTS}
        steps = [("output_item.added", {"output_index": 0, "item": item})]
    body = {
        "id": id,
        "object": "response",
        "created_at": NOW,
        "completed_at": NOW + 1,
        "model": asked["model"],
        "status": "completed",
        "error": None,
        "output": [item],
        "tools": [],
        "tool_choice": "auto",
        "metadata": {},
        "parallel_tool_calls": True,
        **{name: asked[name] for name in ("instructions", "tools", "metadata") if name in asked},
        "usage": {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18},
    }
    steps = [
        ("created", {"response": body | {"status": "in_progress", "output": []}}),
        *steps,
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": body}),
    ]
    return body, [{"type": f"response.{name}"} | step for name, step in steps]


def messages(asked, text, tool, id):
    thought = {"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}
    block, start = {"type": "text", "text": text}, {"text": ""}
    deltas = [{"type": "text_delta", "text": piece} for piece in halves(text)]
    if tool:
        block = {"type": "tool_use", "id": f"toolu_{id}", "name": "weather"}
        block, start = block | {"input": json.loads(ARGUMENTS)}, {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in halves(ARGUMENTS)]
    blocks = [(block, start, deltas)]
    if asked.get("thinking"):
        musings = [{"type": f"{n}_delta", n: thought[n]} for n in ("thinking", "signature")]
        blocks.insert(0, (thought, {"thinking": "", "signature": ""}, musings))
    end = {"stop_reason": "tool_use" if tool else "end_turn", "stop_sequence": None}
    head = {"id": id, "type": "message", "role": "assistant", "model": asked["model"]}
    begun = head | {"content": [], "usage": {"input_tokens": 11, "output_tokens": 1}}
    events = [{"type": "message_start", "message": begun}, {"type": "ping"}]
    for index, (block, start, deltas) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | start},
            *({"type": "content_block_delta", "index": index, "delta": d} for d in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    events += [
        {"type": "message_delta", "delta": end, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ]
    usage = {"input_tokens": 11, "output_tokens": 7}
    return head | end | {"content": [block for block, *_ in blocks], "usage": usage}, events


def embeddings(asked, *_):
    texts = [asked["input"]] if isinstance(asked["input"], str) else asked["input"]
    vectors = [[len(text), 0.1] + [0.5] * (asked.get("dimensions", 2) - 2) for text in texts]
    if asked.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack(f"<{len(v)}f", *v)).decode() for v in vectors]
    data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(vectors)]
    usage = {"prompt_tokens": 11, "total_tokens": 11}
    return {"object": "list", "model": asked["model"], "data": data, "usage": usage}, []


def event_stream(events):
    lines = []
    for event in events:
        if "type" in event:
            lines.append(f"event: {event['type']}")
        data = event if event == "[DONE]" else json.dumps(event, ensure_ascii=False)
        lines += [f"data: {data}", "", ": keep-alive", ""]
    return "\r\n".join([*lines, ""])


class Provider(ThreadingHTTPServer):
    """`faults` are served first: a (status, body, headers), or a function that edits the events."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.keys, self.faults = [], [], []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # A client may hang up.
            super().handle_error(request, address)

    def stop(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        asked = json.loads(raw) if raw.startswith(b"{") else {}
        self.server.seen.append(asked)
        self.server.keys.append(self.headers["Authorization"] or self.headers["X-Api-Key"])
        fault = self.server.faults.pop(0) if self.server.faults else list
        if isinstance(fault, tuple):
            return self.reply(fault[0], json.dumps(fault[1]), *fault[2:])
        ending = self.path.partition("?")[0].rpartition("/")[2]
        api = {"completions": chat, "responses": responses, "messages": messages}.get(ending)
        if "model" not in asked or not (api or ending == "embeddings"):
            return self.reply(200, '{"text": "not a model"}')
        text = "billing" if b"LABEL" in raw else CHATTER
        tool = asked.get("tools") and b"sunny" not in raw
        body, events = (api or embeddings)(asked, text, tool, f"id{len(self.server.seen)}")
        if asked.get("stream"):
            return self.reply(200, event_stream(fault(events)), {}, "text/event-stream")
        self.reply(200, json.dumps(body))

    def reply(self, status, text, headers=(), content_type="application/json"):
        self.send_response(status)
        usual = {"Content-Type": content_type, "Content-Length": len(text.encode())}
        for name, value in (usual | {"Set-Cookie": "private-cookie=1"} | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass
