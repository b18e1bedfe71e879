"""The entry point: options and wiring. A suite that has no prompts loads nothing else."""

import os
import sys
from collections.abc import Callable, Generator, Mapping
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

from pytest_promptopt import hookspecs, options
from pytest_promptopt.models.capture.keys import placeholders
from pytest_promptopt.rollouts import internals, nodes

if TYPE_CHECKING:
    from pytest_promptopt.models.judge import Judgement
    from pytest_promptopt.models.llm import LLM
    from pytest_promptopt.suite.trace import Trace

_SKIPS_TESTS = pytest.StashKey[bool]()


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)
    internals.spare_from_rewriting(pluginmanager)
    # After an in-process run, pytester unloads the modules that we imported late but leaves them
    # on their packages, where `from package import module` would find the old copies.
    for package in [module for name, module in sys.modules.items() if name.startswith(__package__)]:
        for name, value in list(vars(package).items()):
            if isinstance(value, ModuleType) and value.__name__ not in sys.modules:
                delattr(package, name)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """An app that builds its client at import needs some key, even for replays."""
    flags, root = early_config.known_args_namespace, early_config.rootpath
    if options.asks_for_calls(flags) and not flags.promptopt_offline:
        return
    here = early_config.invocation_params.dir
    paths = [(here / arg.partition("::")[0]).resolve() for arg in flags.file_or_dir]
    paths = paths or [path for name in early_config.getini("testpaths") for path in root.glob(name)]
    replays = [root / name for name in early_config.getini("promptopt_replay")]
    in_use = options.any_flag(flags) or bool(early_config.getini("promptopt_model"))
    for name, value in placeholders(root, [*(paths or [root]), *replays], thorough=in_use).items():
        os.environ[name] = value
        early_config.add_cleanup(partial(os.environ.pop, name, None))  # type: ignore[arg-type]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "promptopt(required=False, split=None, serial=False): no candidate may break a required "
        "test; split is 'train' or 'holdout'; serial tests never run side by side",
    )
    if options.any_flag(config.option):
        from pytest_promptopt.suite.selection import Selection
        from pytest_promptopt.suite.settings import read_settings

        if read_settings(config).accept:  # Bad options stop the run here, before it collects.
            config.pluginmanager.register(Selection(), Selection.NAME)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    nodes.connect(node)


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    config = metafunc.config
    if "llm" in metafunc.fixturenames and "llm" in internals.our_fixtures(metafunc.definition):
        models = config.option.promptopt_model or config.getini("promptopt_model") or []
        if len(set(models)) > 1:
            metafunc.parametrize("llm", list(dict.fromkeys(models)), indirect=True)


@pytest.hookimpl(wrapper=True, specname="pytest_runtestloop")
def pytest_runtestloop_around(session: pytest.Session) -> Generator[None, object, object]:
    config = session.config
    if config.option.collectonly or not _is_used(session):
        return (yield)
    from pytest_promptopt.suite import roles

    with roles.take(session) as role:
        config.stash[_SKIPS_TESTS] = not role.runs_tests
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool | None:
    """A search, or serving one, takes the place of the ordinary run."""
    return session.config.stash.get(_SKIPS_TESTS, False) or None


def _is_used(session: pytest.Session) -> bool:
    used = (
        options.any_flag(session.config.option)
        or "pytest_promptopt.suite.declare" in sys.modules
        or any(map(internals.our_fixtures, session.items))
    )
    return nodes.agree(session.config, used)


@pytest.hookimpl(trylast=True)
def pytest_promptopt_optimizers() -> Mapping[str, Any]:
    from pytest_promptopt.search.optimizers import BUILT_IN

    return BUILT_IN


def _trace(fixture: str) -> "Trace":
    from pytest_promptopt.suite.tracer import ACTIVE

    if not ACTIVE:
        pytest.fail(f"List `{fixture}` among the test's arguments.", pytrace=False)
    return ACTIVE[-1].trace()


@pytest.fixture
@internals.ours
def llm() -> "LLM":
    """Call the model: llm(text_or_messages, system=, model=, schema=, tools=, **params)."""
    return _trace("llm").llm


@pytest.fixture
@internals.ours
def judge() -> Callable[[object, str], "Judgement"]:
    """Ask a model whether an output meets a criterion: assert judge(output, criterion)."""
    return _trace("judge").judge


@pytest.fixture
@internals.ours
def feedback() -> Callable[..., None]:
    """Tell the rewriting model more: feedback(text, score=None), with a score from 0 to 1."""
    return _trace("feedback").give_feedback
