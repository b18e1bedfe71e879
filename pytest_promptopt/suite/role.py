"""What every process of a run has."""

from abc import ABC, abstractmethod
from contextlib import ExitStack

import pytest
from msgspec import Struct

from pytest_promptopt.models import capture
from pytest_promptopt.models.call import Answer, Send
from pytest_promptopt.models.client import Order
from pytest_promptopt.outcomes import Job
from pytest_promptopt.rollouts import nodes
from pytest_promptopt.suite.accepted import Accepted
from pytest_promptopt.suite.gate import Gate
from pytest_promptopt.suite.inventory import Inventory
from pytest_promptopt.suite.settings import read_settings
from pytest_promptopt.suite.tracer import ACTIVE, Tracer


class Brief(Struct):
    """How the ordinary run is to go, when it applies proposals."""

    texts: dict[str, str] = {}
    traded: frozenset[str] = frozenset()


class Role(ABC):
    def __init__(self, session: pytest.Session, cleanup: ExitStack) -> None:
        self.session = session
        self.config = session.config
        self.settings = read_settings(self.config)
        self.inventory = Inventory(session)
        self.accepted = Accepted(self.config.rootpath, repair=self.settings.accept)
        self.tracer = Tracer(self.settings, self.inventory, self.accepted, self.fetch)
        self.runs_tests = False
        self.config.pluginmanager.register(self.tracer, "promptopt-tracer")
        ACTIVE.append(self.tracer)
        cleanup.callback(ACTIVE.pop)
        cleanup.callback(capture.install())
        cleanup.callback(self.tracer.end)

    @abstractmethod
    def fetch(self, order: Order, send: Send | None = None) -> tuple[Answer, bool]: ...

    @abstractmethod
    def begin(self) -> None:
        """All that comes before pytest's own run of the tests."""

    def end(self, *, complete: bool) -> None:  # noqa: B027
        """All that comes after it."""

    def run_tests(self, brief: Brief) -> None:
        remote = nodes.channel_to_controller(self.config) is not None
        gate = Gate(self.settings, self.accepted, self.tracer, remote)
        gate.traded = brief.traded
        if not self.config.option.setuponly:
            self.config.pluginmanager.register(gate, "promptopt-gate")
        self.tracer.job = Job("", brief.texts)
        self.runs_tests = True
