"""Anthropic's Messages API."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from pytest_promptopt.models.call import Answer, Message
from pytest_promptopt.models.capture.wire import Json, omit, tool_call, words

_FINISH = {"max_tokens": "length", "tool_use": "tool_calls", "refusal": "content_filter"}
_AT_THE_END = ("stop_reason", "stop_sequence", "stop_details", "container")


def split(asked: Json) -> tuple[list[Message], Json]:
    system = [{"role": "system", "content": asked["system"]}] if asked.get("system") else []
    turns = [turn for message in asked["messages"] for turn in _turns(message)]
    return system + turns, omit(asked, "system", "messages")


def _turns(message: Message) -> Iterator[Message]:
    if isinstance(message["content"], str):
        yield message
        return
    for kind, blocks in groupby(message["content"], lambda block: block["type"]):
        if kind == "tool_use":
            calls = [omit(block, "name", "input") | _call(block) for block in blocks]
            yield message | {"content": None, "tool_calls": calls}
        elif kind == "tool_result":
            for block in blocks:
                result = {"role": "tool", "tool_call_id": block["tool_use_id"]}
                yield omit(block, "type", "tool_use_id") | result
        else:
            yield message | {"content": list(blocks)}


def _call(block: Json) -> Json:
    return tool_call(block["id"], block["name"], json.dumps(block["input"], ensure_ascii=False))


def read(body: Json) -> Answer:
    blocks, usage = body["content"], body.get("usage") or {}
    kinds = ("input", "cache_creation_input", "cache_read_input")
    return Answer(
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        _FINISH.get(body.get("stop_reason", ""), "stop"),
        sum(usage.get(f"{kind}_tokens") or 0 for kind in kinds),
        usage.get("output_tokens") or 0,
        tool_calls=[_call(block) for block in blocks if block["type"] == "tool_use"],
    )


def strip(body: Json) -> Json:
    return (
        body | {"container": omit(body["container"], "expires_at")}
        if body.get("container")
        else body
    )


def restore(stored: Json, asked: Json) -> Json:
    return stored


def fold(events: list[Json]) -> Json | None:
    body: Json = {}
    blocks: dict[int, Json] = {}
    inputs: dict[int, str] = defaultdict(str)
    for event in events:
        match event:
            case {"type": "message_start", "message": message}:
                body = message
            case {"type": "content_block_start", "index": index, "content_block": block}:
                blocks[index] = block
            case {"index": index, "delta": {"partial_json": piece}}:
                inputs[index] += piece
            case {"index": index, "delta": {"citation": citation}}:
                blocks[index]["citations"] = [*(blocks[index].get("citations") or []), citation]
            case {"index": index, "delta": delta}:
                for name, piece in omit(delta, "type").items():
                    blocks[index][name] = (blocks[index].get(name) or "") + (piece or "")
            case {"type": "message_delta", "delta": delta}:
                counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                body |= omit(event, "type", "delta", "usage") | delta
                body["usage"] = body.get("usage", {}) | counts
            case {"type": "message_stop"}:
                for index, text in inputs.items():
                    with suppress(ValueError):  # It is empty, or `max_tokens` cut it short.
                        blocks[index]["input"] = json.loads(text)
                return body | {"content": list(blocks.values())}
    return None


def unfold(body: Json) -> Iterator[Json]:
    end = {name: body[name] for name in _AT_THE_END if name in body}
    usage = body.get("usage") or {}
    begun: Json = {"content": [], "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": body | dict.fromkeys(end) | begun}
    for index, block in enumerate(body["content"]):
        empty, deltas = _deltas(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": end, "usage": usage}
    yield {"type": "message_stop"}


def _deltas(block: Json) -> tuple[Json, list[Json]]:
    """How the block's streamed fields begin, and the deltas that fill them."""
    empty: Json = {}
    deltas = []
    if block.get("citations"):
        empty["citations"] = []
        deltas += [{"type": "citations_delta", "citation": cited} for cited in block["citations"]]
    for name in ("text", "thinking", "signature"):
        if name in block:
            empty[name] = ""
            pieces = [block[name]] if name == "signature" else words(block[name])
            deltas += [{"type": f"{name}_delta", name: piece} for piece in pieces]
    if "input" in block:
        empty["input"] = {}
        deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
    return empty, deltas
