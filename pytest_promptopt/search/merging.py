"""A three-way merge of prose, sentence by sentence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise

from pytest_promptopt.search.demonstrations import layout

# A sentence with the space before it. A template tag is never split, nor is "1. Step".
_SENTENCE = re.compile(
    r"\s*(?:\{\{.*?\}\}|\{%.*?%\}|.)+?(?:(?<=[^\d\s][.!?])(?<!\.\w\.)(?= )|(?<=[。！？])|$)", re.M
)
_ALIKE = 0.6  # Above this, difflib deems two texts a close match.


@dataclass(frozen=True)
class Edit:
    """Sentence `at` of the base is reworded or deleted, or `new` is inserted before it."""

    at: int
    old: str = ""
    new: str = ""


def sentences(text: str) -> list[str]:
    """Pieces that join to the text, less any space at its end."""
    return _SENTENCE.findall(text.rstrip())


def merge(base: str, ours: str, theirs: str) -> str:
    """`ours` with the edits that turned `base` into `theirs`. Ours wins a conflict."""
    if ours == base:
        return theirs
    changes = edits(base, theirs)
    # A text that was written afresh would only say everything a second time.
    if not changes or 2 * sum(len(edit.old) for edit in changes if not edit.new) > len(base):
        return ours
    return layout.carry(ours, apply(layout.without(base), edits(base, ours) + changes))


def edits(base: str, text: str) -> list[Edit]:
    old, new = sentences(layout.without(base)), sentences(layout.without(text))
    matcher = SequenceMatcher(None, [s.strip() for s in old], [s.strip() for s in new], False)
    found = []
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        if kind != "equal":
            found += _align(old, range(start, end), new[new_start:new_end])
    return found


def _align(old: list[str], span: range, new: list[str]) -> list[Edit]:
    """Pair the most alike sentences as a rewording, then do the same on each side of them."""
    pairs = [(_likeness(old[i], s), -i, -j) for i in span for j, s in enumerate(new)]
    likeness, i, j = max(pairs, default=(0, 0, 0))
    # One that is as like some other sentence is a new item in a list, and no rewording.
    others = (_likeness(s, new[-j]) + 0.1 for at, s in enumerate(old) if at != -i)
    if likeness < _ALIKE or likeness < max(others, default=0):
        return [Edit(span.start, new=s) for s in new] + [Edit(i, old[i]) for i in span]
    i, j = -i, -j
    before = _align(old, range(span.start, i), new[:j])
    return [*before, Edit(i, old[i], new[j]), *_align(old, range(i + 1, span.stop), new[j + 1 :])]


def _likeness(one: str, other: str) -> float:
    """The share of character pairs in common, which needs no notion of a word."""
    a, b = _pairs(one), _pairs(other)
    return 2 * len(a & b) / (len(a) + len(b) or 1)


@lru_cache(maxsize=4096)
def _pairs(sentence: str) -> frozenset[tuple[str, str]]:
    return frozenset(pairwise(sentence.strip()))


def apply(base: str, changes: Sequence[Edit]) -> str:
    """Make the edits. Where two touch one sentence, or say the same, the earlier one stands."""
    whole, base = base, layout.without(base)
    old = sentences(base)
    replaced: dict[int, str] = {}
    for edit in changes:
        if edit.old:
            replaced.setdefault(edit.at, edit.new)
    kept = [replaced.get(at, sentence) for at, sentence in enumerate(old)]
    said = {_gist(sentence) for sentence in kept}
    inserted: dict[int, list[str]] = {}
    for edit in changes:
        gist = _gist(edit.new)
        if not edit.old and not (gist and gist in said):
            said.add(gist)
            inserted.setdefault(edit.at, []).append(edit.new)
    text = ""
    for at, sentence in enumerate([*kept, ""]):
        for piece in filter(None, [*inserted.get(at, []), sentence]):
            joined = not text or piece[0].isspace() or text[-1] in "。！？"
            text += piece if joined else f"\n{piece}"
    text = base[: len(base) - len(base.lstrip())] + text.strip() + base[len(base.rstrip()) :]
    return layout.carry(whole, text)


def _gist(sentence: str) -> str:
    return "".join(re.findall(r"\w+", sentence.casefold()))
