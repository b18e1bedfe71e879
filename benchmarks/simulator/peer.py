"""The official `gepa` package on a simulated world (needs gepa==0.1.4).

It is treated generously: only distinct (prompt, ticket) pairs count as task calls, as if it had a
perfect cache, and it may finish the step that takes it past its budget.
"""

from typing import NamedTuple

import gepa
from gepa.strategies.proposal_sampling import IndependentSampling

from benchmarks.simulator.harness import ANSWER_SECONDS, REWRITE_SECONDS, Clock
from benchmarks.simulator.world import SEED_PROMPT

CASES = list(range(160))
BATCH = {"reflection_minibatch_size": 8}
GREEDY = BATCH | {"candidate_selection_strategy": "current_best"}
SETTINGS = {
    "default": {},
    "batch-8": BATCH,
    "greedy": GREEDY,
    "greedy-val-40": GREEDY | {"validation": 40},
    "greedy-parallel-4": GREEDY | {"sampling_strategy": IndependentSampling(4)},
}
WIDE = GREEDY | {"sampling_strategy": IndependentSampling(8)}
TIMED_SETTINGS = {
    "default": {},
    "greedy-parallel-4": SETTINGS["greedy-parallel-4"],
    "greedy-parallel-8": WIDE,
    "greedy-parallel-8-val-40": WIDE | {"validation": 40},
}


class Step(NamedTuple):
    """Where gepa stands between two of its iterations."""

    calls: int
    reflections: int
    seconds: float
    best: str


class InProcess:
    """The two models, called directly. Each batch takes the time that 32 calls in flight would."""

    def __init__(self, world):
        self.world, self.clock, self.rewrites = world, Clock(32), 0

    def now(self):
        return self.clock.now

    def answer(self, pairs):
        self.clock.batch(len(pairs), ANSWER_SECONDS)
        return [self.world.answer(f"{text}\n{self.world.ticket(n)}") for text, n in pairs]

    def rewrite(self, requests):
        self.clock.batch(len(requests), REWRITE_SECONDS)
        first, self.rewrites = self.rewrites + 1, self.rewrites + len(requests)
        return [f"```\n{self.world.rewrite(r, n)}\n```" for n, r in enumerate(requests, first)]


class Adapter:
    """Also gepa's reflection model and its logger."""

    propose_new_texts = None

    def __init__(self, models):
        self.models, self.world = models, models.world
        self.answers = {}
        self.reflections = 0

    def evaluate(self, batch, candidate, capture_traces=False):
        return self.batch_evaluate([(candidate, batch)])[0]

    def batch_evaluate(self, items):
        pairs = dict.fromkeys((c["prompt"], n) for c, batch in items for n in batch)
        new = [pair for pair in pairs if pair not in self.answers]
        self.answers.update(zip(new, self.models.answer(new), strict=True))
        results = []
        for candidate, batch in items:
            traces = [(n, self.answers[candidate["prompt"], n]) for n in batch]
            scores = [float(answer == self.world.expected(n)) for n, answer in traces]
            results.append(gepa.EvaluationBatch([answer for _, answer in traces], scores, traces))
        return results

    def make_reflective_dataset(self, candidate, batch, components):
        world = self.world
        rows = [
            {"Input": world.ticket(n), "Output": out, "Feedback": f"Expected {world.expected(n)}"}
            for n, out in batch.trajectories
        ]
        return {"prompt": rows}

    def __call__(self, request):
        return self.batch_complete([[{"content": request}]])[0]

    def batch_complete(self, conversations):
        self.reflections += len(conversations)
        return self.models.rewrite([messages[-1]["content"] for messages in conversations])

    def log(self, message):
        pass


def run(models, done, validation=80, **settings):
    """Every step of one search, until `done(step)`. A shorter search is a prefix of it."""
    adapter = Adapter(models)
    steps = []

    def stop(state):
        scores = state.program_full_scores_val_set
        best = state.program_candidates[scores.index(max(scores))]["prompt"]
        steps.append(Step(len(adapter.answers), adapter.reflections, models.now(), best))
        return done(steps[-1]) or state.i > 5000

    gepa.optimize(
        {"prompt": SEED_PROMPT},
        CASES[:-validation],
        CASES[-validation:],
        adapter=adapter,
        reflection_lm=adapter,
        stop_callbacks=stop,
        logger=adapter,
        seed=models.world.seed,
        **settings,
    )
    return steps
