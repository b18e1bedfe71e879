"""Every use of pytest's private API. The tests run it on each supported pytest."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import pytest
from _pytest.fixtures import FixtureFunctionDefinition
from _pytest.runner import runtestprotocol

F = TypeVar("F", bound=Callable[..., Any])
_OURS = "promptopt"
_FIXTURES = frozenset({"llm", "judge", "feedback"})


def ours(function: F, declaration: object = True) -> F:
    """Mark a fixture's function, since a user's own fixture may have the same name."""
    setattr(function, _OURS, declaration)
    return function


def fixture_definitions(item: Any) -> Iterator[pytest.FixtureDef[Any]]:
    """The fixtures that a test will set up, with the overridden ones that those ask for."""
    if info := getattr(item, "_fixtureinfo", None):
        for name, definitions in info.name2fixturedefs.items():
            for definition in reversed(definitions):
                yield definition
                if name not in definition.argnames:
                    break


def our_fixtures(item: Any) -> set[str]:
    if _FIXTURES.isdisjoint(getattr(item, "fixturenames", ())):
        return set()
    return {each.argname for each in fixture_definitions(item) if marking(each)}


def marking(definition: pytest.FixtureDef[Any]) -> Any:
    return getattr(definition.func, _OURS, None)


def marking_of_fixture(value: object) -> Any:
    return vars(value).get(_OURS) if type(value) is FixtureFunctionDefinition else None


def spare_from_rewriting(manager: pytest.PytestPluginManager) -> None:
    """pytest would compile each of our modules anew on a fresh install, for asserts we lack."""
    names: set[str] = getattr(manager.rewrite_hook, "_must_rewrite", set())
    names -= {name for name in names if name.startswith("pytest_promptopt")}


def add_to_last_line(reporter: Any, what: str, count: int) -> None:
    report = pytest.TestReport("", ("", None, ""), {}, "passed", None, "call")
    reporter._add_stats(what, [report] * count)


def base_temp(config: Any) -> str | None:
    """The folder that holds each `tmp_path`, if any has been made."""
    path = getattr(getattr(config, "_tmp_path_factory", None), "_basetemp", None)
    return path and str(path)


def tear_down(session: pytest.Session, keep: Any = None) -> None:
    """Finish the fixtures of every scope that the node `keep` is not in."""
    session._setupstate.teardown_exact(keep)


def run_protocol(item: pytest.Item) -> None:
    """Set up, call and tear down a test, leaving its wider fixtures for the next."""
    runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]


@contextmanager
def restored(item: Any) -> Iterator[None]:
    """Leave nothing of one run of a test for the next to find."""
    markers, properties = item.own_markers[:], item.user_properties[:]
    stash = dict(item.stash._storage)
    values = item.callspec.params if hasattr(item, "callspec") else {}
    originals = dict(values)
    scopes = item.callspec._arg2scope if values else {}
    values.update({n: _copy(v) for n, v in values.items() if scopes[n].value == "function"})
    try:
        yield
    finally:
        values.update(originals)
        item.own_markers[:], item.user_properties[:] = markers, properties
        item.stash._storage = stash
        item._report_sections.clear()
        if getattr(
            item, "cls", None
        ):  # The next run gets a new instance, and a method bound to it.
            vars(item).pop("_instance", None)
            item._obj = None


def _copy(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_copy, value))
    if isinstance(value, dict | set):
        value = copy.copy(value)
    if isinstance(value, dict):
        value.update({name: _copy(item) for name, item in value.items()})
    return value


@contextmanager
def without_traceback(item: Any) -> Iterator[None]:
    """Formatting a traceback that nobody will read costs up to 24 ms."""
    item.repr_failure = lambda excinfo, **_: excinfo.exconly()
    try:
        yield
    finally:
        del item.repr_failure


@contextmanager
def muted(config: pytest.Config, hook: str, only: str | None = None) -> Iterator[None]:
    """Keep a hook from reaching any plugin, or only the one that is named."""
    manager = config.pluginmanager
    plugins = [manager.get_plugin(only)] if only else manager.get_plugins()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(config.hook, hook, manager.subset_hook_caller(hook, plugins))
        yield


@contextmanager
def rehearsal(config: pytest.Config) -> Iterator[None]:
    """Run tests unreported, with assertion messages that no flag, terminal or CI changes."""
    steady = {"verbosity_assertions": "1", "truncation_limit_lines": 0, "truncation_limit_chars": 0}
    with (
        pytest.MonkeyPatch.context() as patch,
        muted(config, "pytest_runtest_logreport"),
        muted(config, "pytest_exception_interact"),
        muted(config, "pytest_assertrepr_compare", only="assertion"),
    ):
        for name, value in steady.items():
            patch.setitem(config._inicache, name, value)
        yield
