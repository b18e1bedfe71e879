"""Where demonstrations stand in a prompt: as earlier chat turns, or as a block in a text.

They carry a checksum, which is how a later search tells them from the author's own examples.
Once somebody has edited them it no longer matches, and they are the author's.
"""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache

from pytest_promptopt.models.call import Message, message_text
from pytest_promptopt.prompts import chat
from pytest_promptopt.prompts.placeholders import placeholders

Messages = list[dict[str, str]]

_NOTE = re.compile(r"\(Examples follow: set (\w{6})\.\)")
_OPENING = re.compile(r'<examples set="(\w{6})">\n')
_CLOSING = "\n</examples>"
_BARE_PLACEHOLDER = re.compile(r"\$[^\W\d]|%s")


def write(text: str, pairs: Sequence[tuple[str, str]]) -> str:
    """The text with these inputs and replies, already escaped, in place of any earlier ones."""
    if is_chat(text):
        turns = [zip(("user", "assistant"), pair, strict=True) for pair in pairs]
        body = chat.to_text([{"role": r, "content": c} for turn in turns for r, c in turn])
    else:
        body = "\n\n".join(f"Input: {asked}\nOutput: {reply}" for asked, reply in pairs)
    return _paste(without(text), body)


def without(text: str) -> str:
    """What the author wrote."""
    return _cut(text)[0]


def request_without(messages: Sequence[Message]) -> Messages:
    """A request as plain text messages, less the demonstrations that a prompt brought to it."""
    plain = [{"role": m.get("role", "user"), "content": message_text(m)} for m in messages]
    text, body = _cut(chat.to_text(plain))
    return (body and _messages(text)) or plain


def carry(old: str, new: str) -> str:
    """`new`, a rewrite of `without(old)`, with the demonstrations of `old`."""
    return _paste(new, _cut(old)[1])


def shows(text: str, asked: str) -> bool:
    """Whether each line of `asked` ends a line of the demonstrations, escapes and spaces aside."""
    known = [f" {_words(line)}" for line in _cut(text)[1].split("\n")]
    lines = [f" {words}" for line in asked.split("\n") if (words := _words(line))]
    return bool(lines) and all(any(own.endswith(line) for own in known) for line in lines)


def is_chat(text: str) -> bool:
    return bool(_messages(text))


def _paste(text: str, body: str) -> str:
    if not body:
        return text
    if (messages := _messages(text)) and (turns := _messages(body)):
        note, at = f"(Examples follow: set {_checksum(body)}.)", _live_turn(messages)
        if messages[0]["role"] in ("system", "developer"):
            messages[0]["content"] = _append(messages[0]["content"], note)
        else:
            turns[0]["content"] = f"{note}\n\n{turns[0]['content']}"
        return chat.to_text([*messages[:at], *turns, *messages[at:]])
    block = f'<examples set="{_checksum(body)}">\n{body}{_CLOSING}'
    if (live := _first_blank(text)) is None:
        return _append(text, block)
    paragraph = text.rfind("\n\n", 0, live) + 2 if "\n\n" in text[:live] else 0
    return f"{text[:paragraph]}{block}\n\n{text[paragraph:]}"


@lru_cache(maxsize=256)
def _cut(text: str) -> tuple[str, str]:
    """The text without its demonstrations, and those."""
    for note in _NOTE.finditer(text):
        messages = _messages(_remove(text, *note.span()))
        for start in (at for at, message in enumerate(messages) if message["role"] == "user"):
            for end in reversed(range(start + 2, len(messages) + 1, 2)):
                if _checksum(body := chat.to_text(messages[start:end])) == note[1]:
                    return chat.to_text(messages[:start] + messages[end:]), body
    for opening in _OPENING.finditer(text):
        for closing in re.finditer(_CLOSING, text):
            if _checksum(body := text[opening.end() : closing.start()]) == opening[1]:
                return _remove(text, opening.start(), closing.end()), body
    return text, ""


def _live_turn(messages: Messages) -> int:
    """Where the turn that holds the real input starts, or the end if the app adds that turn."""
    at = len(messages)
    if at > 1 and messages[-1]["role"] == "assistant" and _has_blank(messages[-2]["content"]):
        at -= 1  # The start of a reply, for the model to go on with.
    while at and messages[at - 1]["role"] == "user":
        at -= 1
    return at


def _has_blank(text: str) -> bool:
    return bool(placeholders(text) or _BARE_PLACEHOLDER.search(text))


def _first_blank(text: str) -> int | None:
    """Where the real input goes: at a placeholder, or else after a closing colon."""
    places = [text.find(found) for found in placeholders(text)[:1]]
    places += [found.start() for found in _BARE_PLACEHOLDER.finditer(text)]
    places += [len(text.rstrip())] * text.rstrip().endswith((":", "："))
    return min(places, default=None)


def _append(text: str, paragraph: str) -> str:
    end = len(text.rstrip())
    return f"{text[:end]}\n\n{paragraph}{text[end:]}"


def _remove(text: str, start: int, end: int) -> str:
    """Take out a paragraph, with the blank line that came with it."""
    if text.startswith("\n\n", end):
        return text[:start] + text[end + 2 :]
    return text[:start].removesuffix("\n\n") + text[end:]


def _checksum(body: str) -> str:
    """Of the words alone, so that neither a template's escapes nor a formatter changes it."""
    return hashlib.sha256(_words(body).replace(" ", "").encode()).hexdigest()[:6]


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text))


def _messages(text: str) -> Messages:
    try:
        return chat.to_messages(text)
    except ValueError:
        return []
