"""Accepted prompts that no collected test uses, which must not slip past the gate."""

from contextlib import suppress
from typing import TYPE_CHECKING

import pytest

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.suite.declare import Declaration

if TYPE_CHECKING:
    from pytest_promptopt.suite.leader import Leader

_NARROWING = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf")


def is_narrowed(config: pytest.Config) -> bool:
    """Whether the command leaves out some tests of the files and folders that it names."""
    flags = any(config.getoption(name, None) for name in _NARROWING)
    return flags or any("::" in argument for argument in config.args)


def watch(leader: "Leader") -> None:
    """Have their texts compared with their snapshots, where the run covers their folder."""
    config, inventory = leader.config, leader.inventory
    if is_narrowed(config):
        return
    folders = [(config.invocation_params.dir / argument).resolve() for argument in config.args]
    for declaration in inventory.declared:
        prompt = inventory.prompt_id(declaration)
        covered = any(map(declaration.owner.resolve().is_relative_to, folders))
        if covered and prompt not in inventory.prompts and leader.accepted.text(prompt) is not None:
            _check_glob(leader, declaration, prompt)
            with suppress(PromptoptError):  # Its tests may be skipped for want of the app.
                inventory.open(declaration)


def _check_glob(leader: "Leader", declaration: Declaration, prompt: str) -> None:
    """Its tests may only be skipped today. If they are gone, the glob is out of date."""
    if not declaration.tests:
        return
    collected = {leader.inventory.file_id(item.path) for item in leader.session.items}
    if not leader.accepted.users({prompt}, outside=collected):
        raise PromptoptError(
            f"{prompt} was accepted, but tests={declaration.tests!r} now matches no test, so "
            "nothing would be gated or replayed. Correct the glob, or delete the declaration."
        )
