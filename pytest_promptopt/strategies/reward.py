"""A small reward model: which workings tend to pass this suite's tests."""

import re
from os import PathLike
from pathlib import Path
from typing import Annotated

import msgspec

from pytest_promptopt.models.call import Message, message_text
from pytest_promptopt.strategies.answers import NUMBER
from pytest_promptopt.strategies.asking import need, refuse


class _Labelled(msgspec.Struct):
    prompt: Annotated[list[Message], msgspec.Meta(min_length=1)]
    completion: tuple[Message]
    label: bool


class RewardModel:
    """A logistic regression, trained at once on the `samples.jsonl` of `promptopt export`.

    Pass it as `rerank`: it gives the probability that a working passes.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        try:
            rows = msgspec.json.Decoder(_Labelled).decode_lines(Path(path).read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            refuse(f"Could not read samples from {path} ({error}). Make it with: promptopt export")
        if len({row.label for row in rows}) < 2:
            refuse(f"{path} needs both passing and failing samples. Export more tests or samples.")
        self._model = need("sklearn.pipeline").make_pipeline(
            need("sklearn.feature_extraction").DictVectorizer(),
            need("sklearn.linear_model").LogisticRegression(max_iter=1000),
        )
        self._model.fit(
            [
                _features(message_text(row.prompt[-1]), message_text(row.completion[0]))
                for row in rows
            ],
            [row.label for row in rows],
        )

    def __call__(self, question: str, sample: str) -> float:
        return float(self._model.predict_proba([_features(question, sample)])[0, 1])


def _features(question: str, working: str) -> dict[str, float]:
    """The working's words, its operators beside the question's words, and its use of numbers."""
    asked, used = (set(re.findall(NUMBER, text)) for text in (question, working))
    operators = re.findall(r" ([-+*/%]+) ", working)
    words = set(re.findall(r"[^\W\d_]+", question.casefold()))
    groups = [
        {f"word {word}" for word in re.findall(r"[^\W\d_]+", working.casefold())},
        {f"{word} with {operator}" for word in words for operator in operators},
        {f"{len(operators)} operators for {len(asked)} numbers"},
    ]
    return {name: len(group) ** -0.5 for group in groups for name in group} | {
        "numbers left out": len(asked - used) / (len(asked) or 1),
        "numbers brought in": len(used - asked) / (len(used) or 1),
    }
