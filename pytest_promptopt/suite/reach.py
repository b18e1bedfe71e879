"""Stopping a search early if nothing reads its prompt."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from pytest_promptopt.errors import PromptoptError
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
        self._unmoved = {prompt: set[str]() for prompt in prompts}  # Until it is seen to matter.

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
        if not outcome.calls and outcome.status != "failed":
            return
        texts = job.texts | {prompt.id: _altered(prompt, job.texts.get(prompt.id))}
        [probe] = self._runner.run([replace(job, texts=texts, stored_only=True)])
        if _effects(probe) != _effects(outcome):
            del self._unmoved[prompt]
        else:
            self._unmoved[prompt].add(job.test)

    def _stop_if_unread(self) -> None:
        for prompt, tests in self._unmoved.items():
            beside = {other for test in tests for other in self._tests[test].prompts}
            enough = FEW if beside <= self._unmoved.keys() else MANY
            if len(tests) >= min(enough, self._uses[prompt]):
                raise PromptoptError(
                    f"The prompt {prompt.name} never reaches a model request: changing it changed "
                    f"nothing in {len(tests)} tests, so the search has stopped. Pass it to `llm`, "
                    "or to the openai or anthropic SDK. If the app loads or formats it at import, "
                    "name the constant that it really sends with attr=."
                )


def _altered(prompt: LivePrompt, text: str | None) -> str:
    text = prompt.source.text if text is None else text
    if prompt.declaration.options:
        return next(option for option in prompt.declaration.options if option != text)
    if not prompt.source.chat:
        return f"Probe. {text}"
    messages = chat.to_messages(text)
    return chat.to_text([{**m, "content": f"Probe. {m['content']}"} for m in messages])


def _effects(outcome: Outcome) -> object:
    return sorted(call.key for call in outcome.calls) or (outcome.status, outcome.message)
