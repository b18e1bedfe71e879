"""OpenAI's Responses API."""

from collections.abc import Iterator

from pytest_promptopt.models.call import Answer, Message
from pytest_promptopt.models.capture.wire import Json, omit, tool_call, words

_ECHOES = (
    *("instructions", "prompt", "text", "tools", "tool_choice"),
    *("metadata", "user", "safety_identifier", "prompt_cache_key"),
)
# For each kind of part: the field that is streamed, and the stem of its events' names.
_STREAMED = {
    "output_text": ("text", "output_text"),
    "refusal": ("refusal", "refusal"),
    "reasoning_text": ("text", "reasoning_text"),
    "summary_text": ("text", "reasoning_summary_text"),
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}
_PARTS = {"summary": "reasoning_summary_part", "content": "content_part"}


def split(asked: Json) -> tuple[list[Message], Json]:
    given = asked.get("input") or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    if asked.get("instructions"):
        items = [{"role": "system", "content": asked["instructions"]}, *items]
    return [_message(item) for item in items], omit(asked, "input", "instructions")


def _message(item: Json) -> Message:
    if item.get("type") == "function_call":
        rest = omit(item, "type", "call_id", "name", "arguments")
        return rest | {"role": "assistant", "content": None, "tool_calls": [_call(item)]}
    if item.get("type") == "function_call_output":
        result = {"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}
        return omit(item, "type", "call_id", "output") | result
    return item if "role" in item else {"role": "assistant", "content": [item]}


def _call(item: Json) -> Json:
    return tool_call(item["call_id"], item["name"], item["arguments"])


def read(body: Json) -> Answer:
    output, usage = body["output"], body.get("usage") or {}
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    calls = [_call(item) for item in output if item["type"] == "function_call"]
    cut = (body.get("incomplete_details") or {}).get("reason")
    return Answer(
        "".join(part.get("text") or part.get("refusal") or "" for part in parts),
        "length" if cut == "max_output_tokens" else cut or ("tool_calls" if calls else "stop"),
        usage.get("input_tokens") or 0,
        usage.get("output_tokens") or 0,
        tool_calls=calls,
    )


def strip(body: Json) -> Json:
    unset = (name for name, value in body.items() if value is None)
    return omit(body, "created_at", "completed_at", "input", *_ECHOES, *unset)


def restore(stored: Json, asked: Json) -> Json:
    defaults = {"created_at": 0, "tools": [], "tool_choice": "auto", "metadata": {}}
    return defaults | stored | {name: asked[name] for name in _ECHOES if asked.get(name)}


def fold(events: list[Json]) -> Json | None:
    ends = ("response.completed", "response.incomplete", "response.failed")
    body = next((event["response"] for event in events if event.get("type") in ends), None)
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return body and body | {"output": body.get("output") or items}


def unfold(body: Json) -> Iterator[Json]:
    for number, (name, event) in enumerate(_events(body)):
        yield {"type": f"response.{name}", "sequence_number": number} | event


def _events(body: Json) -> Iterator[tuple[str, Json]]:
    begun = omit(body, "usage", "incomplete_details") | {"status": "in_progress", "output": []}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(body["output"]):
        lists = [name for name in _PARTS if isinstance(item.get(name), list)]
        empty: Json = _emptied(item) | {name: [] for name in lists}
        yield "output_item.added", {"output_index": index, "item": empty}
        in_item = {"output_index": index, "item_id": item.get("id")}
        yield from _deltas(item, in_item)
        for name in lists:
            for number, part in enumerate(item[name]):
                in_part = in_item | {f"{name}_index": number}
                yield f"{_PARTS[name]}.added", in_part | {"part": _emptied(part)}
                yield from _deltas(part, in_part)
                yield f"{_PARTS[name]}.done", in_part | {"part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    yield "incomplete" if body.get("status") == "incomplete" else "completed", {"response": body}


def _emptied(part: Json) -> Json:
    return part | {_STREAMED[part["type"]][0]: ""} if part["type"] in _STREAMED else part


def _deltas(part: Json, place: Json) -> Iterator[tuple[str, Json]]:
    if part["type"] not in _STREAMED:
        return
    field, stem = _STREAMED[part["type"]]
    scores: Json = {"logprobs": []} if stem == "output_text" else {}
    for word in words(part[field]):
        yield f"{stem}.delta", place | scores | {"delta": word}
    for number, note in enumerate(part.get("annotations") or []):
        yield f"{stem}.annotation.added", place | {"annotation_index": number, "annotation": note}
    whole = {name: part[name] for name in (field, "name", "logprobs") if name in part}
    yield f"{stem}.done", place | scores | whole
