"""What the rewriting model is shown of a rollout: short, and without the prompt repeated."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from pytest_promptopt.models.call import Call, message_text
from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.prompts.placeholders import literals
from pytest_promptopt.search.demonstrations import layout

_INPUT, _REPLY, _NOTE = 1200, 400, 500  # Characters.
_CALLS, _NOTES = 3, 5
_TELLING = 8  # Bytes. A shorter piece of a prompt could be in an input by chance.
_LABELS, _LABEL_LENGTH = 30, 40
_QUOTED = re.compile(r"""(['"])(.*?)\1""")


@dataclass(frozen=True)
class Example:
    """One test, as it bears on one prompt."""

    exchanges: list[tuple[str, str]]  # The input and the reply of each call that used the prompt.
    final: str  # The last reply of a pipeline, if another prompt gave it.
    expected: str
    notes: list[str]  # The assertion message and the feedback.


def examples(outcomes: Iterable[Outcome], texts: Mapping[str, str], prompt: str) -> list[Example]:
    found = []
    said: set[str] = set()
    for outcome in outcomes:
        calls = task_calls(outcome)
        own = calls_of(outcome, texts, prompt) or calls
        shown = own if len(own) <= _CALLS else [own[0], *own[1 - _CALLS :]]
        example = Example(
            [(clip(input_of(call, texts[prompt]), _INPUT), _reply(call)) for call in shown],
            _reply(calls[-1]) if calls and calls[-1] is not own[-1] else "",
            clip(outcome.expected or "", _REPLY),
            [clip(note, _NOTE) for note in _notes(outcome, said)[:_NOTES]],
        )
        found.append(example)
    return found


def _notes(outcome: Outcome, said: set[str]) -> list[str]:
    """The message and the feedback, less what only repeats the reply and the expected value."""
    message = outcome.message
    if outcome.expected:
        known = "\n".join([*outcome.replies, outcome.expected]).casefold()
        own, _, comparison = f"\n{message}".partition("\nassert ")
        if (left := _QUOTED.match(comparison)) and left[2].split("...")[0].casefold() in known:
            message = own.strip()
        wording = _QUOTED.sub(lambda m: "" if m[2].casefold() in known else m[0], message)
        message = "" if wording in said else message
        said.add(wording)
    notes = [message, *outcome.feedback]
    if outcome.passed and outcome.score is not None:
        notes.insert(0, f"It passed, but scored only {outcome.score:.2f} of 1.")
    return list(dict.fromkeys(filter(None, notes)))


def task_calls(outcome: Outcome) -> list[Call]:
    return [call for call in outcome.calls if call.request.purpose == "task" and call.answer]


def calls_of(outcome: Outcome, texts: Mapping[str, str], prompt: str) -> list[Call]:
    """The calls that hold most of the prompt's literal text, or more of it than of any other."""
    found = []
    for call in task_calls(outcome):
        sent = "\n".join(map(message_text, call.request.messages))
        shares = {name: _share(text, sent) for name, text in texts.items()}
        if shares[prompt] > 0.9 or shares[prompt] == max(shares.values()) > 0:
            found.append(call)
    return found


def input_of(call: Call, text: str) -> str:
    """A request without the prompt's own words."""
    contents = [message["content"] for message in layout.request_without(call.request.messages)]
    for piece in _literals(text):
        telling = len(piece.encode(errors="replace")) >= _TELLING
        for at, content in enumerate(contents):
            if piece in content and (telling or piece in map(str.strip, content.split("\n"))):
                contents[at] = content.replace(piece, "", 1)
                break
    lines = "\n".join(contents).split("\n")
    return "\n".join(line.rstrip() for line in lines if line.strip()).strip()


def is_demonstrated(outcome: Outcome, texts: Mapping[str, str]) -> bool:
    """Whether a prompt shows this test's very input, as one that an earlier search wrote may."""
    for prompt, text in texts.items():
        if layout.without(text) != text:
            for call in calls_of(outcome, texts, prompt):
                if layout.shows(
                    text, input_of(call, "\n".join(map(layout.without, texts.values())))
                ):
                    return True
    return False


def labels(outcomes: Iterable[tuple[str, Outcome]]) -> list[str]:
    """The answers that the tests expect, if they seem to come from a short list."""
    expected = {test: outcome.expected for test, outcome in outcomes if outcome.expected}
    counts = Counter(expected.values())
    closed = 2 <= len(counts) <= min(_LABELS, len(expected) * 2 / 3)
    return sorted(counts) if closed and max(map(len, counts)) <= _LABEL_LENGTH else []


def clip(text: str, limit: int) -> str:
    text = text.strip()
    if len(text) <= limit:
        return text
    return f"{text[: limit * 3 // 4]} [...] {text[-(limit // 4) :]}"


def _reply(call: Call) -> str:
    assert call.answer
    tools = [msgspec.json.encode(c.get("function", c)).decode() for c in call.answer.tool_calls]
    text = clip("\n".join([call.answer.text, *tools]), _REPLY) or "(empty)"
    return f"{text} (cut off)" if call.answer.finish_reason == "length" else text


def _share(text: str, sent: str) -> float:
    pieces = _literals(text)
    return sum(len(piece) for piece in pieces if piece in sent) / (sum(map(len, pieces)) or 1)


@lru_cache(maxsize=64)
def _literals(text: str) -> list[str]:
    pieces = literals(layout.without(text))
    return [piece for piece in pieces if not (piece[:4] == "--- " and piece[-4:] == " ---")]
