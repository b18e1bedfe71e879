"""Chain of thought in prose or as a program, with votes, reranking and bootstrapping."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from pytest_promptopt.errors import BadReply
from pytest_promptopt.models.call import CONTEXT_OVERFLOW
from pytest_promptopt.models.reply import Reply
from pytest_promptopt.strategies import answers, sandbox
from pytest_promptopt.strategies.asking import Ask, Asker, note, refuse
from pytest_promptopt.strategies.demonstrations import Demo, Demos, lesson

PROGRAMS = ("self-describing", "comment-describing", "non-describing")
STYLES = ("direct", "prose", *PROGRAMS)


class Sample(str):
    """One attempt's working, with the `answer` that it gave, or else its `error`."""

    style: str
    answer: str = ""
    error: str = ""

    @classmethod
    def read(cls, reply: Reply, style: str) -> Self:
        sample = cls(reply)
        sample.style = style
        try:
            if reply.finish_reason in ("length", CONTEXT_OVERFLOW):
                raise BadReply("The reply was cut off.")
            sample.answer = sandbox.run(reply) if style in PROGRAMS else answers.final(reply)
            if not sample.answer:
                raise BadReply("The reply held no answer.")
        except BadReply as error:
            sample.error = str(error)
        return sample


def solve(
    llm: Ask,
    question: str,
    *,
    style: str | Sequence[str] = "prose",
    samples: int | str = 1,
    rerank: Callable[[str, Sample], float] | None = None,
    weighted: bool = False,
    demos: Demos | Mapping[str, Demos] | None = None,
    **params: Any,
) -> Reply:
    """Return the final answer alone, with every attempt in `.extra["samples"]`.

    The styles take turns, each at least once, until there are `samples` attempts. The commonest
    answer wins; with `rerank(question, sample)`, that of the best sample, or if `weighted` the one
    with the highest total. Raises `BadReply`, an `AssertionError`, when every attempt failed.
    """
    styles = [name.strip() for name in style.split(",")] if isinstance(style, str) else style
    _check(styles)
    if not str(samples).strip().isdecimal() or int(samples) < 1:
        refuse(f"`samples` must be a whole number, 1 or more, not {samples!r}.")
    if rerank is not None and not callable(rerank):
        refuse(f"`rerank` must be a function of (question, sample), not {rerank!r:.80}.")
    by_style = _by_style(demos)
    requests = {name: lesson(name, by_style.get(name)).messages(question) for name in styles}
    ask, tried = Asker(llm, params), []
    for number in range(max(int(samples), len(styles))):
        name = styles[number % len(styles)]
        # 1 is the paper's temperature, and the only one that reasoning models take.
        sampling = {"temperature": 1.0} if number >= len(styles) else {}
        tried.append(Sample.read(ask(requests[name], **sampling), name))
    good = [sample for sample in tried if not sample.error]
    answer = _pick(question, good, rerank, weighted) if good else ""
    note(
        "samples",
        question=question,
        answer=answer,
        samples=[{"text": str(sample), "answer": sample.answer} for sample in tried],
    )
    if not good:
        reasons = " ".join(dict.fromkeys(sample.error for sample in tried))
        raise BadReply(f"No sample gave an answer. {reasons}")
    return ask.total(answer, samples=tried)


def _check(styles: Sequence[str]) -> None:
    for style in styles if styles and isinstance(styles, Sequence) else [styles]:
        if style not in STYLES:
            refuse(f"Unknown style {style!r}. Choose among: {', '.join(STYLES)}.")


def _by_style(demos: Demos | Mapping[str, Demos] | None) -> Mapping[str, Demos | None]:
    if not isinstance(demos, Mapping):
        return dict.fromkeys(STYLES, list(demos) if isinstance(demos, Iterator) else demos)
    if unknown := [key for key in demos if key not in STYLES]:
        refuse(f"The keys of `demos` must be styles ({', '.join(STYLES)}), not {unknown[0]!r:.80}.")
    return demos


def _pick(
    question: str,
    samples: list[Sample],
    rerank: Callable[[str, Sample], float] | None,
    weighted: bool,
) -> str:
    """Equal scores go to the commoner answer, and then to the earlier."""
    scores = defaultdict(list)
    for sample in samples:
        scores[sample.answer.casefold()].append(rerank(question, sample) if rerank else 1.0)
    combine = sum if weighted else max
    return max(
        (sample.answer for sample in samples),
        key=lambda answer: (combine(scores[answer.casefold()]), len(scores[answer.casefold()])),
    )


def bootstrap(
    llm: Ask,
    cases: Iterable[tuple[str, object]],
    *,
    style: str = "self-describing",
    demos: Demos | None = None,
    passes: int = 3,
    **params: Any,
) -> list[Demo]:
    """Grow demonstrations from (question, expected answer) pairs, and return them all.

    Each unsolved question is shown the most similar solved ones, and its working is kept if it
    gives the expected answer. It stops early once a pass adds nothing.
    """
    _check([style])
    pairs = list(cases.items() if isinstance(cases, Mapping) else cases)
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            refuse(f"`cases` takes (question, expected answer) pairs, not {pair!r:.80}.")
    known, unsolved, ask = lesson(style, demos), dict(pairs), Asker(llm, params)
    for _ in range(passes):
        solved = []
        for question, expected in unsolved.items():
            sample = Sample.read(ask(known.messages(question)), style)
            if not sample.error and answers.same(sample.answer, expected):
                solved.append(Demo(question, str(sample)))
        if not solved:
            break
        known.demos.extend(solved)
        for demo in solved:
            del unsolved[demo.question]
    return known.demos
