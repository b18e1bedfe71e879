"""One value in a YAML file, replaced where it stands so that the rest keeps every byte."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from pytest_promptopt.prompts.sources import syntax, yaml_loader
from pytest_promptopt.prompts.sources.syntax import Keys, Span

_ANCHOR_AND_TAG = re.compile(r"(?:[&!]\S*\s+)*")
_BLOCK_HEADER = re.compile(r"[|>][-+\d]*(.*)")
_OTHER_LINE_BREAKS = re.compile("[\x85\u2028\u2029\ufeff]")
_NOT_TEXT_IN_OLD_YAML = {"y", "n", "yes", "no", "on", "off"}


class YamlFile:
    def load(self, document: str, keys: Keys) -> Any:
        root, *others = yaml_loader.Stream(document, tags=True).documents or [None]
        if others:
            raise ValueError("it holds several YAML documents, not one")
        return syntax.dig(root, keys)

    def drafts(self, document: str, keys: Keys, text: str) -> Iterator[str]:
        parent, node = _node(document, keys[:-1]), _node(document, keys)
        start, end = _span(document, node)
        start += len(_match(_ANCHOR_AND_TAG, document[start:end])[0])
        if header := _BLOCK_HEADER.match(document, start):
            comment = header[1]
        else:
            comment = "" if parent.flow_style else _match(re.compile(".*"), document[end:])[0]
            end += len(comment)
        column = parent.value[0][0].start_mark.column if parent.id == "mapping" else 0
        depth = column + 2
        if header and (first := re.search(r"\n( +)\S", document[start:end])):
            depth = len(first[1])

        if (header or "\n" in text) and not parent.flow_style and text.strip():
            yield from _blocks(document, (start, end), text, comment, column, depth)
        for spelling in _one_line_spellings(text, node.style):
            yield syntax.splice(document, (start, end), spelling + comment)

    def insert(self, document: str, keys: Keys, index: int, role: str) -> str:
        node = _node(document, keys)
        if node.flow_style:
            return syntax.insert_item(document, _items(document, node), index, role)
        margin = " " * len(syntax.line_before(document, _dash(document, node)))
        item = f'{margin}- role: {role}\n{margin}  content: ""\n'
        position = _item_start(document, node, index)
        if position == len(document) and not document.endswith("\n"):
            item = "\n" + item
        return syntax.splice(document, (position, position), item)

    def remove(self, document: str, keys: Keys, index: int) -> str:
        node = _node(document, keys)
        if node.flow_style:
            return syntax.remove_item(document, _items(document, node), index)
        start = _item_start(document, node, index)
        return syntax.splice(document, (start, _item_start(document, node, index + 1)), "")


def _blocks(
    document: str, span: Span, text: str, comment: str, column: int, depth: int
) -> Iterator[str]:
    if _OTHER_LINE_BREAKS.search(text):
        return
    breaks = len(text) - len(text.rstrip("\n"))
    hint = str(depth - column) if text.lstrip("\n")[0] in " \t" else ""
    lines = [" " * depth + line if line else "" for line in text.removesuffix("\n").split("\n")]
    block = "\n".join([f"|{hint}{['-', '', '+'][min(breaks, 2)]}{comment}", *lines])
    yield syntax.splice(document, span, block)
    if span[1] == len(document):
        yield syntax.splice(document, span, block + "\n")


def _one_line_spellings(text: str, style: str | None) -> Iterator[str]:
    if text.isprintable():
        if not style and text[:1].isalpha() and text.lower() not in _NOT_TEXT_IN_OLD_YAML:
            yield text
        if style == "'":
            yield "'" + text.replace("'", "''") + "'"
    yield yaml.safe_dump(text, default_style='"', allow_unicode=True, width=2**30).rstrip("\n")


def _node(document: str, keys: Keys) -> Any:
    # The pure Python parser, since some builds of the C one count positions in bytes.
    loader = yaml.SafeLoader(document)
    try:
        node: Any = loader.get_single_node()
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    for key in keys:
        if node.id == "sequence":
            node = node.value[key]
        else:
            loader.flatten_mapping(merged := yaml.MappingNode(node.tag, list(node.value)))
            node = {name.value: value for name, value in merged.value}[str(key)]
    return node


def _span(document: str, node: Any) -> Span:
    """Where a node stands, without the blank lines and comments that follow it."""
    start = node.start_mark.index
    while node.id == "mapping" and not node.flow_style:
        node = node.value[-1][1]
    written = document[start : node.end_mark.index]
    if node.id == "scalar" and node.style in ("|", ">") and node.value.endswith("\n\n"):
        return start, start + len(written.removesuffix("\n"))
    return start, start + len(re.sub(r"(?:\n *)+\Z", "", written))


def _items(document: str, node: Any) -> list[Span]:
    return [_span(document, item) for item in node.value]


def _item_start(document: str, node: Any, index: int) -> int:
    """The start of the line after the item before, so that a comment stays with its message."""
    if index == 0:
        return _line_start(document, _dash(document, node))
    end = _span(document, node.value[index - 1])[1]
    return document.find("\n", end) + 1 or len(document)


def _dash(document: str, node: Any) -> int:
    start: int = node.start_mark.index
    return start + len(_match(_ANCHOR_AND_TAG, document[start:])[0])


def _line_start(document: str, position: int) -> int:
    return position - len(syntax.line_before(document, position))


def _match(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    return next(pattern.finditer(text))
