"""The part of a request that belongs to one test, and so can be a demonstration's input."""

from collections import Counter
from collections.abc import Iterable, Sequence

from pytest_promptopt.models.call import Call
from pytest_promptopt.prompts.placeholders import literals
from pytest_promptopt.search.demonstrations import layout

_LABEL = 40  # Characters. Longer words of the prompt's are an instruction, and are not repeated.
_PEERS = 3  # With fewer requests, what they have in common may be chance.


def is_plain(call: Call) -> bool:
    """Whether two turns of text can show it: no tools, no images, and a whole reply."""
    assert call.answer
    text_only = all(
        message.get("role") in ("system", "developer", "user", "assistant")
        and (isinstance(content := message.get("content"), str) or _only_text(content))
        for message in call.request.messages
    )
    return text_only and not call.answer.tool_calls and call.answer.finish_reason != "length"


def _only_text(parts: object) -> bool:
    return isinstance(parts, list) and all(part.get("text") for part in parts)


def input_of(call: Call, texts: Iterable[str], peers: Sequence[Call], *, as_turn: bool) -> str:
    """The request, less the words of the prompts and what it shares with other tests' requests.

    For a chat turn, short labels stay, so that it looks like the real turn that will follow it.
    """
    texts = [layout.without(text) for text in texts]
    fixed = Counter(line.strip() for text in texts for line in text.split("\n") if line.strip())
    long = [piece for text in texts for piece in literals(text) if len(piece) > _LABEL]
    common = _common(peers)
    *earlier, last = messages = layout.request_without(call.request.messages)
    labelled = last if last["role"] == "user" or not earlier else earlier[-1]
    parts = []
    for message in messages:
        if message["content"] in common:
            continue
        lines = []
        for line in message["content"].split("\n"):
            keep = as_turn and message is labelled and len(line) <= _LABEL
            if not keep and (fixed[line.strip()] or (len(line) > _LABEL / 2 and line in common)):
                fixed -= Counter([line.strip()])
            else:
                lines.append(line)
        content = "\n".join(lines)
        for piece in long:
            content = content.replace(piece, "", 1)
        if content.strip():
            parts.append((message["role"], content.strip()))
    dialogue = any(role == "assistant" for role, _ in parts)
    return "\n\n".join(f"{role}: {content}" if dialogue else content for role, content in parts)


def _common(calls: Sequence[Call]) -> set[str]:
    """The messages and lines that all requests have, such as those of an included file."""
    sent = (layout.request_without(call.request.messages) for call in calls)
    requests = {tuple(message["content"] for message in messages) for messages in sent}
    if len(requests) < _PEERS:
        return set()
    return set.intersection(*({*own, *"\n".join(own).split("\n")} for own in requests))
