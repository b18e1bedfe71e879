"""Replies that were paid for, kept in `.promptopt/` so that none is paid for again."""

import os
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import diskcache
import msgspec

from pytest_promptopt import files
from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models.call import Answer

T = TypeVar("T")


class _TextOnly(diskcache.Disk):  # type: ignore[misc]
    """diskcache would unpickle any row that asks for it, and follow its file name anywhere."""

    def put(self, key: str) -> tuple[str, bool]:
        return key, True

    def get(self, key: str, raw: bool) -> str:
        return key

    def store(self, value: str, read: bool, key: Any = None) -> tuple[int, int, None, str]:
        return 0, diskcache.core.MODE_RAW, None, value

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> Any:
        return value if isinstance(value, str) else None

    def remove(self, file_path: str) -> None:
        """No row owns a file."""


class Cache:
    """A damaged cache is set aside, and one that cannot be used is done without: see `trouble`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = root / files.STATE / "cache"
        self._store: Any = None
        self._thread = ThreadPoolExecutor(1)  # One connection, which `close` can reach.
        self.trouble: str | None = None

    def get(self, key: str) -> Answer | None:
        try:
            found = self._use(lambda store: store.get(key, retry=True))
            return msgspec.json.decode(found, type=Answer) if found else None
        except ValueError:
            return None

    def add(self, key: str, answer: Answer) -> None:
        text = msgspec.json.encode(answer).decode()
        self._use(lambda store: store.set(key, text, retry=True), create=True)

    def __len__(self) -> int:
        return self._use(len) or 0

    def size(self) -> int:
        """In bytes."""
        return self._use(lambda store: int(store.volume())) or 0

    def clear(self) -> None:
        self._use(lambda store: store.clear(retry=True))

    def close(self) -> None:
        with suppress(RuntimeError):  # It is closed already.
            self._thread.submit(self._disconnect).result()
        self._thread.shutdown()

    def _use(self, action: Callable[[Any], T], *, create: bool = False) -> T | None:
        return self._thread.submit(self._attempt, action, create).result()

    def _attempt(self, action: Callable[[Any], T], create: bool) -> T | None:
        try:
            try:
                return action(self._store) if self._connect(create) else None
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:
                self._disconnect()
                aside = self._folder.rename(self._folder.with_name(f"cache-damaged-{os.getpid()}"))
                self.trouble = f"The cache was damaged, and is set aside as {aside}."
                return action(self._store) if self._connect(create) else None
        except (OSError, sqlite3.Error, PromptoptError) as error:
            self.trouble = f"The cache cannot be used, so this run's replies are not kept: {error}"
            return None

    def _connect(self, create: bool) -> bool:
        if self._store is None and (create or self._folder.exists()):
            files.state_folder(self._root)
            # Two steps, so that a connection that fails to open can still be closed.
            self._store = diskcache.Cache.__new__(diskcache.Cache)
            try:
                self._store.__init__(str(self._folder), disk=_TextOnly, eviction_policy="none")
            except BaseException:
                self._disconnect()
                raise
        return self._store is not None

    def _disconnect(self) -> None:
        if hasattr(self._store, "_local"):
            self._store.close()
        self._store = None
