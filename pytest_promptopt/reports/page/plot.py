"""Where to draw quality against rollouts. Positions are percentages, so text never scales."""

import math
from typing import NamedTuple

from pytest_promptopt.search.interface import Finding, Node


class Plot(NamedTuple):
    ticks: list[tuple[float, int]]  # A position along the axis, and its count of rollouts.
    best: str  # An SVG path: the best quality so far, in steps.
    area: str  # The same, closed along the axis.
    dots: list[tuple[float, float, Node]]


def layout(finding: Finding) -> Plot:
    spent = [rollouts for rollouts, _ in finding.curve] + [node.rollouts for node in finding.tree]
    last = max([1, *spent])
    unit = 10 ** math.floor(math.log10(max(1, last / 5)))
    step = next(unit * size for size in (1, 2, 5, 10) if last <= 5 * unit * size)

    def x(rollouts: int) -> float:
        return round(100 * rollouts / last, 2)

    def y(quality: float) -> float:
        return round(100 * (1 - quality), 2)

    best = area = ""
    if finding.curve:
        (start, quality), *rest = finding.curve
        best = f"M{x(start)} {y(quality)}" + "".join(f"H{x(n)}V{y(q)}" for n, q in rest) + "H100"
        area = f"{best}V100H{x(start)}Z"
    # The larger dots are drawn last, on top.
    nodes = sorted(finding.tree, key=lambda node: (node.number == finding.winner, node.kept))
    return Plot(
        [(x(rollouts), rollouts) for rollouts in range(0, last + 1, step)],
        best,
        area,
        [(x(node.rollouts), y(node.quality), node) for node in nodes if node.quality is not None],
    )
