"""Every place where the app keeps a prompt in memory, swapped for a candidate and put back."""

import functools
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from pytest_promptopt.prompts import chat
from pytest_promptopt.prompts.sources import forms, origins, slots
from pytest_promptopt.prompts.sources.forms import Form
from pytest_promptopt.prompts.sources.slots import Slot
from pytest_promptopt.prompts.sources.source import Source

_LRU_CACHE = type(functools.cache(print))
_DISTINCTIVE = 40  # A text this long does not equal another by chance.


class Copies:
    """Looking through the project is slow, so it is done for a new text or after an import."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._slots: dict[tuple[int, Any], tuple[Slot, Any, Form]] = {}
        self._caches: dict[int, Callable[[], None]] = {}
        self._values: dict[str, Any] = {}  # By text: what the constant is under it.
        self._unrelated: set[int] = set()  # Strings that equal a candidate by chance.
        self._modules: set[str] = set()
        self._imported = 0
        self._constant = None
        if source.constant:
            self._constant, self._form = forms.find(source, source.constant)
            self._original = self._values[source.text] = self._constant.value
            holder, key = self._constant.holder, self._constant.names[-1]
            holder = vars(holder) if isinstance(holder, ModuleType) else holder
            self._add(Slot(holder, key), self._original, self._value)

    @contextmanager
    def showing(self, text: str) -> Iterator[None]:
        new = text not in self._values
        if new:
            self._values[text] = self._form(text) if self._constant else None
        if new or self._imported != len(sys.modules):
            self._look(text, after=False)
        self._swap(text)
        try:
            yield
        finally:
            if new or self._imported != len(sys.modules):
                self._look(text, after=True)
            self._swap(text, back=True)

    def _value(self, text: str) -> Any:
        return self._values[text]

    def _add(self, slot: Slot, original: Any, form: Form) -> None:
        self._slots.setdefault((id(slot.holder), slot.key), (slot, original, form))

    def _swap(self, text: str, *, back: bool = False) -> None:
        for slot, original, form in self._slots.values():
            candidate, value = form(text), slot.get()
            # Something else by now is the app's own doing.
            if type(value) in (type(original), str) and value in (original, candidate):
                slot.set(original if back else candidate)
        for clear in self._caches.values():
            clear()

    def _look(self, text: str, *, after: bool) -> None:
        ours = {id(value) for value in self._values.values() if value is not None}
        # What the app read from the file under a candidate, and kept.
        read = {trim(text): trim for trim in reversed(forms.TRIMS) if self._source.in_file}

        def visit(value: Any, make_slot: Callable[[], Slot]) -> None:
            if id(value) in ours:
                if self._is_copy(slot := make_slot(), value):
                    slot.set(self._original)
                    self._add(slot, self._original, self._value)
            elif type(value) is str:
                if len(value) >= _DISTINCTIVE and (trim := read.get(value)):
                    slot = make_slot()
                    if not after or (slot.name and origins.is_literal(slot.name)):
                        self._unrelated.add(id(value))
                    elif id(value) not in self._unrelated:
                        self._add(slot, trim(self._source.text), trim)
            elif clear := self._stale_cache(value, text):
                self._caches[id(value)] = clear

        walk = slots.Walk(visit)
        package = self._constant.module.__name__.partition(".")[0] if self._constant else ""
        for module in slots.project_modules(package):
            # A list that grows later is a history of calls, which is not ours to rewrite.
            walk.module(module, lists=module.__name__ not in self._modules)
            self._modules.add(module.__name__)
        self._imported = len(sys.modules)

    def _is_copy(self, slot: Slot, value: Any) -> bool:
        """Python shares one object among equal literals of a module, and equal words anywhere."""
        if not isinstance(value, str) or (id(slot.holder), slot.key) in self._slots:
            return True
        word = sys.intern("".join(list(value))) is value
        if not slot.name:
            return not word
        assert self._constant
        origin = origins.origin(slot.name)
        return origin == origins.origin(self._constant) or not (word or origins.is_literal(origin))

    def _stale_cache(self, value: Any, text: str) -> Callable[[], None] | None:
        """How to empty a `functools.cache` or Jinja environment that may hold the prompt."""
        jinja2 = sys.modules.get("jinja2")
        if jinja2 and self._source.in_file and issubclass(type(value), jinja2.Environment):
            return None if value.auto_reload or value.cache is None else value.cache.clear
        if type(value) is not _LRU_CACHE or not value.cache_info().currsize:
            return None
        held: list[Any] = []
        slots.Walk(lambda child, _: held.append(child)).value(gc.get_referents(value)[:100])
        texts = self._needles(self._source.text) + self._needles(text)
        for child in held:
            if forms.is_template(child) or (type(child) is str and any(t in child for t in texts)):
                return value.cache_clear
        return None

    def _needles(self, text: str) -> list[str]:
        contents = [m["content"] for m in chat.to_messages(text)] if self._source.chat else [text]
        return [content.strip() for content in contents if content.strip()]
