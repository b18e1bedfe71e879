"""A file that is the prompt, after any front matter."""

import re
from collections.abc import Iterator

from pytest_promptopt.prompts.sources.syntax import Keys

# A setting must come first, since a prompt may also open with a Markdown rule.
_FRONT_MATTER = re.compile(
    r"""(---|\+\+\+)[ \t]*\n
    (?:[ \t]*(?:\#.*)?\n)*+
    (?:[ \t]*(?:["']?[\w.$-]+["']?[ \t]*(?::\s|=)|\[[\w.]+\]\n)(?s:.*?))??
    ^(?:\1|\.\.\.)[ \t]*(?:\n|\Z)""",
    re.VERBOSE | re.MULTILINE,
)


class TextFile:
    def load(self, document: str, keys: Keys) -> str:
        return document[len(_front_matter(document)) :]

    def drafts(self, document: str, keys: Keys, text: str) -> Iterator[str]:
        yield _front_matter(document) + text


def _front_matter(document: str) -> str:
    match = _FRONT_MATTER.match(document)
    return match[0] if match else ""
