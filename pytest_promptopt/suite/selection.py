"""What collection saw, so that accepting can tell a test that is gone from one left out."""

from pathlib import Path

import pytest


class Selection:
    NAME = "promptopt-selection"

    def __init__(self) -> None:
        self.items: list[pytest.Item] = []  # The deselected ones too.
        self._modules: dict[str, Path] = {}
        self._unread: set[str] = set()

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module):
            self._modules[collector.nodeid] = collector.path

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._unread.add(report.nodeid.partition("::")[0])

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.items.append(item)

    def whole_files(self, config: pytest.Config) -> list[Path]:
        """The files of which `items` holds every test."""
        if config.getoption("lf", False) or any("::" in argument for argument in config.args):
            return []
        return [path for name, path in self._modules.items() if name not in self._unread]
