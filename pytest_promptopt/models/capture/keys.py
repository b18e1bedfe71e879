"""Stand-in keys, so that an app can build its client where replies are only replayed."""

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

PLACEHOLDER = "sk-promptopt-placeholder"
USUAL = {
    "openai": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "azure": "AZURE_OPENAI_API_KEY",
}
_SNAPSHOTS = "__prompts__"
_QUICK_LOOK = 100  # Folders. A large project that does not use us must not pay for a full walk.
_NOT_TESTS = {_SNAPSHOTS, "__pycache__", "build", "dist", "node_modules", "site-packages", "venv"}


def login(sdk: str, secrets: Sequence[str]) -> str:
    """What a recording says of a call's key: the SDK, or the unusual variable that held it."""
    holders = sorted(name for name, value in os.environ.items() if value in secrets)
    unusual = [name for name in holders if re.search("(?i)key|token|secret", name)]
    return unusual[0] if unusual and USUAL[sdk] not in holders else sdk


def placeholders(
    root: Path, search_paths: Sequence[Path], *, thorough: bool = False
) -> dict[str, str]:
    """The unset variables from which recorded calls took their keys, each with a stand-in.

    `search_paths` are the files and folders to be collected, and any recordings to be replayed.
    """
    names = {
        USUAL.get(found.decode(), found.decode())
        for path in set(_recordings(root, search_paths, thorough))
        if path.is_file()
        for found in set(re.findall(rb'"sdk_login":"(\w+)"', path.read_bytes()))
    }
    return {
        name: PLACEHOLDER
        for name in sorted(names)
        if not os.environ.get(name) and not _in_dotenv(name, root)
    }


def _recordings(root: Path, search_paths: Sequence[Path], thorough: bool) -> Iterator[Path]:
    paths = sorted({root / path for path in search_paths} or {root})
    yield from (path for path in paths if path.suffix == ".jsonl")
    above = {parent for path in paths for parent in path.parents if parent.is_relative_to(root)}
    for holder in [*map(str, above), *islice(_folders(paths), None if thorough else _QUICK_LOOK)]:
        if os.path.isdir(folder := os.path.join(holder, _SNAPSHOTS)):
            yield from Path(folder).glob("*/calls.jsonl")


def _folders(paths: Sequence[Path]) -> Iterator[str]:
    """Those named for tests first, and otherwise the shallow ones."""
    tests, others = deque[str](), deque(map(str, paths))
    while queue := tests or others:
        folder, children, files = next(os.walk(queue.popleft()), ("", [], []))
        if folder and "pyvenv.cfg" not in files:
            yield folder
            for name in sorted(set(children) - _NOT_TESTS):
                if name[0] != ".":
                    (tests if "test" in name else queue).append(os.path.join(folder, name))


def _in_dotenv(name: str, root: Path) -> bool:
    """`load_dotenv` keeps what is already set, so a stand-in would hide the real key."""
    line = re.compile(rb"^\W*(?:export )?%b *= *[\"']?\w" % name.encode(), re.MULTILINE)
    files = (folder / ".env" for folder in (root, *root.parents))
    return any(
        line.search(re.sub(rb"#.*", b"", file.read_bytes())) for file in files if file.is_file()
    )
