"""A search's candidates as a tree that stays narrow, however long a line of descent grows."""

from collections import defaultdict
from typing import NamedTuple

from pytest_promptopt.search.interface import Finding, Node


class Member(NamedTuple):
    node: Node
    edits: list[tuple[str, str | None, str]]  # A prompt's name, its parent's text and its own.
    branches: list[list["Member"]]  # Lines of descent that start from its other children.
    ancestor: bool  # It is the winner, or the winner was made from it.


def _ancestors(finding: Finding) -> set[int]:
    found = {0, finding.winner}
    for node in reversed(finding.tree):
        if node.number in found:
            found.update(node.parents)
    return found


def trunk(finding: Finding) -> list[Member]:
    """The line from the current text to the winner. Elsewhere the largest child is the heir."""
    nodes = {node.number: node for node in finding.tree}
    children: dict[int, list[Node]] = defaultdict(list)
    weight = dict.fromkeys(nodes, 1) | {finding.winner: len(nodes)}
    ancestors = _ancestors(finding)

    def parent(node: Node) -> int:
        return node.parents[0] if node.parents else 0

    for node in reversed(finding.tree[1:]):
        children[parent(node)].insert(0, node)
        weight[parent(node)] += weight[node.number]

    def edits(node: Node) -> list[tuple[str, str | None, str]]:
        found = []
        for target in finding.targets:
            old = nodes[parent(node)].texts.get(target.id, target.text) if node.number else None
            new = node.texts.get(target.id, target.text)
            if old != new:
                found.append((target.name, old, new))
        return found

    def line(node: Node | None) -> list[Member]:
        members = []
        while node:
            heirs = [c for c in children[node.number] if c.number in ancestors]
            heir = max(heirs or children[node.number], key=lambda c: weight[c.number], default=None)
            branches = [line(child) for child in children[node.number] if child is not heir]
            members.append(Member(node, edits(node), branches, node.number in ancestors))
            node = heir
        return members

    return line(nodes.get(0))
