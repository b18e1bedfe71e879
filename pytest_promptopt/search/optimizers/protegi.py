"""ProTeGi (Pryzant et al., 2023): critiques as gradients, edits, paraphrases and a beam."""

from itertools import cycle, islice
from typing import Annotated, Literal

from msgspec import Meta

from pytest_promptopt.search.candidates import FIXED_NONE, Candidate
from pytest_promptopt.search.core import Optimizer, Search
from pytest_promptopt.search.optimizers.selectors import SELECTORS
from pytest_promptopt.search.rewriting import tagged


class Protegi(Optimizer, frozen=True):
    beam: Annotated[int, Meta(ge=1)] = 2
    errors: Annotated[int, Meta(ge=1)] = 4  # Shown for each critique.
    paraphrases: Annotated[int, Meta(ge=0)] = 1  # In each round.
    selector: Literal["ucb", "ucb-e", "successive-rejects", "successive-halving"] = "ucb"

    def run(self, search: Search) -> None:
        beam = [search.start]
        rounds = max(2, min(search.left // 100, round(search.left**0.5 / 3)))
        for left in range(rounds, 0, -1):
            allowance = search.left // left
            children = self._expand(search, beam, turn=left)
            arms = beam + _prefilter(search, children)
            if len(arms) > len(beam):
                select = SELECTORS[self.selector]
                beam = select(search, arms, min(self.beam, len(arms) - 1), allowance * 2 // 3)
                beam = [member for member in beam if not member.dropped] or search.ranked()[:1]

    def _expand(self, search: Search, beam: list[Candidate], turn: int) -> list[Candidate]:
        parents = list(islice(cycle(beam), self.beam + 1))
        briefs = [
            (parent, search.targets[(turn + n) % len(search.targets)], errors)
            for n, (parent, errors) in enumerate(
                zip(parents, search.failures(parents, self.errors), strict=True)
            )
            if errors
        ]
        critiques = [search.ask("critique.j2", **search.describe(*brief)) for brief in briefs]
        drafts = []
        for brief, reply in zip(briefs, critiques, strict=True):
            critique = tagged(reply.result().text, "reason") or reply.result().text
            drafts.append(search.rewrite(*brief, origin="edit", critique=critique))
        edits = search.collect(drafts)
        drafts = [
            search.rewrite(edit, target, template="paraphrase.j2", origin="paraphrase")
            for edit in edits[: self.paraphrases]
            for target in search.targets
            if edit.texts[target.id] != edit.parents[0].texts[target.id]
        ]
        paraphrases = search.collect(drafts)
        for paraphrase in paraphrases:
            paraphrase.shown = paraphrase.parents[0].shown
        return edits + paraphrases


def _prefilter(search: Search, children: list[Candidate]) -> list[Candidate]:
    """Try each child on the errors that prompted it, and keep those that mend some."""
    search.run({child: child.shown for child in children})
    for child in children:
        edit = child if child.origin == "edit" else child.parents[0]
        if not child.dropped and child.gain_over(edit.parents[0]) <= 0:
            child.dropped = FIXED_NONE
    return [child for child in children if not child.dropped]
