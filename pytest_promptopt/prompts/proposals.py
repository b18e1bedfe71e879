"""Texts that a search proposed, kept in `.promptopt/` until they are applied."""

import hashlib
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from pytest_promptopt import files
from pytest_promptopt.errors import PromptoptError


class Proposal(Struct, frozen=True):
    prompt: str  # The prompt's id.
    old: str  # The text that it improves on.
    new: str
    verdict: Literal["better", "unproven", "unchecked", "kept"]
    # The tests that it may break: cases that the search saw it fail, or did not run it on.
    traded: tuple[str, ...] = ()
    holdout: tuple[str, ...] = ()


def load(root: Path) -> list[Proposal]:
    proposals = []
    for path in sorted((root / files.STATE / "proposals").glob("*.json")):
        try:
            proposals.append(msgspec.json.decode(path.read_bytes(), type=Proposal))
        except ValueError as error:
            raise PromptoptError(
                f"The proposal {path} is damaged ({error}). Delete it and search again: "
                "the replies are cached."
            ) from None
    return proposals


def save(root: Path, proposal: Proposal) -> None:
    files.state_folder(root)
    files.write(_path(root, proposal.prompt), msgspec.json.format(msgspec.json.encode(proposal)))


def discard(root: Path, prompt_id: str) -> None:
    _path(root, prompt_id).unlink(missing_ok=True)


def _path(root: Path, prompt_id: str) -> Path:
    unique = hashlib.sha256(prompt_id.encode()).hexdigest()[:8]
    return root / files.STATE / "proposals" / f"{prompt_id.rpartition('::')[2]}-{unique}.json"
