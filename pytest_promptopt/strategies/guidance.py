"""Uncertainty-aware Adaptive Guidance (Yin et al., 2024): an example where the model wavers."""

import math
import re
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from pytest_promptopt.errors import BadReply
from pytest_promptopt.models.call import CONTEXT_OVERFLOW
from pytest_promptopt.models.reply import Reply
from pytest_promptopt.strategies import answers
from pytest_promptopt.strategies.asking import Ask, Asker, need, note, refuse
from pytest_promptopt.strategies.demonstrations import (
    SHOWN,
    Demo,
    Demos,
    Lesson,
    lesson,
    similarity,
    vectors,
)

_TEMPERATURE = 0.5
_CLUSTERS = 8
_MAX_TRIES = 10
_STEP_END = re.compile(r"\n+|(?<=\D[.!?])(?= )|(?<=\d\d\.)(?= )|(?<= \d\.)(?= )|。")


class _Draft(NamedTuple):
    text: str
    jumps: list[tuple[int, float]]  # Where each new token starts, and its rise in uncertainty.
    finished: bool

    def spike(self, threshold: float) -> int | None:
        return next((at for at, jump in self.jumps if jump > threshold), None)


def uag(
    llm: Ask,
    question: str,
    *,
    demos: Demos | None = None,
    threshold: float | str | None = None,
    **params: Any,
) -> Reply:
    """Reason with no examples; at a jump in uncertainty, cut back and go on with the best one.

    Without a `threshold`, each call runs `calibrate` first. Returns the final answer alone, with
    `.extra["working"]`, the first `.extra["draft"]` and the `.extra["guide"]` that was used.
    """
    known, ask = lesson("prose", demos), Asker(llm, params)
    try:  # A choice gives its number as text.
        limit = None if threshold is None else float(threshold)
    except (TypeError, ValueError):
        refuse(f"`threshold` must be a number, not {threshold!r:.80}.")
    if limit is None:
        limit = _calibrate(ask, known)
    first = _write(ask, Lesson(known.instruction, []), question)
    draft, guide = _mend(ask, known, question, first, limit) or (first, None)
    if not draft.finished:
        raise BadReply("The reply was cut off.")
    answer = answers.final(draft.text)
    samples = [{"text": draft.text, "answer": answer}]
    note("samples", question=question, answer=answer, samples=samples)
    return ask.total(answer, working=draft.text, draft=first.text, guide=guide)


def calibrate(llm: Ask, demos: Demos | None = None, **params: Any) -> float:
    """The 90th percentile of the largest jump in this model's right answers to the demos."""
    return _calibrate(Asker(llm, params), lesson("prose", demos))


def _calibrate(ask: Asker, known: Lesson) -> float:
    if not known.demos:
        refuse("uag needs demonstrations to calibrate on. Give some `demos`, or a `threshold`.")
    right: list[float] = []
    wrong: list[float] = []
    for demo in known.demos[: 2 * SHOWN]:
        draft = _write(ask, Lesson(known.instruction, []), demo.question)
        passed = answers.same(answers.final(draft.text), answers.final(demo.working))
        (right if passed else wrong).append(max((jump for _, jump in draft.jumps), default=0.0))
    if not right:  # Then each of these drafts needed guiding.
        return math.nextafter(min(wrong), 0)
    return sorted(right)[math.ceil(0.9 * len(right)) - 1]


def _write(ask: Asker, shown: Lesson, question: str, kept: str = "") -> _Draft:
    begun = [{"role": "assistant", "content": kept}] if kept else []
    reply = ask([*shown.messages(question), *begun], score="", temperature=_TEMPERATURE)
    if reply.finish_reason == CONTEXT_OVERFLOW:
        raise BadReply("The question is too long for the model.")
    if "scores" not in reply.extra:
        refuse(
            f"uag needs a model that scores text, and {ask.model or 'this one'} does not. Use a "
            "local/... model, or the api_base of a server whose /completions takes `echo`, such "
            "as vLLM. strategies.solve works with any model."
        )
    scores = reply.extra["scores"]
    starts = accumulate((len(piece) for piece, _ in scores), initial=len(kept))
    jumps = [before - now for before, now in pairwise([0.0, *(score for _, score in scores)])]
    finished = reply.finish_reason != "length"
    return _Draft(kept + reply, list(zip(starts, jumps, strict=False)), finished)


def _mend(
    ask: Asker, known: Lesson, question: str, draft: _Draft, threshold: float
) -> tuple[_Draft, Demo] | None:
    """Take the first guided continuation with no jump. When all jump, drop one more step."""
    spike = draft.spike(threshold)
    if spike is None or not known.demos:
        return None
    ends = [step.end() for step in _STEP_END.finditer(draft.text) if step.end() <= spike]
    attempts = (
        (demo, draft.text[:end])
        for end in [*reversed(ends), 0]
        for demo in _ranked(ask, known, question, draft.text[:end])
    )
    for _, (demo, kept) in zip(range(_MAX_TRIES), attempts, strict=False):
        guided = _write(ask, Lesson(known.instruction, [demo]), question, kept)
        if guided.finished and guided.spike(threshold) is None:
            return guided, demo
    return None


def _ranked(ask: Asker, known: Lesson, question: str, kept: str) -> list[Demo]:
    """Each cluster's nearest demo, by relevance log P(D | Q, r) plus originality -log P(D | Q)."""
    demos = list(dict.fromkeys(known.demos))
    texts = [f"{demo.question}\n{demo.working}" for demo in demos]
    nearest_first = (-similarity(f"{question}\n{kept}", texts)).argsort(kind="stable")
    clusters = range(len(demos))
    if len(demos) > _CLUSTERS:
        means = need("sklearn.cluster").KMeans(_CLUSTERS, n_init=3, random_state=0)
        clusters = means.fit_predict(vectors(texts))
    shortlist: dict[int, int] = {}
    for n in nearest_first:
        shortlist.setdefault(clusters[n], n)
    asked = Lesson(known.instruction, []).messages(question)

    def likelihoods(begun: str) -> dict[int, float]:
        messages = [*asked, {"role": "assistant", "content": begun}]
        return {n: sum(ask.scores(messages, f"\n{texts[n]}") or ()) for n in shortlist.values()}

    if not kept:  # The two terms cancel, and nearness decides.
        return [demos[n] for n in shortlist.values()]
    relevance, unoriginality = likelihoods(kept), likelihoods("")
    return [demos[n] for n in sorted(relevance, key=lambda n: unoriginality[n] - relevance[n])]
