"""Stopping a search early if nothing reads its prompt."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from pytest_promptopt.errors import CallError
from pytest_promptopt.outcomes import Job, Outcome
from pytest_promptopt.prompts import chat
from pytest_promptopt.rollouts.runner import Runner
from pytest_promptopt.suite.inventory import LivePrompt, Tracked

FEW = 8  # Tests in which a prompt may have no effect,
MANY = 40  # or, where another prompt has one, since a pipeline may seldom take some branch.


class Reach:
    """Replays early rollouts with an altered prompt, for free, to see if anything moves."""

    def __init__(
        self, runner: Runner, prompts: Sequence[LivePrompt], tests: Sequence[Tracked]
    ) -> None:
        self._runner = runner
        self._tests = {test.id: test for test in tests}
        self._uses = Counter(prompt for test in tests for prompt in test.prompts)
        # Until a prompt is seen to matter: the tests in which it did not, and if they passed.
        self._unmoved = {prompt: dict[str, bool]() for prompt in prompts}
        self._failure = ""  # Of a test that made no call at all, which may be the real cause.

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        if not any(map(self._doubted, jobs)):
            return self._runner.run(jobs)
        outcomes = self._runner.run(jobs[:FEW])
        for job, outcome in zip(jobs, outcomes, strict=False):
            for prompt in self._doubted(job):
                self._probe(prompt, job, outcome)
        self._stop_if_unread()
        return outcomes + self.run(jobs[FEW:])

    def _doubted(self, job: Job) -> list[LivePrompt]:
        prompts = [] if job.stored_only else self._tests[job.test].prompts
        return [p for p in prompts if p in self._unmoved and job.test not in self._unmoved[p]]

    def _probe(self, prompt: LivePrompt, job: Job, outcome: Outcome) -> None:
        if outcome.status == "skipped":
            return
        texts = job.texts | {prompt.id: _altered(prompt, job.texts.get(prompt.id))}
        [probe] = self._runner.run([replace(job, texts=texts, stored_only=True)])
        if _effects(probe) != _effects(outcome):
            del self._unmoved[prompt]
        elif outcome.calls or not outcome.passed:
            self._unmoved[prompt][job.test] = outcome.passed
            self._failure = "" if outcome.calls else outcome.message[:300]

    def _stop_if_unread(self) -> None:
        for prompt, tests in self._unmoved.items():
            beside = {other for test in tests for other in self._tests[test].prompts}
            # In a pipeline, a test that fails may have stopped before this prompt's turn.
            alone = beside <= self._unmoved.keys()
            count, enough = (len(tests), FEW) if alone else (sum(tests.values()), MANY)
            if count >= min(enough, self._uses[prompt]):
                raise CallError(
                    f"The prompt {prompt.name} never reaches a model request: changing it changed "
                    f"nothing in {count} of its tests, so the search has stopped. Pass it to "
                    "`llm`, or to the openai or anthropic SDK. If the app loads or formats it at "
                    "import, name the constant that it really sends with attr=."
                    + (f"\nThe last test failed with: {self._failure}" if self._failure else "")
                )


def _altered(prompt: LivePrompt, text: str | None) -> str:
    text = prompt.source.text if text is None else text
    if prompt.options:
        return next(option for option in prompt.options if option != text)
    if not prompt.source.chat:
        return f"Probe. {text}"
    messages = chat.to_messages(text)
    return chat.to_text([{**m, "content": f"Probe. {m['content']}"} for m in messages])


def _effects(outcome: Outcome) -> object:
    return outcome.status, sorted(call.key for call in outcome.calls) or outcome.message
