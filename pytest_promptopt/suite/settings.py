"""The settings of a run, from its flags and its ini file."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pytest_promptopt import options


class Settings(NamedTuple):
    optimizer: str | None
    optimizer_options: dict[str, str]
    accept: bool  # Also when applying.
    apply: bool
    allow_broken: bool
    offline: bool
    live: bool
    repeat: int
    models: list[str]
    reflection_model: str | None
    judge_model: str | None
    api_base: str | None
    budget: int | None
    max_calls: int | None
    max_cost: float | None
    holdout: float
    workers: int
    seed: int
    tolerance: float
    volatile: list[str]
    reports: list[Path]
    record: Path | None
    traces: Path | None
    replay: list[Path]

    @property
    def fresh(self) -> bool:
        """Replies are sampled anew, so a single failure may be noise."""
        return self.live or self.repeat > 1


def read_settings(config: pytest.Config) -> Settings:
    """Raises UsageError for a bad one."""
    read, flags = _Reader(config), config.option
    models = list(dict.fromkeys(read.value("model") or []))
    live = bool(read.value("live")) and not flags.promptopt_offline
    offline = read.value("offline")
    if offline is None:
        offline = options.in_ci() and not options.asks_for_calls(flags)
    is_local = bool(models) and all(model.startswith("local/") for model in models)
    settings = Settings(
        optimizer=flags.promptopt,
        optimizer_options=dict(map(_pair, read.value("set") or [])),
        accept=flags.promptopt_accept or flags.promptopt_apply,
        apply=flags.promptopt_apply,
        allow_broken=flags.promptopt_allow_broken,
        offline=offline and not live,
        live=live,
        repeat=read.whole("repeat", least=1, default=1),
        models=models,
        reflection_model=read.value("reflection_model"),
        judge_model=read.value("judge_model"),
        api_base=read.value("api_base") or None,
        budget=read.whole("budget", least=1),
        max_calls=read.whole("max_calls", least=0),
        max_cost=read.number("max_cost", float, lambda n: n >= 0, "dollars, such as 2.50"),
        holdout=read.number("holdout", float, lambda n: 0 <= n < 1, "from 0 to below 1", 0.2),
        workers=read.whole("workers", least=1, default=1 if is_local else 16),
        seed=read.whole("seed", least=0, default=0),
        tolerance=read.number("tolerance", float, lambda n: 0 <= n <= 1, "from 0 to 1", 0.1),
        volatile=read.value("volatile"),
        reports=read.paths("report"),
        record=next(iter(read.paths("record")), None),
        traces=flags.promptopt_traces and Path(flags.promptopt_traces).absolute(),
        replay=read.paths("replay"),
    )
    if problem := _conflict(settings, flags) or _bad_value(settings):
        raise pytest.UsageError(problem)
    return settings


def _conflict(settings: Settings, flags: Any) -> str | None:
    if flags.promptopt_offline and flags.promptopt_live:
        return "--promptopt-offline and --promptopt-live contradict each other. Drop one."
    if settings.allow_broken and not settings.accept:
        return "--promptopt-allow-broken goes with --promptopt-accept or --promptopt-apply."
    if settings.optimizer and settings.accept and not settings.apply:
        return "--promptopt-accept never takes a proposal. Give the search --promptopt-apply."
    if (settings.optimizer or settings.accept) and flags.setuponly:
        return "A search and accepting must run the tests. Drop --setup-only or --setup-plan."
    if settings.optimizer and flags.usepdb:
        return "A search runs its tests in other processes. Use --pdb without --promptopt."
    return None


def _bad_value(settings: Settings) -> str | None:
    if settings.api_base and not re.match(r"https?://.", settings.api_base):
        return "promptopt_api_base must be a URL that starts with http:// or https://."
    for pattern in settings.volatile:
        try:
            if re.fullmatch(pattern, ""):
                return f"The promptopt_volatile pattern {pattern} matches empty text. Narrow it."
        except re.error as error:
            return f"The promptopt_volatile pattern {pattern} is no regular expression: {error}."
    for path in settings.reports:
        from pytest_promptopt.reports.write import FORMATS

        if path.suffix.lower() not in FORMATS:
            return f"The report {path.name} must end in one of {', '.join(FORMATS)}."
    for path in filter(None, [*settings.reports, settings.record]):
        if path.is_dir():
            return f"{path} is a folder. Name a file to write."
    return None


def _pair(setting: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not equals:
        raise pytest.UsageError(f"--promptopt-set takes KEY=VALUE, not {setting!r}.")
    return name.strip(), value.strip()


class _Reader:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def value(self, name: str) -> Any:
        flag = self._flag(name)
        try:
            return self._config.getini(f"promptopt_{name}") if flag is None else flag
        except (TypeError, ValueError) as error:
            raise pytest.UsageError(f"promptopt_{name}: {error}") from None

    def whole(self, name: str, *, least: int, default: int | None = None) -> Any:
        return self.number(name, int, lambda n: n >= least, f"a whole number from {least}", default)

    def number(
        self, name: str, kind: Any, fits: Callable[[Any], bool], wanted: str, default: Any = None
    ) -> Any:
        if (text := self.value(name)) is None:
            return default
        try:
            if fits(number := kind(str(text))):
                return number
        except ValueError:
            pass
        flag = f"--promptopt-{name.replace('_', '-')}"
        given = f"promptopt_{name}" if self._flag(name) is None else flag
        raise pytest.UsageError(f"{given} must be {wanted}, not {text!r}.")

    def paths(self, name: str) -> list[Path]:
        """Relative to the working folder in a flag, and to the ini file in one."""
        config, names = self._config, self.value(name) or []
        in_ini = self._flag(name) is None and config.inipath
        base = in_ini.parent if in_ini else config.invocation_params.dir
        return [base / each for each in ([names] if isinstance(names, str) else names)]

    def _flag(self, name: str) -> Any:
        return getattr(self._config.option, f"promptopt_{name}", None)
