"""What every strategy needs: calls that add up to one reply, and a word with the running test."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NoReturn

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models import intercept
from pytest_promptopt.models.call import Message
from pytest_promptopt.models.messages import plain
from pytest_promptopt.models.reply import Reply

Ask = Callable[..., Reply]


class Asker:
    """Makes a strategy's calls, with the caller's parameters, and keeps their total."""

    def __init__(self, llm: Ask, params: dict[str, Any]) -> None:
        self._llm = llm
        self._params = params
        self._replies: list[Reply] = []
        self.model = str(params.get("model") or getattr(llm, "model", ""))

    def __call__(self, messages: list[Message], **defaults: Any) -> Reply:
        return self._ask(messages, defaults | self._params)

    def scores(self, messages: list[Message], text: str) -> list[float] | None:
        """The log-probability of each token of `text` as what comes next; None if unknown."""
        reply = self._ask(messages, self._params | {"score": text, "max_tokens": 0})
        return [score for _, score in reply.extra["scores"]] if "scores" in reply.extra else None

    def _ask(self, messages: list[Message], params: dict[str, Any]) -> Reply:
        self._replies.append(self._llm(messages, **params))
        return self._replies[-1]

    def total(self, answer: str, **extra: Any) -> Reply:
        costs = [reply.cost for reply in self._replies if reply.cost is not None]
        return Reply(
            answer,
            usage={key: sum(r.usage[key] for r in self._replies) for key in self._replies[0].usage},
            cost=sum(costs) if len(costs) == len(self._replies) else None,
            extra=extra,
        )


def note(kind: str, **facts: Any) -> None:
    """Tell the running test, if any, something that optimizers and `promptopt export` can use."""
    if listener := intercept.current():
        listener.notes.append(plain({"kind": kind, **facts}))


def refuse(message: str) -> NoReturn:
    """Raise an error that is never taken for a wrong answer, even if the app swallows it."""
    if listener := intercept.current():
        listener.fail(message)
    raise PromptoptError(message)


def need(module: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        refuse(
            f"This needs the 'strategies' extra ({module} is missing). In your clone of "
            "pytest-promptopt, run: pip install '.[strategies]'. Or, with its git URL: "
            "pip install 'pytest-promptopt[strategies] @ git+URL'."
        )
