"""Turn your pytest tests into the objective for your prompts.

PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_promptopt import strategies
    from pytest_promptopt.models.llm import LLM
    from pytest_promptopt.models.reply import Reply
    from pytest_promptopt.prompts.text import Prompt
    from pytest_promptopt.search.optimizers import Candidate, Optimizer, Search
    from pytest_promptopt.suite.cases import cases
    from pytest_promptopt.suite.declare import choice, prompt

__all__ = [
    "LLM",
    "Candidate",
    "Optimizer",
    "Prompt",
    "Reply",
    "Search",
    "cases",
    "choice",
    "prompt",
    "strategies",
]

# Imported on first use: production code needs no pytest, and an unused plugin costs nothing.
_HOMES = {
    "LLM": "models.llm",
    "Candidate": "search.optimizers",
    "Optimizer": "search.optimizers",
    "Search": "search.optimizers",
    "Prompt": "prompts.text",
    "Reply": "models.reply",
    "cases": "suite.cases",
    "choice": "suite.declare",
    "prompt": "suite.declare",
}


def __getattr__(name: str) -> Any:
    if name == "strategies":
        return import_module(f"{__name__}.strategies")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
