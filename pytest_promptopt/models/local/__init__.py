"""`local/...` models, which run in this process on llama.cpp."""

from functools import cache
from threading import Lock
from typing import TYPE_CHECKING, Any

from pytest_promptopt.errors import CallError
from pytest_promptopt.models.call import Answer, Message

if TYPE_CHECKING:
    from pytest_promptopt.models.local.engine import Engine

PREFIX = "local/"
_one_at_a_time = Lock()  # A context is not thread-safe, and one call already uses every core.


def complete(model: str, messages: list[Message], params: dict[str, Any]) -> Answer:
    """Answer with `local/<Hugging Face repository or GGUF path>`, fetching it on first use."""
    with _one_at_a_time:
        try:
            return _load(model.removeprefix(PREFIX)).complete(messages, params)
        except ModuleNotFoundError as error:
            raise CallError(
                f"{model} needs the 'local' extra ({error.name} is missing). In your clone of "
                "pytest-promptopt, run: pip install '.[local]'. Or, with its git URL: "
                "pip install 'pytest-promptopt[local] @ git+URL'."
            ) from None


@cache
def _load(name: str) -> "Engine":
    from pytest_promptopt.models.local.engine import Engine
    from pytest_promptopt.models.local.weights import find

    return Engine(find(name))
