"""Worked examples: the forms in which users give them, the built-in ones, and the nearest ones."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from pytest_promptopt.models.call import Message
from pytest_promptopt.prompts import chat
from pytest_promptopt.strategies.asking import need, refuse

SHOWN = 8
_ROLES = ("user", "assistant")
Demos = str | Iterable[Sequence[str] | Mapping[str, str]]


class Demo(NamedTuple):
    question: str
    working: str


class Lesson(NamedTuple):
    instruction: str
    demos: list[Demo]

    def messages(self, question: str) -> list[Message]:
        """Examples go in as earlier turns, which small models follow best."""
        if not isinstance(question, str):
            refuse(f"The question must be text, not {question!r:.80}. Earlier turns go in `demos`.")
        demos = self.demos
        if len(demos) > SHOWN:
            closeness = similarity(question, [demo.question for demo in demos])
            demos = [demos[n] for n in closeness.argsort(kind="stable")[-SHOWN:]]
        turns = [("system", self.instruction)]
        for demo in demos:
            turns += [("user", demo.question), ("assistant", demo.working)]
        return [{"role": role, "content": text} for role, text in [*turns, ("user", question)]]


@cache
def _examples() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("examples.toml").read_text("utf-8"))


def lesson(style: str, demos: Demos | None) -> Lesson:
    """The style's instruction, and any that `demos` adds. With no examples, the built-in ones."""
    own = _examples()[style]
    if isinstance(demos, str):
        text = demos
        try:
            demos = chat.to_messages(text)
        except ValueError:
            demos = [{"role": "system", "content": text}]
    instructions, texts = [own["instruction"]], list[str]()
    for item in demos if isinstance(demos, Iterable) else filter(None, [demos]):
        match item:
            case {"role": "system" | "developer", "content": str(content)}:
                instructions.append(content)
            case {"role": role, "content": str(content)} if role == _ROLES[len(texts) % 2]:
                texts.append(content)
            case [question, working] | {"question": question, "answer": working}:
                texts += [str(question), str(working)]
            case _:
                refuse(
                    "`demos` takes (question, worked answer) pairs, or user and assistant "
                    f"messages in turn, not {item!r:.80}."
                )
    if len(texts) % 2:
        refuse("`demos` ends with a question that has no answer. Add one, or remove the question.")
    given = list(map(Demo, texts[::2], texts[1::2]))
    if demos is None or (len(instructions) > 1 and not given):
        given = list(map(Demo, _examples()["questions"], own["workings"]))
    return Lesson("\n\n".join(filter(None, instructions)), given)


def vectors(texts: list[str]) -> Any:
    """TF-IDF over runs of characters, which needs no model and suits any language."""
    text = need("sklearn.feature_extraction.text")
    return text.TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4)).fit_transform(texts)


def similarity(query: str, texts: list[str]) -> Any:
    rows = vectors([query, *texts])
    return (rows[1:] @ rows[0].T).toarray().ravel()
