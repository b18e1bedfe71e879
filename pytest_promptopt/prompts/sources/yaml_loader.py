"""YAML in which `007`, `NO`, `12:30` and dates stay text: only JSON's spellings have a type.

Values are built straight from the parser's events, four times faster than by PyYAML's loader.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TYPED = re.compile(r"null|Null|NULL|[tT]rue|TRUE|[fF]alse|FALSE|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_ENDS = (yaml.MappingEndEvent, yaml.SequenceEndEvent, yaml.StreamEndEvent)
_PADDING = (yaml.StreamStartEvent, yaml.DocumentStartEvent, yaml.DocumentEndEvent)


class Tagged:
    """A value with an app's own tag, such as `!include`, which only the app can read."""


class Stream:
    """The documents of a file. Raises ValueError, naming the line, unless they are valid."""

    def __init__(self, text: str, *, tags: bool) -> None:
        self._tags = tags
        self._anchors: dict[str, Any] = {}
        self._lines: dict[int, list[int]] = {}
        try:
            self._next_event = _Parser(text).get_event
            self.documents = self._sequence()
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ValueError(f"line {line}: this is not valid YAML ({error.problem})") from None
        except yaml.YAMLError as error:
            raise ValueError(str(error).partition("\n")[0]) from None

    def lines(self, collection: Any) -> list[int]:
        """Where each item of one of the file's lists or mappings starts."""
        return self._lines[id(collection)]

    def _items(self) -> Iterator[tuple[int, Any]]:
        while (kind := type(event := self._next_event())) not in _ENDS:
            if kind not in _PADDING:
                line = event.start_mark.line + 1
                yield line, self._value(event, line)

    def _value(self, event: Any, line: int) -> Any:
        value: Any
        if type(event) is yaml.ScalarEvent:
            value = event.value
            if not event.style and event.tag != "tag:yaml.org,2002:str":
                if _TYPED.fullmatch(value):
                    value = json.loads(value.lower())
                elif value in ("", "~"):
                    value = None
        elif type(event) is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                raise ValueError(f"line {line}: *{event.anchor} names no anchor; put it in quotes")
            return self._anchors[event.anchor]
        else:
            value = self._mapping() if type(event) is yaml.MappingStartEvent else self._sequence()
        if event.tag and event.tag.startswith("!"):
            if not self._tags:
                raise ValueError(f"line {line}: {event.tag} is read as a tag; put it in quotes")
            value = Tagged()
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _sequence(self) -> list[Any]:
        items = list(self._items())
        values = [value for _, value in items]
        self._lines[id(values)] = [line for line, _ in items]
        return values

    def _mapping(self) -> dict[Any, Any]:
        values: dict[Any, Any] = {}
        lines = self._lines[id(values)] = []
        items = self._items()
        for (line, key), (_, value) in zip(items, items, strict=False):
            if isinstance(key, dict | list):
                raise ValueError(f"line {line}: put a value that starts with a bracket in quotes")
            if key in values:
                raise ValueError(f"line {line}: '{key}' is given twice")
            values[key] = value
            lines.append(line)
        bases = values.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise ValueError(f"line {lines[0]}: only a mapping can be merged with '<<'")
            merged = {key: value for key, value in base.items() if key not in values}
            values |= merged
            lines += lines[:1] * len(merged)
        return values
