"""How the app's constant follows from the prompt: as it is, stripped, parsed or compiled."""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.prompts import chat
from pytest_promptopt.prompts.sources import documents
from pytest_promptopt.prompts.sources.constants import Constant
from pytest_promptopt.prompts.sources.source import Source, as_text

Form = Callable[[str], Any]
TRIMS: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.lstrip, str.strip)


def find(source: Source, constant: Constant) -> tuple[Constant, Form]:
    """The part of the constant that holds the prompt, and its value for any other text."""
    keys = source.place.keys if source.in_file else ()
    for start in range(len(keys), -1, -1):
        part = Constant(constant.module, (*constant.names, *keys[start:]))
        for form in _forms(source, part.value):
            return part, form
    raise PromptoptError(
        f"The prompt '{source.name}': {constant} does not hold the text of {source.path}. "
        "attr= must name what the app loaded from that file, before it adds anything to it."
    )


def is_template(value: Any) -> bool:
    jinja2 = sys.modules.get("jinja2")
    return jinja2 is not None and issubclass(type(value), jinja2.Template)


def _forms(source: Source, value: Any) -> Iterator[Form]:
    if is_template(value):
        yield value.environment.from_string
    elif source.chat and isinstance(value, list | tuple):
        if all(isinstance(m, Mapping) for m in value) and as_text(value) == source.text:
            yield lambda text: type(value)(chat.to_messages(text))
    elif isinstance(value, str):
        for read in (str, partial(_whole_file, source))[: 1 + source.in_file]:
            for trim in TRIMS:
                if trim(read(source.text)) == as_text(value).removeprefix("\ufeff"):
                    yield partial(_trimmed, read, trim)


def _whole_file(source: Source, text: str) -> str:
    return documents.decode(source.edited(text, source.data), source.path)


def _trimmed(read: Form, trim: Form, text: str) -> str:
    # A string of its own, so that whatever holds this very object got it from the constant.
    return "".join(list(trim(read(text))))
