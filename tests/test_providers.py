"""Calls through litellm, to a real HTTP server on loopback."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest
from sdk_server import Provider
from toy import assert_one_clear_message, output

from benchmarks.simulator.server import Server
from benchmarks.simulator.world import SEED_PROMPT, World
from pytest_promptopt import LLM
from pytest_promptopt.models import retries

KEY = "sk-secret-1234567890"
MODELS = "--promptopt-model=openai/task", "--promptopt-reflection-model=openai/reflect"


class Scripted(Server):
    """The simulator's server, which first gives the queued errors."""

    def __init__(self, seed=0, **options):
        super().__init__(World(seed), **options)
        self.errors, self.times = [], []

    def complete(self, body):
        self.times.append(time.monotonic())
        if self.errors:
            status, message = self.errors.pop(0)
            return status, {"error": {"message": message}}
        return super().complete(body)


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module", autouse=True)
def _litellm_is_loaded():
    """Outside any inner run, which would unload it again."""
    with serving(Scripted()) as server:
        LLM("openai/task", server.url)("Ticket #1")


@pytest.fixture
def server():
    with serving(Scripted()) as server:
        yield server


@pytest.fixture
def tickets(toy, server, monkeypatch):
    monkeypatch.setattr(retries, "_backoff", lambda state: 0.01)
    toy.conftest(model=False)
    toy.write("naming.txt", SEED_PROMPT)
    toy.ini(f"promptopt_api_base = {server.url}")
    cases = [(server.world.ticket(n), server.world.expected(n)) for n in range(12)]
    toy.tests(f"""
        import pytest

        @pytest.mark.parametrize("ticket, queue", {cases}, ids=range(12))
        def test_route(naming, llm, ticket, queue):
            assert llm(ticket, system=naming) == queue
    """)
    return toy


def test_a_search_with_faults_ends_with_the_same_proposal(tickets, server):
    clean = tickets.search(*MODELS, "--promptopt-budget=60", "--promptopt-workers=3")
    assert clean.proposed and clean.report["calls"] == sum(server.counts.values())
    with serving(Scripted(fault_rate=0.2)) as faulty:
        tickets.ini(f"promptopt_api_base = {faulty.url}")
        result = tickets.search(*MODELS, "--promptopt-budget=60", "--promptopt-workers=3")
    assert faulty.counts["faults"] > 5
    assert (result.proposed, result.report["calls"]) == (clean.proposed, clean.report["calls"])


def test_the_cap_on_calls_holds_for_calls_of_every_kind(tickets, server):
    result = tickets.search(*MODELS, "--promptopt-max-calls=20")
    assert result.ret == 0 and sum(server.counts.values()) == result.report["calls"] == 20


def test_an_outage_is_neither_scored_nor_cached(tickets, server):
    server.errors = [(503, "down")] * retries.ATTEMPTS
    result = tickets.run("--promptopt-accept", *MODELS)
    result.assert_outcomes(errors=12)
    assert_one_clear_message(result, "keeps failing. The provider answered 503")
    assert len(server.times) == retries.ATTEMPTS and tickets.snapshots() == {}
    tickets.accept(*MODELS)
    assert server.counts["task"] == 12


def test_a_dead_provider_stops_a_search_with_the_cause(tickets):
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}/v1"
    result = tickets.search(*MODELS, f"--promptopt-api-base={url}", "--promptopt-workers=1")
    assert_one_clear_message(result, f"Could not reach {url}")


def test_retry_after_is_honoured(tickets, server):
    server.errors = [(429, "slow down")]
    tickets.run(*MODELS, "-k", "11")
    assert server.times[1] - server.times[0] >= 1


@pytest.mark.parametrize(
    ("status", "said", "message"),
    [
        (401, f"Incorrect API key provided: {KEY}", "Check the provider's API key"),
        (404, "no such model", "Check the model's name"),
        (429, "insufficient_quota", "quota is spent"),
    ],
)
def test_a_lasting_fault_is_not_retried(tickets, server, monkeypatch, status, said, message):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.errors = [(status, said)]
    result = tickets.run(*MODELS)
    assert_one_clear_message(result, message)
    assert len(server.times) == 1 and KEY not in output(result)


def test_a_request_that_is_too_long_is_a_failure_and_no_outage(tickets, server):
    server.errors = [(400, "This model's maximum context length is 8192 tokens")]
    result = tickets.run(*MODELS, "-k", "11")
    result.assert_outcomes(failed=1)
    assert "too long for openai/task" in output(result)


@pytest.mark.parametrize("how", ["ini", "environment"])
def test_two_endpoints_never_share_a_reply(tickets, server, monkeypatch, how):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving(Scripted(seed=1)) as other:
        for each in (server, other):
            tickets.ini(f"promptopt_api_base = {each.url}" if how == "ini" else "")
            monkeypatch.setenv("OPENAI_BASE_URL", each.url)
            tickets.run(*MODELS)
            assert each.counts["task"] == 12


def test_no_key_is_written_anywhere_or_is_part_of_a_request(tickets, server):
    source = tickets.read("test_words.py")
    tickets.tests(source.replace("naming)", "naming, api_key=__import__('os').environ['K'])"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("K", KEY)
        tickets.search(
            *MODELS,
            "--promptopt-budget=40",
            "--promptopt-apply",
            "--promptopt-record=all.jsonl",
            "--promptopt-report=report.html",
        )
        tickets.accept(*MODELS)
        files = [path for path in tickets.path.rglob("*") if path.is_file()]
        assert [path for path in files if KEY.encode() in path.read_bytes()] == []
        patch.setenv("K", "another")
        assert tickets.run("--promptopt-offline").ret == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--promptopt-model=openai/gpt-4o-mini -o promptopt_api_base=", "Set OPENAI_API_KEY"),
        ("--promptopt-model=gpt-nine -o promptopt_api_base=", "Unknown model 'gpt-nine'"),
        ("--promptopt-model=openai/task --promptopt-max-cost=1", "price of openai/task is unknown"),
    ],
)
def test_a_model_that_cannot_be_used_costs_nothing(
    tickets, server, monkeypatch, arguments, message
):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)  # Even a mistake must stay on this machine.
    assert_one_clear_message(tickets.run("--promptopt=gepa", *arguments.split()), message)
    assert server.times == []


def test_a_priced_search_states_its_estimate_and_keeps_under_the_cap(tickets):
    priced = "--promptopt-model=gpt-4o", "--promptopt-max-cost=0.042"
    result = tickets.search(*priced)
    assert "Estimated cost: $" in output(result) and "cap of $0.042" in output(result)
    assert result.ret == 0 and result.report["calls"] > 0


def test_production_code_needs_no_pytest_and_writes_nothing(server, tmp_path):
    program = (
        "import sys, pytest_promptopt as p;"
        f"llm = p.LLM('openai/task', api_base='{server.url}');"
        "print(llm('Ticket #1'), 'pytest' in sys.modules)"
    )
    command = [sys.executable, "-W", "error", "-c", program]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert printed.stdout.split() == [server.world.answer("Ticket #1"), "False"], printed.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("model", ["openai/task", "openrouter/some/task"])
@pytest.mark.parametrize("error", [{}, {"error": {"code": 502, "message": "upstream"}}])
def test_an_error_inside_a_reply_is_retried(toy, model, error):
    provider = Provider()
    choice = {"index": 0, "message": {"content": ""}, "finish_reason": "error"} | error
    provider.faults.append((200, {"id": "1", "model": "task", "choices": [choice]}))
    toy.conftest(model=False)
    toy.tests("def test_it(naming, llm): assert llm('LABEL', system=naming) == 'billing'")
    result = toy.run(f"--promptopt-model={model}", f"--promptopt-api-base={provider.url}/v1")
    provider.stop()
    result.assert_outcomes(passed=1)
    assert len(provider.seen) == 2
