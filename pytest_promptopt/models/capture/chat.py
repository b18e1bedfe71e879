"""OpenAI's chat completions, which most other providers copy."""

from collections.abc import Iterator
from typing import Any

from pytest_promptopt.models.call import Answer, Message, message_text
from pytest_promptopt.models.capture.wire import DONE, Json, omit, words

_NOT_KEPT = ("created", "timings", "time_info", "x_groq", "obfuscation", "__verbose")
_ECHOES = ("prompt", "prompt_logprobs", "prompt_token_ids", "metadata")
_SENT_WHOLE = ("role", "id", "type", "name", "format", "finish_reason", "native_finish_reason")


def split(asked: Json) -> tuple[list[Message], Json]:
    return [{**message} for message in asked["messages"]], omit(asked, "messages")


def read(body: Json) -> Answer:
    choice, usage = body["choices"][0], body.get("usage") or {}
    message = choice["message"]
    return Answer(
        message_text(message) or message.get("refusal") or "",
        choice.get("finish_reason") or "stop",
        usage.get("prompt_tokens") or 0,
        usage.get("completion_tokens") or 0,
        tool_calls=message.get("tool_calls") or [],
    )


def strip(body: Json) -> Json:
    stored = omit(body, *_NOT_KEPT, *_ECHOES)
    if usage := body.get("usage"):
        stored["usage"] = omit(usage, *(name for name in usage if name.endswith("_time")))
    return stored


def restore(stored: Json, asked: Json) -> Json:
    return stored | {"created": 0}


def fold(events: list[Json]) -> Json | None:
    body: Json = {}
    choices: Json = {"choices": []}
    for event in events:
        if event is not DONE:
            body |= {name: value for name, value in event.items() if value}
            _merge(choices, {"choices": [{"index": 0} | c for c in event.get("choices") or []]})
    whole = sorted(choices["choices"], key=lambda choice: choice["index"])
    if not whole or not (DONE in events or all(c.get("finish_reason") for c in whole)):
        return None
    for choice in whole:
        choice["message"] = {"role": "assistant"} | choice.pop("delta", {})
    return body | {"object": "chat.completion", "choices": whole}


def _merge(total: Json, delta: Json) -> None:
    for name, value in delta.items():
        if isinstance(value, dict):
            _merge(total.setdefault(name, {}), value)
        elif isinstance(value, list):
            _merge_items(total.setdefault(name, []), value)
        elif isinstance(value, str) and name not in _SENT_WHOLE:
            total[name] = total.get(name, "") + value
        elif value not in (None, ""):
            total[name] = value


def _merge_items(items: list[Any], more: list[Any]) -> None:
    for item in more:
        if not isinstance(item, dict) or "index" not in item:
            items.append(item)
            continue
        if all(old.get("index") != item["index"] for old in items):
            items.append({"index": item["index"]})
        _merge(next(old for old in items if old.get("index") == item["index"]), item)


def unfold(body: Json) -> Iterator[Json]:
    chunk = omit(body, "choices", "usage") | {"object": "chat.completion.chunk"}
    for index, choice in enumerate(body["choices"]):
        for delta in _deltas(choice["message"]):
            yield chunk | {"choices": [{"index": index, "delta": delta, "finish_reason": None}]}
        yield chunk | {"choices": [omit(choice, "message") | {"index": index, "delta": {}}]}
    if body.get("usage"):
        yield chunk | {"choices": [], "usage": body["usage"]}
    yield DONE


def _deltas(message: Message) -> Iterator[Json]:
    content = message.get("content")
    if isinstance(content, str):
        yield omit(message, "tool_calls") | {"content": ""}
        yield from ({"content": word} for word in words(content))
    else:
        yield omit(message, "tool_calls")
    for index, call in enumerate(message.get("tool_calls") or []):
        yield {"tool_calls": [call | {"index": index}]}
