"""The main process: it owns the client, leads a search or the gate, and writes every file."""

import shlex
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
import pytest

from pytest_promptopt import files
from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models import keys
from pytest_promptopt.models.budget import Budget
from pytest_promptopt.models.call import Answer, Send
from pytest_promptopt.models.client import Client, Order
from pytest_promptopt.models.recordings import ACCEPT, format_calls, parse_calls
from pytest_promptopt.prompts import snapshots
from pytest_promptopt.reports.summary import Spending, Summary
from pytest_promptopt.rollouts import nodes
from pytest_promptopt.suite import idle
from pytest_promptopt.suite.display import Display
from pytest_promptopt.suite.gate import CHECKED, Checked
from pytest_promptopt.suite.inventory import NO_TESTS
from pytest_promptopt.suite.provider import Provider
from pytest_promptopt.suite.role import Brief, Role

if TYPE_CHECKING:
    from pytest_promptopt.prompts.proposals import Proposal
    from pytest_promptopt.rollouts.runner import Runner


class Leader(Role):
    def __init__(self, session: pytest.Session, cleanup: ExitStack) -> None:
        config = session.config
        if nodes.is_controller(config):
            session.perform_collect()  # xdist leaves it out, but the hooks and the search run here.
        self.collection_failed = bool(session.testsfailed)
        super().__init__(session, cleanup)
        self.checked: dict[str, Checked] = {}
        self.proposals: list[Proposal] = []  # Those being applied.
        self.searched: Summary | None = None
        self.display = Display(session)
        self.provider = Provider(config, self.settings)
        self.client = Client(
            config.rootpath,
            self.provider.complete,
            budget=Budget(self.settings.max_calls, self.settings.max_cost),
            workers=self.settings.workers,
            explain_miss=self._explain_miss if self.settings.offline else None,
            live=self.settings.live,
        )
        self._cleanup = cleanup
        self._nodes: list[Any] = []
        self._next: tuple[str, Brief | None] | None = None  # What the nodes were last told.
        cleanup.callback(self.client.close)
        cleanup.callback(self._write_recording)
        config.pluginmanager.register(self, "promptopt-leader")

    def fetch(self, order: Order, send: Send | None = None) -> tuple[Answer, bool]:
        return self.client.fetch(order, send)

    @cached_property
    def runner(self) -> "Runner":
        from pytest_promptopt.rollouts.pool import Pool
        from pytest_promptopt.rollouts.runner import Runner

        pool = Pool(self.config, self.fetch, self.settings.workers)
        self._cleanup.callback(pool.close)
        return Runner(pool, {test.id for test in self.inventory.tests.values() if test.serial})

    def spending(self) -> Spending:
        budget = self.client.budget
        stored = max(0, len(self.client.used) - budget.calls)
        return Spending(budget.calls, budget.cost, budget.unpriced, stored)

    def is_required(self, test: str) -> bool:
        return test in self.inventory.tests and self.inventory.tests[test].required

    def command(self, action: str) -> str:
        """The next command, with this run's own paths and models, which it needs too."""
        flags = self.config.option
        words = ["pytest", *flags.file_or_dir, f"--promptopt-{action}"]
        words += [f"--promptopt-model={model}" for model in flags.promptopt_model or []]
        for name in ("judge_model", "api_base"):
            if value := getattr(flags, f"promptopt_{name}"):
                words.append(f"--promptopt-{name.replace('_', '-')}={keys.public_url(value)}")
        if action == "apply" and flags.promptopt_offline:
            words.append("--promptopt-offline")
        return shlex.join(words)

    def begin(self) -> None:
        if nodes.is_controller(self.config):
            nodes.each_channel(self.config, self._attach)
            self._cleanup.callback(self._tell_nodes, "stop")
        settings = self.settings
        if self.collection_failed and not self.config.option.continue_on_collection_errors:
            return self._run(Brief())  # pytest stops at once, and says why.
        self._load_recordings()
        idle.watch(self)
        if settings.optimizer or settings.apply:
            from pytest_promptopt.suite import applying, optimize

            if settings.apply and (not settings.optimizer or applying.half_applied(self)):
                found = applying.pending(self.config.rootpath, self.inventory)
            else:
                found = optimize.search(self)
            if not (settings.apply and found):
                return self._tell_nodes("stop")
            self.proposals = found
            self.runner.pool.close()
        traded = frozenset(test for proposal in self.proposals for test in proposal.traded)
        return self._run(Brief({p.prompt: p.new for p in self.proposals}, traded))

    def end(self, *, complete: bool) -> None:
        summary = self.searched
        if self.settings.accept and complete and not self.inventory.tests and not self.checked:
            raise PromptoptError(NO_TESTS)
        if self.runs_tests and (self.checked or self.inventory.prompts or self.settings.reports):
            from pytest_promptopt.suite.conclusion import Conclusion

            if "runner" in vars(self):
                self.runner.pool.workers.clear()  # The nodes have ended with the ordinary run.
            summary = Conclusion(self).summary(complete)
        if summary:
            notes = (*summary.notes, *self.client.close(), *self._disturbances())
            self.display.show(msgspec.structs.replace(summary, notes=notes), self.settings.reports)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if checked := vars(report).pop(CHECKED, None):
            if isinstance(checked, str):
                checked = msgspec.json.decode(checked, type=Checked)
            self.checked[checked.test] = checked

    def _run(self, brief: Brief) -> None:
        self.run_tests(brief)
        self._tell_nodes("run", brief)

    def _attach(self, channel: Any) -> None:
        self._nodes.append(link := self.runner.pool.attach(channel).link)
        if self._next:
            link.tell(*self._next)

    def _tell_nodes(self, kind: str, brief: Brief | None = None) -> None:
        if self._next is None:
            self._next = kind, brief
            for link in self._nodes:
                link.tell(kind, brief)

    def _load_recordings(self) -> None:
        for path in self.settings.replay:
            if (data := snapshots.read(path)) is not None:
                self.client.replay(parse_calls(data, path), str(path))
            elif path != self.settings.record:
                raise PromptoptError(f"promptopt_replay lists {path}, which does not exist.")
        for file in dict.fromkeys(self.inventory.file_id(item.path) for item in self.session.items):
            self.accepted.results(file)
            recorded = self.accepted.calls(file).values()
            self.client.replay((call for calls in recorded for call in calls), file)

    def _write_recording(self) -> None:
        if self.settings.record and self.client.used:
            files.write(self.settings.record, format_calls(list(self.client.used.values())))

    def _disturbances(self) -> list[str]:
        return [
            f"{function} gave other results beside other tests than alone, so it was run serially. "
            "Mark it @pytest.mark.promptopt(serial=True)."
            for function in (self.runner.disturbed if "runner" in vars(self) else [])
        ]

    def _explain_miss(self, order: Order) -> str:
        if self.settings.optimizer:
            return (
                "The search needs a reply that is not stored, and the run is offline. "
                "To ask the model, run it without --promptopt-offline."
            )
        request = keys.without_secrets(order.request)
        parts, names = self.tracer.keys.parts(request).split(), keys.part_names(request)
        differences = [
            [name for name, new, old in zip(names, parts, olds, strict=False) if new != old]
            or ["the number of messages or calls"]
            for olds in (call.parts.split() for call in self.accepted.calls_of(order.test))
        ]
        path = snapshots.folder_of(order.test.partition("::")[0]) / snapshots.CALLS
        cause = f"this test has no recorded reply in {path}"
        if differences:
            nearest = min(differences, key=len)
            cause = f"{path} is stale: the request differs in {' and '.join(nearest)}"
            if "the endpoint" in nearest:
                cause += f" ({request.endpoint or 'none is set'}). Configure the recorded one"
        return f"The run is offline, and {cause}.\nTo record it, run with a model: {ACCEPT}"
