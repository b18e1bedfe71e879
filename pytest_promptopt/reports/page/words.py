"""A diff by words, since a prompt's paragraph is often one long line."""

import re
from collections.abc import Iterator

from rapidfuzz.distance import Indel

# Chinese and Japanese have no spaces, so there each character is a word.
_WORD = re.compile(r" ?(?:[^\W\u3040-\u9fff]+|\S)|\s")
_STRAY = 12  # Characters. A shorter match between two larger edits is chance, and hard to read.


def diff(old: str | None, new: str | None, context: int) -> Iterator[tuple[str, str]]:
    """Pieces of text, each with its kind: `same`, `del`, `ins`, or a `gap` of unchanged text."""
    for same, removed, added in _edits(old or "", new or ""):
        if len(same) > 3 * context:
            yield "same", same[:context]
            yield "gap", f"{len(same) - 2 * context:,} unchanged characters"
            same = same[-context:]
        if removed[:1] == added[:1] == " " and removed.strip() and added.strip():
            same, removed, added = f"{same} ", removed[1:], added[1:]
        pieces = ("same", same), ("del", removed), ("ins", added)
        yield from (piece for piece in pieces if piece[1])


def _edits(old: str, new: str) -> list[tuple[str, str, str]]:
    """Each edit as the unchanged text before it, what it removes and what it adds."""
    edits: list[tuple[str, str, str]] = []
    same = ""
    for removed, added, after in _align_words(old, new):
        if removed or added:
            if edits and len(same) <= min(_STRAY, _extent(*edits[-1][1:]), _extent(removed, added)):
                between, (same, was_removed, was_added) = same, edits.pop()
                removed, added = was_removed + between + removed, was_added + between + added
            edits.append((same, removed, added))
            same = ""
        same += after
    return [*edits, (same, "", "")]


def _align_words(old: str, new: str) -> Iterator[tuple[str, str, str]]:
    # Lines first, or a rule added among similar rules would be shown across two of them.
    for removed, added, same in _align(old.splitlines(True), new.splitlines(True)):
        yield from _align(_WORD.findall(removed), _WORD.findall(added))
        yield "", "", same


def _align(old: list[str], new: list[str]) -> Iterator[tuple[str, str, str]]:
    """What is removed, what is added, and the unchanged text that follows."""
    at_old = at_new = 0
    for block in Indel.editops(old, new).as_matching_blocks():
        removed, added = "".join(old[at_old : block.a]), "".join(new[at_new : block.b])
        at_old, at_new = block.a + block.size, block.b + block.size
        yield removed, added, "".join(old[block.a : at_old])


def _extent(removed: str, added: str) -> int:
    return max(len(removed), len(added))
