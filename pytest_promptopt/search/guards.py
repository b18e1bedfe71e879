"""What a rewrite must satisfy before any rollout is spent on it."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from pytest_promptopt.prompts import chat, placeholders
from pytest_promptopt.search.demonstrations import layout
from pytest_promptopt.search.interface import Target

_SPAN = 60  # Bytes of UTF-8: about ten words in English, and as many in Chinese or Japanese.
_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|https?://[!#-&*-;=?-~]*[\w/]", re.ASCII)
_NUMBER = re.compile(r"\d(?:[ .,-]?\d){5,}")


class Refusal(NamedTuple):
    kind: str  # What it is counted under.
    reason: str  # What the rewriting model is told.


def length_cap(target: Target) -> int:
    return target.max_chars or max(4000, 2 * len(target.text))


def room(target: Target, text: str) -> int:
    """The length cap, less what the demonstrations in `text` take of it."""
    return length_cap(target) - len(text) + len(layout.without(text))


def refusal(target: Target, text: str, inputs: Sequence[str] = ()) -> Refusal | None:
    """Why `text` may not stand in for the target's. `inputs` are those that its writer saw."""
    cap = room(target, text)
    old, text = layout.without(target.text), layout.without(text)
    if not re.search(r"\w", text):
        return Refusal("empty", "it was empty")
    if len(text) > cap:
        return Refusal("too long", f"it has {len(text)} characters, and the limit is {cap}")
    if reason := placeholders.mismatch(old, text):
        return Refusal("changed a placeholder", reason)
    if lost := [phrase for phrase in target.keep if phrase not in text]:
        return Refusal("lost a kept phrase", f'it lost the words "{lost[0]}"')
    if target.chat and (reason := _broken_chat(old, text)):
        return Refusal("broke the messages", reason)
    if copied := _copied(text, old, inputs):
        return Refusal("copied a test", f'it copies "{copied}" from an input; state a general rule')
    return None


def _broken_chat(old: str, new: str) -> str | None:
    try:
        messages = chat.to_messages(new)
    except ValueError as error:
        return str(error)
    last = chat.to_messages(old)[-1]["role"]
    if messages[-1]["role"] != last:
        return f"its last message must be under '--- {last} ---'"
    if not all(message["content"].strip() for message in messages):
        return "one of its messages is empty"
    return None


def _copied(text: str, original: str, inputs: Sequence[str]) -> str | None:
    """An address, a long number or a long span that came from an input, not from the author."""
    new, old, seen = (_plain(each) for each in (text, original, "\0".join(inputs)))
    for address in _ADDRESS.findall(new):
        if address in seen and address not in old:
            return str(address)
    for number in _NUMBER.findall(new):
        if _digits(number) in _digits(seen) and _digits(number) not in _digits(old):
            return str(number)
    written, authored, source = (each.encode(errors="replace") for each in (new, old, seen))
    spans = {source[at : at + _SPAN] for at in range(len(source) - _SPAN + 1)}
    for at in range(len(written) - _SPAN + 1):
        if (span := written[at : at + _SPAN]) in spans and span not in authored:
            return span.decode(errors="ignore").strip()
    return None


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _digits(text: str) -> str:
    """Its long numbers, without their separators."""
    return " ".join(re.sub(r"\D", "", number) for number in _NUMBER.findall(text))
