"""Toolformer (Schick et al., 2023): sample tool calls, and keep as examples those that help.

The tests' own `strategies.toolformer` makes the calls, as each job's `mode` directs, and reports
them in the outcome's notes.
"""

from collections import defaultdict
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from pytest_promptopt.outcomes import Job, Outcome
from pytest_promptopt.prompts import chat, placeholders
from pytest_promptopt.search.candidates import value
from pytest_promptopt.search.core import Optimizer, Search
from pytest_promptopt.search.demonstrations import layout
from pytest_promptopt.search.demonstrations.escaping import Escaper
from pytest_promptopt.search.ledger import Finished

Note = dict[str, Any]

_BATCH = 4  # Tests.
_SETS = 3  # Of demonstrations, to race.
_NO_CALLS = (
    "No test made a tool call. This optimizer needs tests that answer through "
    "strategies.toolformer(llm, text, tools=[...], demos=PROMPT)."
)
_NONE_HELPED = "No sampled tool call both passed its test and helped."


class Toolformer(Optimizer, frozen=True):
    demos: Annotated[int, Meta(ge=1, le=8)] = 4
    samples: Annotated[int, Meta(ge=1)] = 3
    threshold: float = 0.5  # The least fall in weighted loss: the paper's, for a calculator.

    def run(self, search: Search) -> None:
        kept = self._sample(search)
        rivals, escaper = [search.start], Escaper(search)
        for start in range(0, len(kept), self.demos):
            tests = list(kept)[start : start + self.demos]
            texts = _with_examples(search, escaper, {test: kept[test] for test in tests})
            if candidate := search.add(texts, origin="tool calls", demonstrations=tests):
                rivals.append(candidate)
        search.run(dict.fromkeys(rivals, search.telling_tests(rivals, search.left // len(rivals))))

    def _sample(self, search: Search) -> dict[str, Note]:
        """By test, a reply whose calls helped. It takes at most half of the tests and budget."""
        kept: dict[str, Note] = {}
        wanted = max(1, min(_SETS * self.demos, len(search.tests) // 2))
        floor, called = search.left // 2, False
        jobs = [Job(t, sample=n, mode="sample") for n in range(self.samples) for t in search.tests]
        while jobs and len(kept) < wanted and search.left > floor:
            size = min(_BATCH, wanted - len(kept))
            batch, jobs = jobs[:size], jobs[size:]
            for job, outcome in zip(batch, search.probe(batch), strict=True):
                for note in (note for note in outcome.notes if note["kind"] == "tools"):
                    called = True
                    if outcome.passed and self._helps(search, job, outcome, note):
                        kept[job.test] = note
            jobs = [job for job in jobs if job.test not in kept]
        if not kept:
            raise Finished(_NONE_HELPED if called else _NO_CALLS)
        return kept

    def _helps(self, search: Search, job: Job, outcome: Outcome, note: Note) -> bool:
        if None not in note["gains"]:
            return bool(min(note["gains"]) >= self.threshold)
        without = search.probe([replace(job, mode=mode) for mode in ("no-call", "no-result")])
        return value(outcome) > max(map(value, without))


def _with_examples(search: Search, escaper: Escaper, notes: dict[str, Note]) -> dict[str, str]:
    """Each goes into the prompt that its test gave as `demos`, or else into the test's first."""
    texts: dict[str, str] = {}
    pairs = defaultdict(list)
    for test, note in notes.items():
        own = [target for target in search.targets if target.id in search.cases[test].prompts]
        question, working = note["question"], note["working"]
        if target := next((target for target in own if target.text == note["demos"]), None):
            as_chat = chat.to_text([{"role": "system", "content": target.text}])
            texts[target.id] = target.text if layout.is_chat(target.text) else as_chat
            pairs[target.id].append((question, working))
        elif target := next(iter(own), None):
            for piece in placeholders.literals(target.text):
                question = question.replace(piece, "", 1)
            asked, reply = (escaper.escape(t, target.id, Job(test)) for t in (question, working))
            if asked and reply:
                texts.setdefault(target.id, target.text)
                pairs[target.id].append((asked, reply))
    return {prompt: layout.write(text, pairs[prompt]) for prompt, text in texts.items()}
