"""A search's environment in which a test needs a sentence, and the rewriting model is scripted."""

import re
from concurrent.futures import Future

from pytest_promptopt.models.call import Answer, Call, Request
from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.search import run
from pytest_promptopt.search.interface import Case, Plan, Target
from pytest_promptopt.search.optimizers import BUILT_IN

START = "Sort the mail."
RULES = [
    "Bills go to accounts.",
    "Send every parcel downstairs.",
    "Complaints need a manager.",
    "Throw adverts away.",
    "Put invitations on the board.",
    "Legal letters are urgent.",
]


def cases(count, prompts=("p",), **fields):
    return [Case(f"case{n}", prompts, **fields) for n in range(count)]


def rule_of(test):
    return RULES[int(re.search(r"\d+", test)[0]) % len(RULES)]


def current(request):
    return re.findall(r"<prompt>\n(.*?)\n</prompt>", request, re.DOTALL)[-1]


def shown(request):
    return re.findall(r"Input: letter (\S+)", request)


def knows_rule(texts, test):
    return rule_of(test) in texts["p"]


def add_a_rule(request):
    """Learn from the first failure shown."""
    if request.rfind("<reason>") > request.rfind("<prompt>"):
        return f"<reason>Nothing covers {shown(request)[0]}.</reason>"
    rules = [rule_of(test) for test in shown(request)[:1]] or ["Thank you."]
    return "\n".join([current(request), *rules])


class Scripted:
    """`judge` gives a bool or an Outcome. `rewrite` gives a prompt, tagged text or an Answer."""

    def __init__(self, judge=knows_rule, rewrite=add_a_rule, targets=None):
        self.judge, self.rewrite = judge, rewrite
        self.targets = targets or [Target("p", "p", START)]
        self.jobs, self.requests = [], []

    def run(self, jobs):
        outcomes = [self.rollout(job) for job in jobs]
        self.jobs += jobs
        return outcomes

    def rollout(self, job):
        texts = {target.id: target.text for target in self.targets} | job.texts
        result = self.judge(texts, job.test)
        if isinstance(result, Outcome):
            return result
        user = {"role": "user", "content": f"letter {job.test}"}
        calls = [
            Call(Request("m", [{"role": "system", "content": text}, user]), "", Answer(f"by {id}"))
            for id, text in texts.items()
        ]
        return Outcome("passed" if result else "failed", message="misfiled", calls=calls)

    def reflect(self, messages, *, sample=0, max_tokens=None):
        self.requests.append(messages[-1]["content"])
        reply = self.rewrite(self.requests[-1])
        if isinstance(reply, str):
            reply = Answer(reply if reply.startswith("<") else f"<prompt>{reply}</prompt>")
        future = Future()
        future.set_result(reply)
        return future

    def search(self, tests, optimizer="gepa", **plan):
        """Return the first finding. The whole result is kept as `result`."""
        self.progress = []
        instance = BUILT_IN.get(optimizer, optimizer)
        self.result = run.search(
            str(optimizer), instance, self.targets, tests, self, Plan(**plan), self.progress.append
        )
        return self.result.findings[0]

    def tried(self):
        """Every text that a rollout was spent on."""
        return {text for job in self.jobs for text in job.texts.values()}
