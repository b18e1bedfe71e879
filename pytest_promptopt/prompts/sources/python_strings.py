"""Python string literals in the style of the one that they replace."""

import re
import unicodedata
from collections.abc import Iterator

from pytest_promptopt.prompts.sources.syntax import indentation

_WIDTH = 88


def spellings(text: str, old: str, lead: str) -> Iterator[str]:
    """Literals for the text, given the old one and what precedes it on its line."""
    quote = _quote(old)
    triple = old.lstrip("rRuU").startswith(quote * 3)
    if "\n" in old and not triple:
        margin = " " * len(lead) if lead.strip() else lead
        yield f"\n{margin}".join(_one_line(piece, quote) for piece in _pieces(text, len(margin)))
    if triple or "\n" in text.rstrip("\n"):
        yield from _triple_quoted(text, old)
    yield _one_line(text, quote)


def padded(text: str, old_value: str, old: str) -> Iterator[str]:
    """Literals with the old one's margin and blank ends, for `dedent` and `strip` to remove."""
    if "\n" not in old + text:
        yield _one_line(text, _quote(old))
    lines = old_value.split("\n")
    opening = "\n" if len(lines) > 1 and not lines[0].strip() else ""
    closing = lines[-1] if len(lines) > 1 and not lines[-1].strip() else None
    margin = min((indentation(line) for line in lines if line.strip()), key=len, default="")
    for indent in (margin, ""):
        body = "\n".join(indent + line if line else "" for line in text.split("\n"))
        if closing is not None:
            body = body.removesuffix("\n") + "\n" + closing
        yield from _triple_quoted(opening + body, old, closing or "")
        yield from _triple_quoted(body.rstrip(), old)


def _triple_quoted(text: str, old: str, closing: str = "") -> Iterator[str]:
    quote = _quote(old)
    fence = quote * 3
    if old[0] in "rR" and text.replace("\n", "").isprintable():
        yield f"r{fence}{text}{fence}"
    body = "\n".join(_escaped(line) for line in text.removesuffix(closing).split("\n")) + closing
    body = re.sub(rf"{quote}(?={quote}{quote}|\Z)", rf"\\{quote}", body)
    body = body.replace(" \n", "\\x20\n")  # Editors and hooks trim the ends of lines.
    continued = old.startswith(fence + "\\\n") or ("\n" in text and not old.startswith(fence))
    yield fence + ("\\\n" if continued and not text.startswith("\n") else "") + body + fence


def _one_line(text: str, quote: str) -> str:
    other = "'" if quote == '"' else '"'
    if quote in text and other not in text:
        quote = other
    return quote + _escaped(text).replace(quote, "\\" + quote) + quote


def _pieces(text: str, margin: int) -> list[str]:
    """The text cut after each line, and between words where a line is long."""
    width = max(40, _WIDTH - margin - 4)
    return re.findall(rf".{{0,{width}}}(?:\n+|\Z)|.{{1,{width}}} |.{{{width}}}", text)[:-1] or [""]


def _escaped(text: str) -> str:
    return "".join(
        repr(char)[1:-1] if char == "\\" or not _visible(char) else char for char in text
    )


def _visible(char: str) -> bool:
    return char.isprintable() or unicodedata.category(char) == "Zs"


def _quote(old: str) -> str:
    return "'" if old.lstrip("rRuU").startswith("'") else '"'
