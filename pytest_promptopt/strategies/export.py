"""`promptopt export`: what the tests know, as chat JSON Lines in the layouts that TRL reads."""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from pytest_promptopt import files
from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models.call import Call, Message, message_text
from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.strategies.answers import same

Row = dict[str, Any]


class _Trace(msgspec.Struct):
    test: str
    holdout: bool
    outcome: Outcome


def export(folder: Path, pytest_arguments: Sequence[str] = ()) -> str:
    """Write the four files, and return a line about each."""
    traces = sorted(_replay(pytest_arguments), key=lambda trace: trace.test)
    outcomes = [t.outcome for t in traces if not t.holdout and t.outcome.status != "skipped"]
    samples = [row for outcome in outcomes for row in _labelled(outcome)]
    tables = {
        "traces": [row for outcome in outcomes if outcome.passed for row in _traces(outcome)],
        "tools": [row for outcome in outcomes if outcome.passed for row in _tool_calls(outcome)],
        "samples": samples,
        "preferences": list(_preferences(samples)),
    }
    lines = []
    for name, rows in tables.items():
        unique = dict.fromkeys(msgspec.json.encode(row) + b"\n" for row in rows)
        files.write(folder / f"{name}.jsonl", b"".join(unique))
        lines.append(f"{folder / name}.jsonl: {len(unique)} rows")
    held = sum(trace.holdout for trace in traces)
    return "\n".join([*lines, f"From {len(outcomes)} tests. Left out as holdout: {held}."])


def _replay(arguments: Sequence[str]) -> list[_Trace]:
    """Recordings hold no request's text, so the tests must run again to give it."""
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "traces.jsonl")
        flags = ["-q", "--promptopt-offline", f"--promptopt-traces={path}"]
        command = [sys.executable, "-m", "pytest", *flags, *arguments]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace")
        traces = (
            msgspec.json.Decoder(_Trace).decode_lines(path.read_bytes()) if path.exists() else []
        )
    for trace in traces:
        if trace.outcome.status == "error":
            raise PromptoptError(f"Nothing was exported. {trace.test}: {trace.outcome.message}")
    if not traces or run.returncode not in (0, 1):
        said = (run.stdout + run.stderr).strip()[-2000:]
        raise PromptoptError(
            f"Nothing was exported: it needs a whole run of tests that use a prompt.\n{said}"
        )
    return traces


def _turn(role: str, content: str) -> Message:
    return {"role": role, "content": content}


def _notes(outcome: Outcome, kind: str) -> list[Row]:
    return [note for note in outcome.notes if note["kind"] == kind]


def _whole_replies(outcome: Outcome) -> Iterator[tuple[Call, Message]]:
    """The task model's replies, but for the pieces in which tool use and guidance are written."""
    pieces = tuple(note["instruction"] for note in _notes(outcome, "tools"))
    for call in outcome.calls:
        request, answer = call.request, call.answer
        if not answer or request.purpose != "task" or "score" in request.params:
            continue
        if not message_text(request.messages[0]).startswith(pieces):
            tool_calls = {"tool_calls": answer.tool_calls} if answer.tool_calls else {}
            yield call, _turn("assistant", answer.text) | tool_calls


def _traces(outcome: Outcome) -> Iterator[Row]:
    outvoted = {
        sample["text"]
        for note in _notes(outcome, "samples")
        for sample in note["samples"]
        if not same(sample["answer"], note["answer"])
    }
    for call, reply in _whole_replies(outcome):
        if reply["content"] not in outvoted:
            tools = call.request.params.get("tools")
            yield {"messages": [*call.request.messages, reply]} | (
                {"tools": tools} if tools else {}
            )


def _tool_calls(outcome: Outcome) -> Iterator[Row]:
    for note in _notes(outcome, "tools"):
        turns = {"system": "instruction", "user": "question", "assistant": "working"}
        yield {"messages": [_turn(role, note[key]) for role, key in turns.items()]}


def _labelled(outcome: Outcome) -> Iterator[Row]:
    """Only what the test's result settles: a failure of several steps blames none of them."""
    notes, replies = _notes(outcome, "samples"), list(_whole_replies(outcome))
    if not notes and len(replies) == 1:
        [(call, reply)] = replies
        yield {"prompt": call.request.messages, "completion": [reply], "label": outcome.passed}
    if not outcome.passed and (len(notes) != 1 or len(replies) > len(notes[0]["samples"])):
        return
    for note in notes:
        right = note["answer"] if outcome.passed else outcome.expected
        for sample in note["samples"]:
            failed = not outcome.passed and sample["answer"] in (note["answer"], "")
            if failed or right is not None:
                yield {
                    "prompt": [_turn("user", note["question"])],
                    "completion": [_turn("assistant", sample["text"])],
                    "label": not failed and same(sample["answer"], right),
                }


def _preferences(samples: list[Row]) -> Iterator[Row]:
    by_prompt = defaultdict(list)
    for row in samples:
        by_prompt[msgspec.json.encode(row["prompt"])].append(row)
    for rows in by_prompt.values():
        for good in (row for row in rows if row["label"]):
            for bad in (row for row in rows if not row["label"]):
                yield {
                    "prompt": good["prompt"],
                    "chosen": good["completion"],
                    "rejected": bad["completion"],
                }
