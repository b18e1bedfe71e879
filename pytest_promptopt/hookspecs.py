"""The hooks that a conftest file or a plugin may implement."""

from collections.abc import Mapping
from typing import Any

import pytest


@pytest.hookspec(firstresult=True)
def pytest_promptopt_complete(
    model: str, messages: list[dict[str, Any]], params: dict[str, Any]
) -> str | None:
    """Answer a request with a `str` or a `Reply`, or return None to pass it on.

    litellm is the last implementation. Replies are cached, recorded and counted like any other.
    It is called in the main pytest process, possibly from several threads at once. `params`
    holds `api_base` if one is configured. An exception is an error, never a test's score.
    """


@pytest.hookspec
def pytest_promptopt_optimizers() -> Mapping[str, Any] | None:
    """Return optimizers by the name that `--promptopt=NAME` gives them."""
