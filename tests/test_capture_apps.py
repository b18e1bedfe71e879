"""An unchanged app on each SDK goes through search, accept and an offline gate."""

import json
import shutil
import time
from pathlib import Path

# pytester forgets what a run imports: these are slow to import again, and numpy cannot be.
import anthropic.resources  # noqa: F401
import httpcore2  # noqa: F401  # httpx2 keeps the exception classes that it saw first.
import numpy  # noqa: F401
import openai.resources  # noqa: F401
import pytest
from sdk_server import Provider

KEY = "sk-secret-0123456789"
BETTER = "Reply with the LABEL only."
CONFTEST = f"""
import pytest_promptopt as promptopt

system = promptopt.prompt(attr="bot.SYSTEM", tests="test_bot.py::*")

def pytest_promptopt_complete():
    with open("rewrites", "a") as tally:
        tally.write("|")
    return "<prompt>{BETTER}</prompt>"
"""
TESTS = """
import pytest
import bot

@pytest.mark.parametrize("ticket", ["Charged twice", "Wrong invoice", "Card declined"])
def test_route(ticket):
    assert bot.route(ticket) == "billing"
"""
APPS = {
    "openai": """
import openai

SYSTEM = "Route the ticket."
client = openai.OpenAI(base_url="URL/v1")

def route(ticket):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": ticket}]
    reply = client.chat.completions.create(model="gpt-4o", messages=messages)
    return reply.choices[0].message.content
""",
    "responses": """
import asyncio
import openai

SYSTEM = "Route the ticket."

async def ask(ticket):
    async with openai.AsyncOpenAI(base_url="URL/v1") as client:
        first = await client.responses.create(model="gpt-4o", input=ticket)
        async with client.responses.stream(
            model="gpt-4o", instructions=SYSTEM, input="So?", previous_response_id=first.id
        ) as stream:
            return (await stream.get_final_response()).output_text

def route(ticket):
    return asyncio.run(ask(ticket))
""",
    "anthropic": """
import os
import anthropic

SYSTEM = "Route the ticket."
client = anthropic.Anthropic(base_url="URL", api_key=os.environ["CLAUDE_TOKEN"])

def route(ticket):
    messages = [{"role": "user", "content": ticket}]
    with client.messages.stream(model="m", max_tokens=9, system=SYSTEM, messages=messages) as s:
        return "".join(s.text_stream)
""",
}
SWALLOWING = """
import bot

def test_route():
    try:
        bot.route("Charged twice")
        bot.route("Wrong invoice")
    except Exception:
        pass
"""


@pytest.fixture
def server():
    provider = Provider()
    yield provider
    provider.stop()


@pytest.fixture
def app(pytester, server, monkeypatch):
    def make(name="openai", tests=TESTS):
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("CLAUDE_TOKEN", KEY[::-1])
        pytester.makeconftest(CONFTEST)
        pytester.makepyfile(bot=APPS[name].replace("URL", server.url), test_bot=tests)

    return make


def forget_keys(pytester, monkeypatch):
    shutil.rmtree(pytester.path / ".promptopt")
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("CLAUDE_TOKEN")


@pytest.mark.parametrize("name", APPS)
def test_search_accept_and_offline_gate(pytester, app, server, monkeypatch, name):
    app(name)
    search = ["--promptopt=gepa", "--promptopt-reflection-model=rewriter", "--promptopt-workers=1"]
    assert pytester.runpytest(*search, "--promptopt-report=found.json").ret == 0
    report = json.loads(Path("found.json").read_text("utf-8"))
    assert report["prompts"]["system"]["proposed"] == BETTER
    paid = len(server.seen)
    assert report["calls"] == paid + len(Path("rewrites").read_text())

    assert pytester.runpytest("--promptopt-apply").ret == 0
    assert len(server.seen) == paid
    assert BETTER in Path("bot.py").read_text("utf-8")
    everything = b"".join(f.read_bytes() for f in pytester.path.rglob("*") if f.is_file())
    assert KEY.encode() not in everything and KEY[::-1].encode() not in everything
    assert BETTER not in Path("__prompts__/test_bot/calls.jsonl").read_text("utf-8")

    server.stop()
    forget_keys(pytester, monkeypatch)
    for flags in ["--promptopt-offline"], []:
        result = pytester.runpytest(*flags)
        result.assert_outcomes(passed=3)
        assert result.ret == 0

    pytester.makepyfile(test_bot=TESTS.replace("(ticket) ==", "(ticket + '!') =="))
    result = pytester.runpytest("--promptopt-offline")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*message * (user)*", "*--promptopt-accept*"])


def test_calls_in_wide_fixtures_replay_for_any_one_test(pytester, app, server, monkeypatch):
    app(
        tests="""
        import pytest
        import bot

        @pytest.fixture(scope="session")
        def vector():
            return bot.client.embeddings.create(model="e", input="four").data[0].embedding

        @pytest.fixture(scope="module")
        def routed():
            yield bot.route("Charged twice")
            bot.route("Goodbye")

        @pytest.mark.parametrize("n", "abc")
        def test_route(vector, routed, n):
            assert (vector[0], routed) == (4, "billing")
        """
    )
    search = ["--promptopt=gepa", "--promptopt-reflection-model=rewriter", "--promptopt-workers=1"]
    assert pytester.runpytest(*search, "--promptopt-apply").ret == 0
    server.stop()
    forget_keys(pytester, monkeypatch)
    for selected, passed in ("test_bot.py", 3), ("test_bot.py::test_route[b]", 1):
        result = pytester.runpytest("--promptopt-offline", selected)
        result.assert_outcomes(passed=passed)
        assert result.ret == 0


@pytest.mark.parametrize(
    ("flag", "fault", "sent", "said"),
    [
        ("--promptopt-max-calls=1", None, 1, "*--promptopt-max-calls*"),
        ("-q", (401, {"error": {"message": f"Bad key {KEY}"}}), 1, "*answered 401*"),
    ],
)
def test_an_error_counts_even_if_the_app_swallows_it(
    pytester, app, server, flag, fault, sent, said
):
    app(tests=SWALLOWING)
    server.faults += filter(None, [fault])
    result = pytester.runpytest("--promptopt-accept", flag)
    assert result.ret != 0
    result.stdout.fnmatch_lines([said])
    assert KEY not in result.stdout.str()
    assert len(server.seen) == sent
    assert not Path("__prompts__").exists()


def test_passing_faults_are_retried_and_an_overflow_is_the_prompts_failure(pytester, app, server):
    app("anthropic")
    server.faults += [(400, {"error": {"message": "prompt is too long"}})]
    server.faults += [(529, {"error": {"message": "Overloaded"}}), lambda events: events[:4]]
    assert pytester.runpytest("--promptopt-accept", "--promptopt-workers=1").ret == 0
    assert len(server.seen) == 5
    server.stop()
    pytester.runpytest("--promptopt-offline").assert_outcomes(xfailed=3)


IMPATIENT = """
import asyncio
import openai

SYSTEM = "Reply with the LABEL."

async def ask(ticket):
    async with openai.AsyncOpenAI(base_url="URL/v1") as client:
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": ticket}]
        stream = await client.chat.completions.create(model="m", messages=messages, stream=True)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])

def route(ticket):
    try:
        return asyncio.run(asyncio.wait_for(ask(ticket), 1.5))
    except TimeoutError:
        return "other"
"""


def test_an_apps_own_deadline_is_an_error_and_a_search_asks_again(pytester, app, server):
    def stall(events):
        time.sleep(3)
        return events

    app()
    pytester.makepyfile(bot=IMPATIENT.replace("URL", server.url))
    server.faults.append(stall)
    result = pytester.runpytest("--promptopt-accept", "-k", "twice")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*while it waited for a model*"])
    assert not Path("__prompts__").exists()

    server.faults.append(stall)
    search = ["--promptopt=gepa", "--promptopt-reflection-model=rewriter", "--promptopt-workers=1"]
    pytester.runpytest(*search).stdout.fnmatch_lines(["Tests: 3 still passing*"])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("ending", [{"finish_reason": "error"}, {"error": {"code": 502}}])
def test_an_error_inside_a_reply_is_retried(pytester, app, server, stream, ending):
    app()
    source = IMPATIENT.replace("1.5", "60") if stream else APPS["openai"]
    pytester.makepyfile(bot=source.replace("URL", server.url).replace("Route the", "LABEL the"))
    failed = {"choices": [{"index": 0, "message": {"content": ""}, "delta": {}} | ending]}
    server.faults.append(
        (lambda events: [events[0], failed, "[DONE]"]) if stream else (200, failed)
    )
    pytester.runpytest("--promptopt-accept").assert_outcomes(passed=3)
    assert len(server.seen) == 4


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ('model="gpt-4o", n=8, max_tokens=500', "*could pass the cap of $0.01*"),
        ('model="my-finetune"', "*price of my-finetune is unknown*"),
    ],
)
def test_a_call_that_could_pass_the_cost_cap_is_not_made(pytester, app, server, arguments, said):
    app()
    pytester.makepyfile(bot=Path("bot.py").read_text("utf-8").replace('model="gpt-4o"', arguments))
    result = pytester.runpytest("--promptopt-max-cost=0.01")
    result.assert_outcomes(errors=3)
    result.stdout.fnmatch_lines([said])
    assert server.seen == []
