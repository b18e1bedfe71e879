"""A prompt's text and its place, and the edit that puts another text there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.prompts import chat
from pytest_promptopt.prompts.sources import documents
from pytest_promptopt.prompts.sources.constants import Constant, is_installed
from pytest_promptopt.prompts.sources.syntax import Keys, Lists, Syntax

MAX_PROMPT = documents.MB
MAX_FILE = 10 * documents.MB
_ROLES = ("system", "developer", "user", "assistant")


@dataclass(frozen=True)
class Place:
    path: Path
    syntax: Syntax
    keys: Keys = ()


@dataclass(eq=False)
class Source:
    name: str
    text: str  # With LF line ends; a list of messages as `chat.to_text` gives it.
    chat: bool
    folder: Path  # Where Jinja includes are found.
    locate: Callable[[], Place]  # Put off, since finding a literal means parsing Python.
    data: bytes | None = None  # With `file=`, that file as it was read.
    constant: Constant | None = None

    @property
    def in_file(self) -> bool:
        return self.data is not None

    @cached_property
    def place(self) -> Place:
        return self.locate()

    @property
    def path(self) -> Path:
        return self.place.path

    def check_writable(self) -> None:
        """Raise, with the way out, unless another text could be written here."""
        if is_installed(str(self.path)):
            raise PromptoptError(
                f"The prompt '{self.name}' is in an installed package ({self.path}), where an "
                "edit would be lost. Install the app with `pip install -e`, or put its source "
                "folder in pytest's `pythonpath`."
            )
        if self.constant and isinstance(self.constant.value, Enum):
            raise PromptoptError(
                f"The prompt '{self.name}' is an enum's member, which cannot change while the "
                f"app runs. Make {self.constant} a plain constant."
            )
        self._current(documents.read(self.path, MAX_FILE))

    def edited(self, text: str, data: bytes | None = None) -> bytes:
        """The whole file (as on disk now, or `data`) with this prompt alone changed."""
        data = documents.read(self.path, MAX_FILE) if data is None else data
        document = self._current(data)
        if text == self.text:
            return data
        try:
            if self.chat:
                document = self._with_messages(document, chat.to_messages(text))
            else:
                document = self._with_string(document, self.place.keys, text)
            data = documents.encode(document, like=data)
            if self._read(documents.decode(data, self.path)) != text:
                raise ValueError("it would not read back as the same text")
        except ValueError as error:
            raise PromptoptError(
                f"The new text of '{self.name}' cannot be written to {self.path}: {error}. "
                "The file is unchanged; put the text there by hand."
            ) from None
        return data

    def _read(self, document: str) -> str:
        return as_text(self.place.syntax.load(document, self.place.keys))

    def _current(self, data: bytes) -> str:
        document = documents.decode(data, self.path)
        try:
            unchanged = self._read(document) == self.text
        except LookupError:
            unchanged = False
        except ValueError as error:
            raise PromptoptError(
                f"The prompt '{self.name}' cannot be written back to {self.path}: {error}. "
                + ("Repair the file." if self.in_file else _MAKE_IT_A_LITERAL)
            ) from None
        if not unchanged:
            raise PromptoptError(
                f"The prompt '{self.name}' in {self.path} is not the text that the tests used: "
                "it was edited since, or is changed at run time. Nothing was written. Run again."
            )
        return document

    def _with_string(self, document: str, keys: Keys, text: str) -> str:
        syntax = self.place.syntax
        if syntax.load(document, keys) == text:
            return document
        for draft in syntax.drafts(document, keys, text):
            try:
                if syntax.load(draft, keys) == text:
                    return draft
            except (ValueError, LookupError):
                continue
        raise ValueError("it would not read back as the same text")

    def _with_messages(self, document: str, messages: list[dict[str, str]]) -> str:
        """Edit message by message, so that those which stay keep their comments and layout."""
        syntax, keys = self.place.syntax, self.place.keys
        assert isinstance(syntax, Lists)
        old = [message["role"] for message in chat.to_messages(self.text)]
        new = [message["role"] for message in messages]
        head, tail = documents.shared_ends(old, new)
        for index in range(head, len(new) - tail):
            document = syntax.insert(document, keys, index, new[index])
        for _ in range(head, len(old) - tail):
            document = syntax.remove(document, keys, len(new) - tail)
        for index, message in enumerate(messages):
            document = self._with_string(document, (*keys, index, "content"), message["content"])
        return document


_MAKE_IT_A_LITERAL = (
    "Make it one string literal, with placeholders such as {{ name }} for what varies. Name a "
    'constant with prompt(attr="module.NAME"), and a file that the app loads with prompt(file=...).'
)


def as_text(value: Any) -> str:
    """The text of a string or a list of messages. Raises ValueError for anything else."""
    if isinstance(value, str):
        return documents.unix(str.__str__(value))
    if not isinstance(value, list | tuple) or not value:
        kind = "empty" if not value else f"of type {type(value).__name__}"
        raise ValueError(f"it is {kind}, not text or a list of chat messages")
    for number, message in enumerate(value, 1):
        if not isinstance(message, Mapping) or not isinstance(message.get("content"), str):
            raise ValueError(f'message {number} is not like {{"role": "user", "content": "text"}}')
        if message.get("role") not in _ROLES:
            raise ValueError(f"the role of message {number} is not one of {', '.join(_ROLES)}")
        if extra := sorted(map(str, set(message) - {"role", "content"})):
            raise ValueError(
                f"message {number} has '{extra[0]}', which a rewrite would lose; "
                "make the content of one message the prompt instead"
            )
    return documents.unix(chat.to_text(value))
