"""Calls to the rewriting model: the meta-prompts going out, and the tagged text coming back."""

import re
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import TYPE_CHECKING, Any

import msgspec

from pytest_promptopt.models.call import CONTEXT_OVERFLOW, Answer, Message
from pytest_promptopt.prompts import chat
from pytest_promptopt.prompts.placeholders import placeholders
from pytest_promptopt.search import guards
from pytest_promptopt.search.candidates import Candidate
from pytest_promptopt.search.demonstrations import layout
from pytest_promptopt.search.guards import Refusal
from pytest_promptopt.search.interface import Environment, Target

if TYPE_CHECKING:
    import jinja2

_ROOM = 400  # Tokens that one rewrite may add.


@dataclass(frozen=True)
class Draft:
    """A rewrite under way. `Search.collect` turns it into a candidate."""

    parent: Candidate
    target: Target
    origin: str
    shown: tuple[str, ...]
    inputs: list[str]
    messages: list[Message]
    reply: Future[Answer]


class Rewriter:
    def __init__(self, environment: Environment) -> None:
        self.calls = 0
        self._environment = environment
        self._asked: dict[bytes, list[Future[Answer]]] = {}

    def send(self, messages: list[Message], text: str = "") -> Future[Answer]:
        """Ask, with room in the reply for `text` and more. Asking again draws a new sample."""
        earlier = self._asked.setdefault(msgspec.json.encode(messages), [])
        if earlier:  # Of two like requests in flight, timing would decide which got which reply.
            earlier[-1].result()
        room = len(text.encode(errors="replace")) // 2 + _ROOM
        earlier.append(self._environment.reflect(messages, sample=len(earlier), max_tokens=room))
        self.calls += 1
        return earlier[-1]

    def send_again(self, draft: Draft, refusal: Refusal) -> Future[Answer]:
        *earlier, last = draft.messages
        [note] = render("retry.j2", reason=refusal.reason)
        again = {**last, "content": f"{last['content']}\n\n{note['content']}"}
        return self.send([*earlier, again], 2 * draft.parent.texts[draft.target.id])


def read_rewrite(draft: Draft, answer: Answer) -> str | Refusal:
    text = tagged(answer.text, "prompt")
    if answer.finish_reason == CONTEXT_OVERFLOW:
        return Refusal("too long for the model", "the request was too long")
    if answer.finish_reason == "length" or (text is None and "<prompt>" in answer.text):
        return Refusal("cut off", "it was cut off; write a shorter one")
    if text is None:
        return Refusal("no prompt in the reply", "it was not inside <prompt> tags")
    # The space around a prompt is the author's: other text may be joined to it.
    old = layout.without(draft.target.text)
    text = old[: len(old) - len(old.lstrip())] + text + old[len(old.rstrip()) :]
    text = layout.carry(draft.parent.texts[draft.target.id], text)
    return guards.refusal(draft.target, text, draft.inputs) or text


def tagged(reply: str, tag: str) -> str | None:
    """The text in a pair of tags. A prompt may hold such tags, and a reply may talk of them."""
    reply = reply.rpartition("</think>")[2] if reply.lstrip().startswith("<think>") else reply
    opened: list[int] = []
    pairs: list[tuple[int, int]] = []  # The outermost.
    for match in re.finditer(f"<(/?){tag}>", reply):
        if not match[1]:
            opened.append(match.end())
        elif opened:
            start = opened.pop()
            pairs = [*(pair for pair in pairs if pair[0] < start), (start, match.start())]
        elif pairs:
            break
    texts = [reply[start:end].replace("\r\n", "\n").strip() for start, end in pairs]
    leads = [f"\n{reply[:start]}".endswith(f"\n<{tag}>") for start, _ in pairs]
    on_new_lines = list(compress(texts, leads))
    return on_new_lines[-1] if on_new_lines else max(texts, key=len, default=None)


def render(template: str, **variables: Any) -> list[Message]:
    """A meta-prompt as messages. `template` is a file in `templates/`, or Jinja source.

    Only the template's own `--- role ---` lines start a message, never those in a variable.
    """
    environment = _environment()
    load = environment.get_template if template.endswith(".j2") else environment.from_string
    text = load(template).render(variables).strip()
    messages = chat.to_messages(text if text.startswith("--- ") else f"--- user ---\n{text}")
    return [{**message, "content": message["content"].strip()} for message in messages]


def describe(target: Target, text: str, others: Sequence[str]) -> dict[str, Any]:
    """The variables that every rewriting template is given. Demonstrations are not rewritten."""
    return {
        "text": layout.without(text).strip(),
        "target": target,
        "placeholders": list(dict.fromkeys(placeholders(layout.without(target.text)))),
        "limit": guards.room(target, text),
        "others": others,
    }


@cache
def _environment() -> "jinja2.Environment":
    import jinja2

    def escape(value: object) -> str:
        return chat.to_text([{"role": "user", "content": str(value)}]).partition("\n")[2]

    return jinja2.Environment(
        loader=jinja2.PackageLoader("pytest_promptopt.search"),
        undefined=jinja2.StrictUndefined,
        finalize=escape,
        trim_blocks=True,
        lstrip_blocks=True,
    )
