"""A simulated world in which demonstrations matter as well as rules.

To the base world it adds:

- A form of reply that is hard to describe. Each demonstration halves the harm of not knowing it.
- A demonstration takes away most of the harm of a missing rule, for its own topics.
- One ticket in six misleads as a demonstration, as a bad habit does. So does any wrong answer.
- Each demonstration costs a little attention, as each rule does.

The reflection model also summarizes data, builds on a history of prompts, and gives advice.
Both models read any layout of request, and reply in DSPy's fields when asked to.
"""

import json
import math
import random
import re
from dataclasses import dataclass

from benchmarks.simulator.server import Server, request_text
from benchmarks.simulator.world import POPULATION, SEED_PROMPT, Prompt, World, unit

_FORM, _TAUGHT, _MISLEADING, _ATTENTION = 3.0, 0.7, 1 / 6, 0.05


@dataclass(frozen=True)
class ExamplesWorld(World):
    def demonstrations(self, text):
        """Each ticket that an answer follows, and whether that answer is right."""
        pairs = re.findall(r"Ticket #(\d+)(?:(?!Ticket #).)*?(queue-\w+)", text, re.DOTALL)
        return sorted({(int(n), answer == self.expected(int(n))) for n, answer in pairs})

    def answer(self, request, sample=None):
        before, _, last = request.rpartition("Ticket #")
        number = int(re.match(r"\d+", last)[0])
        prompt, shown = Prompt.read(request), self.demonstrations(before)
        state = sorted(prompt.rules), sorted(prompt.habits), prompt.wording, shown
        right = (number, True) in shown or (
            unit(self.seed, state, number, sample) < self._chance(prompt, number, shown)
        )
        return self.expected(number) if right else "queue-unknown"

    def quality(self, text):
        prompt, shown = Prompt.read(text), self.demonstrations(text)
        return sum(self._chance(prompt, n, shown) for n in POPULATION) / len(POPULATION)

    def _chance(self, prompt, number, shown=()):
        plain = min(max(super()._chance(prompt, number), 1e-12), 1 - 1e-12)
        taught = {topic for n, right in shown if right for topic in self._traits(n)[0]}
        helped = len(taught.intersection(self._traits(number)[0]) - prompt.rules)
        bad = [n for n, right in shown if not right or unit(self.seed, "odd", n) < _MISLEADING]
        hurt = sum(unit(self.seed, "misled", n, number) < 0.2 for n in bad)
        logit = math.log(plain / (1 - plain)) + 4.5 * _TAUGHT * helped - 3.0 * hurt
        logit -= _FORM * 0.5 ** len(shown) + _ATTENTION * len(shown)
        return 1 / (1 + math.exp(-logit))

    def observe(self, request, sample):
        """Summarize data: the topics noticed earlier, and some of those in the labelled tickets."""
        rng = random.Random(unit(self.seed, request, sample))
        topics = set(map(int, re.findall(r"Many concern topic-(\d+)", request)))
        failures = self.failures_shown(request)
        for number in rng.sample(failures, min(self.attention, len(failures))):
            if rng.random() < self.learn:
                topics.add(rng.choice(self._traits(number)[0]))
        return " ".join(
            ["These are tickets.", *(f"Many concern topic-{n}." for n in sorted(topics))]
        )

    def rewrite(self, request, sample=None):
        """Of several prompts, build on a late one, and borrow some rules from another."""
        rng = random.Random(unit(self.seed, "history", request, sample))
        history = [Prompt.read(part) for part in request.split(SEED_PROMPT)[1:]]
        history = history or [Prompt.read(request)]
        base, other = rng.choices(history, [2**n for n in range(len(history))], k=2)
        hints = {*other.rules, *map(int, re.findall(r"Many concern topic-(\d+)", request))}
        borrowed = {topic for topic in sorted(hints) if rng.random() < self.learn}
        parent = Prompt(base.rules | borrowed, base.habits, base.wording, base.shortcut)
        evidence = re.findall(r"Ticket #\d+|queue-\d+", request)
        return super().rewrite(" ".join([parent.write(), *evidence]), (request, sample))

    def advise(self, request, sample):
        """What a rewrite would have added, to be appended to the prompt."""
        lines = self.rewrite(request, sample).split("\n")[1:-1]
        return " ".join(line for line in lines if line not in request) or "Read with care."

    def reflect(self, request, sample):
        if request.rfind("<prompt>") > request.rfind("<reason>"):
            return f"<prompt>\n{self.rewrite(request, sample)}\n</prompt>"
        return f"<reason>{self.observe(request, sample)}</reason>"

    def field(self, name, request, sample):
        """One of the output fields that DSPy asks of the reflection model."""
        if name == "proposed_instruction":
            return self.rewrite(request, sample)
        if name == "module_advice":
            [module] = json.loads(re.findall(r"module_names ## \]\]\n(\[.*?\])", request, re.S)[-1])
            return json.dumps({module: self.advise(request, sample)})
        return self.observe(request, sample) if name in ("observations", "summary") else "Noted."


class ExamplesServer(Server):
    def complete(self, body):
        status, payload = super().complete(body)
        if status == 200:
            message, request = payload["choices"][0]["message"], request_text(body["messages"])
            kind, _, sample = payload["id"].partition("-")
            wanted = re.search(r"Your output fields are:(.*?)All interactions", request, re.DOTALL)
            if wanted:
                fields = {
                    name: message["content"]
                    if kind == "task"
                    else self.world.field(name, request, int(sample))
                    for name in re.findall(r"^\d+\. `(\w+)`", wanted[1], re.MULTILINE)
                }
                parts = [f"[[ ## {name} ## ]]\n{text}" for name, text in fields.items()]
                message["content"] = "\n\n".join([*parts, "[[ ## completed ## ]]"])
            elif kind == "reflection":
                message["content"] = self.world.reflect(request, int(sample))
        return status, payload
