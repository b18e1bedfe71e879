"""Text from users and models, made harmless for a terminal or a CI log, and cut to size."""

import difflib
import re

# Control characters but tab and newline, line separators, direction overrides, lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# GitHub obeys `::name` at a line's start and `##[` anywhere; Azure `##vso[`; TeamCity its own.
_COMMAND = re.compile(r"^[^\S\n]*(?=::)|##(?:vso|teamcity)?(?=\[)", re.MULTILINE)


def printable(text: str) -> str:
    """Spell out each character that would act rather than show, as Python would."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def plain(text: str) -> str:
    """No terminal escapes, and no line that CI would take as a command."""
    return _COMMAND.sub(r"\g<0>\\", printable(text))


def clip(text: str, limit: int) -> str:
    """Keep the start and the end, which is where a reasoned reply has its answer."""
    if len(text) <= limit:
        return text
    head, tail = limit * 2 // 3, limit // 3
    return f"{text[:head]} [{len(text) - head - tail:,} characters left out] {text[-tail:]}"


def diff(old: str | None, new: str | None) -> str:
    """A unified diff by lines, without file names. None is a text that does not exist."""
    texts = [text for text in (old, new) if text is not None]
    # A last newline is shown, as an empty line, only where the two texts differ in it.
    ending = "\n" if all(text.endswith("\n") for text in texts) else ""
    before, after = ([] if t is None else t.removesuffix(ending).split("\n") for t in (old, new))
    lines = list(difflib.unified_diff(before, after, lineterm=""))[2:]
    if sum(line.startswith("@@") for line in lines) == 1:
        del lines[0]
    return plain("\n".join(lines))
