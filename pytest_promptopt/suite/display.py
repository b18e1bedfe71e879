"""What the leader shows: live progress, failures that are no single test's, and the summary."""

import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_promptopt.reports import terminal
from pytest_promptopt.reports.summary import Summary
from pytest_promptopt.rollouts import internals
from pytest_promptopt.suite.gate import IS_ERROR


class Display:
    def __init__(self, session: pytest.Session) -> None:
        self.exit_code: pytest.ExitCode | None = None
        self._session = session
        self._reporter: Any = session.config.pluginmanager.get_plugin("terminalreporter")
        self._summary: Summary | None = None
        self._drawn = time.monotonic()
        self._width = 0
        session.config.pluginmanager.register(self, "promptopt-display")

    def say(self, text: str) -> None:
        if self._reporter:
            self.clear_progress()
            self._reporter.write_line(terminal.plain(text))

    def progress(self, line: str) -> None:
        """Redrawn in place on a terminal; a log gets a line now and then."""
        live = self._reporter and self._reporter.isatty
        if not self._reporter or time.monotonic() - self._drawn < (0.1 if live else 15):
            return
        self._drawn = time.monotonic()
        if live:
            self._reporter.write(f"\r{line:<{self._width}}", flush=True)
            self._width = len(line)
        else:
            self._reporter.write_line(line)
            self._reporter.flush()

    def clear_progress(self) -> None:
        if self._width:
            self._reporter.write(f"\r{'':<{self._width}}\r", flush=True)
            self._width = 0

    def count(self, what: str, number: int) -> None:
        """Put a count in pytest's last line, which would else say that no tests ran."""
        if self._reporter and number:
            internals.add_to_last_line(self._reporter, what, number)

    def fail(self, name: str, message: str) -> None:
        """Report a failure as a test's, so that JUnit and the exit code have it too."""
        file, _, title = name.partition("::")
        hook, location = self._session.config.hook, (file, None, title)
        self._session.testscollected += 1
        text = terminal.plain(message)
        hook.pytest_runtest_logstart(nodeid=name, location=location)
        hook.pytest_runtest_logreport(
            report=pytest.TestReport(name, location, {}, "failed", text, "call")
        )

    def show(self, summary: Summary, reports: Sequence[Path]) -> None:
        self._summary = summary
        for path in reports:
            from pytest_promptopt.reports.write import write

            write(summary, path)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return ("error", "E", "ERROR") if hasattr(report, IS_ERROR) else None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.exit_code is not None:
            session.exitstatus = self.exit_code

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        """One missing key is one message, however many tests it stops."""
        errors = terminalreporter.stats.get("error", [])
        everything, causes = errors[:], dict[object, object]()
        for report in everything:
            causes.setdefault(report.longrepr if hasattr(report, IS_ERROR) else id(report), report)
        errors[:] = causes.values()
        try:
            yield
        finally:
            errors[:] = everything
        if self._summary:
            terminalreporter.write_sep("=", "promptopt")
            for text, markup in terminal.lines(self._summary):
                terminalreporter.write_line(text, **markup)
