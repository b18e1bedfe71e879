"""Stand-in keys, so that an app can build its client where replies are only replayed."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

PLACEHOLDER = "sk-promptopt-placeholder"
USUAL = {
    "openai": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "azure": "AZURE_OPENAI_API_KEY",
}
_SNAPSHOTS = "__prompts__"
_NOT_TESTS = {"__pycache__", "build", "dist", "node_modules", "site-packages", "venv"}


def login(sdk: str, secrets: Sequence[str]) -> str:
    """What a recording says of a call's key: the SDK, or the unusual variable that held it."""
    holders = sorted(name for name, value in os.environ.items() if value in secrets)
    unusual = [name for name in holders if re.search("(?i)key|token|secret", name)]
    return unusual[0] if unusual and USUAL[sdk] not in holders else sdk


def placeholders(root: Path, search_paths: Sequence[Path]) -> dict[str, str]:
    """The unset variables from which recorded calls took their keys, each with a stand-in.

    `search_paths` are the files and folders to be collected, and any recordings to be replayed.
    """
    names = {
        USUAL.get(found.decode(), found.decode())
        for path in set(_recordings(root, search_paths))
        if path.is_file()
        for found in set(re.findall(rb'"sdk_login":"(\w+)"', path.read_bytes()))
    }
    return {
        name: PLACEHOLDER
        for name in sorted(names)
        if not os.environ.get(name) and not _in_dotenv(name, root)
    }


def _recordings(root: Path, search_paths: Sequence[Path]) -> Iterator[Path]:
    for path in {root / path for path in search_paths} or {root}:
        if path.suffix == ".jsonl":
            yield path
        folders = [parent for parent in path.parents if parent.is_relative_to(root)]
        for folder, children, files in os.walk(path):
            if _SNAPSHOTS in children:
                folders.append(Path(folder))
            children[:] = [
                name
                for name in children
                if name not in _NOT_TESTS and name[0] != "." and "pyvenv.cfg" not in files
            ]
        for holder in folders:
            yield from (holder / _SNAPSHOTS).glob("*/calls.jsonl")


def _in_dotenv(name: str, root: Path) -> bool:
    """`load_dotenv` keeps what is already set, so a stand-in would hide the real key."""
    line = re.compile(rb"^\W*(?:export )?%b *= *[\"']?\w" % name.encode(), re.MULTILINE)
    files = (folder / ".env" for folder in (root, *root.parents))
    return any(
        line.search(re.sub(rb"#.*", b"", file.read_bytes())) for file in files if file.is_file()
    )
