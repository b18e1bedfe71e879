"""YAML in which `007`, `NO`, `12:30` and dates stay text: only JSON's spellings have a type.

Values are built straight from the parser's events, several times faster than by PyYAML's loader.
"""

import json
import re
from typing import Any

import yaml

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TYPED = re.compile(
    r"|~|null|Null|NULL|[tT]rue|TRUE|[fF]alse|FALSE|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?"
)
_STRING = "tag:yaml.org,2002:str"
_ENDS = {yaml.MappingEndEvent, yaml.SequenceEndEvent, yaml.StreamEndEvent}
_PADDING = {yaml.StreamStartEvent, yaml.DocumentStartEvent, yaml.DocumentEndEvent}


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

    def _sequence(self) -> list[Any]:
        """Everything up to the end of a collection: of a mapping, keys and values in turn."""
        values: list[Any] = []
        lines = self._lines[id(values)] = []
        while (kind := type(event := self._next_event())) not in _ENDS:
            if kind not in _PADDING:
                lines.append(line := event.start_mark.line + 1)
                text = kind is yaml.ScalarEvent and not (event.tag or event.anchor)
                plain = text and (event.style or not _TYPED.fullmatch(event.value))
                values.append(event.value if plain else self._value(event, line))
        return values

    def _value(self, event: Any, line: int) -> Any:
        value: Any
        if type(event) is yaml.ScalarEvent:
            value = event.value
            if not event.style and event.tag != _STRING and _TYPED.fullmatch(value):
                value = json.loads(value.lower().strip("~") or "null")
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

    def _mapping(self) -> dict[Any, Any]:
        items = self._sequence()
        keys, lines = items[::2], self._lines.pop(id(items))[::2]
        try:
            values = dict(zip(keys, items[1::2], strict=True))
        except TypeError:
            raise ValueError(
                f"line {lines[0]}: put a value that starts with {{ in quotes"
            ) from None
        if len(values) < len(keys):
            again = next(index for index, key in enumerate(keys) if key in keys[:index])
            raise ValueError(f"line {lines[again]}: '{keys[again]}' is given twice")
        self._lines[id(values)] = lines
        bases = values.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise ValueError(f"line {lines[0]}: only a mapping can be merged with '<<'")
            merged = {key: value for key, value in base.items() if key not in values}
            values |= merged
            lines += lines[:1] * len(merged)
        return values
