"""One value in a TOML file. Reading needs only the standard library."""

import json
import re
import tomllib
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from pytest_promptopt.prompts.sources.syntax import Keys, dig


class TomlFile:
    def load(self, document: str, keys: Keys) -> Any:
        return dig(tomllib.loads(document), keys)

    def drafts(self, document: str, keys: Keys, text: str) -> Iterator[str]:
        import tomlkit

        tree = tomlkit.parse(document)
        for spelling in _spellings(text, old=dig(tree, keys).as_string()):
            try:
                dig(tree, keys[:-1])[keys[-1]] = tomlkit.value(spelling)
            except ValueError:
                continue
            yield tree.as_string()

    def insert(self, document: str, keys: Keys, index: int, role: str) -> str:
        import tomlkit

        tree = tomlkit.parse(document)
        messages = dig(tree, keys)
        inline = isinstance(messages, tomlkit.items.Array)
        message = tomlkit.inline_table() if inline else tomlkit.table()
        message.update(role=role, content="")
        messages.insert(index, message)
        return tree.as_string()

    def remove(self, document: str, keys: Keys, index: int) -> str:
        import tomlkit

        tree = tomlkit.parse(document)
        messages = dig(tree, keys)
        removed = messages.pop(index)
        if isinstance(removed, tomlkit.items.Table) and index:
            # tomlkit counts the comments above the next table as this one's.
            closing = takewhile(lambda entry: entry[0] is None, reversed(removed.value.body))
            for _, comment in reversed(list(closing)):
                messages[index - 1].add(comment)
        return tree.as_string()


def _spellings(text: str, old: str) -> Iterator[str]:
    multiline = "\n" in text
    if old.startswith("'"):
        yield f"'''\n{text}'''" if multiline else f"'{text}'"
    if multiline:
        lines = "\n".join(_escaped(line) for line in text.split("\n"))
        yield '"""\n' + re.sub(r'\\"(?!\\"|\Z)', '"', lines) + '"""'
    yield f'"{_escaped(text)}"'


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1].replace("\x7f", "\\u007f")
