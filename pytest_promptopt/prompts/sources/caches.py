"""The app's caches that hold a prompt, which must not outlive the candidate that filled them."""

import functools
import gc
import re
import sys
from collections.abc import Callable
from typing import Any

from pytest_promptopt.prompts import chat
from pytest_promptopt.prompts.sources import forms, slots
from pytest_promptopt.prompts.sources.source import Source

_LRU_CACHE = type(functools.cache(print))


class Caches:
    """Others are left alone: they may hold a client or an index that is slow to build."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._stale: dict[object, Callable[[], None]] = {}
        self._checked: dict[Any, int] = {}  # How many misses each had when it last held no prompt.

    def notice(self, value: Any) -> None:
        """Watch the value if it is a `functools.cache` or a Jinja environment."""
        jinja2 = sys.modules.get("jinja2")
        if type(value) is _LRU_CACHE:
            self._checked.setdefault(value, 0)
        elif jinja2 and self._source.in_file and issubclass(type(value), jinja2.Environment):  # noqa: SIM102
            if not value.auto_reload and value.cache is not None:
                self._stale[value] = value.cache.clear

    def clear(self, text: str) -> None:
        """Empty those that hold the text that was showing until now."""
        for cache, misses in self._checked.items():
            if cache not in self._stale and (now := cache.cache_info().misses) != misses:
                self._checked[cache] = now
                if self._holds(cache, text):
                    self._stale[cache] = cache.cache_clear
        for clear in self._stale.values():
            clear()

    def _holds(self, cache: Any, text: str) -> bool:
        contents = [m["content"] for m in chat.to_messages(text)] if self._source.chat else [text]
        # Its longest fixed part, since the app may have filled in placeholders or trimmed the ends.
        line = max((part.strip() for part in re.split(r"[{}\n]", "\n".join(contents))), key=len)
        held: list[Any] = []
        slots.Walk(lambda child, _: held.append(child)).value(gc.get_referents(cache)[:200])
        return any(forms.is_template(v) or (type(v) is str and line in v) for v in held)
