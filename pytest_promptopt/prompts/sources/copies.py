"""Every place where the app keeps a prompt in memory, swapped for a candidate and put back."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from pytest_promptopt.prompts.sources import forms, origins, slots
from pytest_promptopt.prompts.sources.caches import Caches
from pytest_promptopt.prompts.sources.constants import Constant
from pytest_promptopt.prompts.sources.forms import Form
from pytest_promptopt.prompts.sources.slots import Slot
from pytest_promptopt.prompts.sources.source import Source

Change = Callable[[Any, str, str], Any]  # What a value under one text becomes under another.
_DISTINCTIVE = 40  # A text this long rarely equals another by chance.


class Copies:
    """Looking through the project is slow, so it is done for a new text or after an import."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._changes: dict[Slot, Change] = {}
        self._caches = Caches(source)
        self._values: dict[str, Any] = {}  # What the constant is under each text shown so far.
        self._unrelated: set[int] = set()  # Strings that equal a candidate by chance.
        self._modules: set[str] = set()
        self._imported = 0
        self._constant: Constant | None = None
        if source.constant:
            self._constant, self._form = forms.find(source, source.constant)
            self._values[source.text] = self._constant.value
            holder, key = self._constant.holder, self._constant.names[-1]
            slot = Slot(vars(holder) if isinstance(holder, ModuleType) else holder, key)
            self._changes[slot] = self._whole

    @contextmanager
    def showing(self, text: str) -> Iterator[None]:
        original = self._source.text
        if new := text not in self._values:
            self._values[text] = self._form(text) if self._constant else None
        if new or self._imported != len(sys.modules):
            self._look(original, candidate=text)
        before = {slot: slot.get() for slot in self._changes}
        for slot, value in before.items():
            slot.set(self._changes[slot](value, original, text))
        shown = {slot: slot.get() for slot in before}
        self._caches.clear(original)
        try:
            yield
        finally:
            if new or self._imported != len(sys.modules):
                self._look(text, candidate=text)
            for slot, change in self._changes.items():
                untouched = slot in shown and slot.get() is shown[slot]
                slot.set(before[slot] if untouched else change(slot.get(), text, original))
            self._caches.clear(text)

    def _look(self, showing: str, candidate: str) -> None:
        ours = {id(value) for value in self._values.values() if value is not None}
        part = self._values.get(showing)
        trims = {trim(candidate): trim for trim in reversed(forms.TRIMS) if self._source.in_file}

        def visit(value: Any, make_slot: Callable[[], Slot]) -> None:
            if self._constant and id(value) in ours:
                if _is_copy(slot := make_slot(), value, self._constant):
                    self._changes[slot] = self._whole
            elif type(value) is not str:
                self._caches.notice(value)
            elif len(value) >= _DISTINCTIVE and value in trims:
                # What the app read from the file under this candidate, and kept.
                slot = make_slot()
                if showing != candidate or (slot.name and origins.is_literal(slot.name)):
                    self._unrelated.add(id(value))
                elif id(value) not in self._unrelated:
                    self._changes.setdefault(slot, partial(_read_again, trims[value]))
            elif self._constant and type(part) is str and value.count(part) == 1:
                slot = make_slot()
                if slot.name and origins.uses(slot.name, self._constant):
                    self._changes.setdefault(slot, self._within)

        walk = slots.Walk(visit)
        package = self._constant.module.__name__.partition(".")[0] if self._constant else ""
        for module in slots.project_modules(package):
            # A list that grows later is a history of calls, which is not ours to rewrite.
            walk.module(module, lists=module.__name__ not in self._modules)
            self._modules.add(module.__name__)
        self._imported = len(sys.modules)

    def _whole(self, value: Any, old: str, new: str) -> Any:
        # Anything else is the app's own doing, such as a setting that it overrode.
        ours = type(value) in (str, type(self._values[old])) and value in self._values.values()
        return self._values[new] if ours else value

    def _within(self, value: Any, old: str, new: str) -> Any:
        """For `FULL = SYSTEM + RULES`, whose other parts may be prompts too."""
        if type(value) is not str:
            return value
        return value.replace(self._values[old], self._values[new], 1)


def _read_again(trim: Form, value: Any, old: str, new: str) -> Any:
    return trim(new) if type(value) is str and value == trim(old) else value


def _is_copy(slot: Slot, value: Any, constant: Constant) -> bool:
    """Python shares one object among equal literals of a module, and equal words anywhere."""
    word = type(value) is str and sys.intern("".join(list(value))) is value
    if not slot.name:
        return not word
    origin = origins.origin(slot.name)
    return origin == origins.origin(constant) or not (word or origins.is_literal(origin))
