"""Acting on a module once the app imports it, without importing it ourselves."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Watcher:
    def __init__(self, names: Collection[str], act: Callable[[ModuleType], None]) -> None:
        self.names, self.act = names, act

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.names:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_act(module: ModuleType) -> None:
                execute(module)
                if module.__name__ in self.names and self in sys.meta_path:
                    self.act(module)

            spec.loader.exec_module = execute_then_act  # type: ignore[method-assign]
        return spec


@contextmanager
def on_import(names: Collection[str], act: Callable[[ModuleType], None]) -> Iterator[None]:
    """Call `act` with each named module: now if it is loaded, or else when it is."""
    for module in filter(None, map(sys.modules.get, names)):
        act(module)
    watcher = _Watcher(names, act)
    sys.meta_path.insert(0, watcher)
    try:
        yield
    finally:
        if watcher in sys.meta_path:
            sys.meta_path.remove(watcher)
