"""An app gets from a captured call what it would have got from the provider."""

import asyncio
import json
import subprocess
import sys
import threading
from contextlib import contextmanager

import anthropic
import httpx
import httpx2
import msgspec
import openai
import pytest
from sdk_server import ARGUMENTS, CHATTER, NOW, Provider

from pytest_promptopt.errors import BadReply, CallError, Transient
from pytest_promptopt.models import capture, intercept
from pytest_promptopt.models.call import CONTEXT_OVERFLOW, Answer, message_text
from pytest_promptopt.models.capture.keys import PLACEHOLDER

KEY = "sk-secret-0123456789"
SYSTEM = "Private instructions."
USER = [{"role": "user", "content": "Private question?"}]
SCHEMA = {"type": "object", "description": "Private tool."}


class Listener:
    """Makes one attempt at each new request, and keeps its answer as JSON."""

    offline = False

    def __init__(self):
        self.requests, self.answers, self.errors, self.stored = [], [], [], {}

    def ask(self, request, send):
        self.requests.append(request)
        key = msgspec.json.encode(request)
        try:
            with intercept.paying():
                self.stored[key] = self.stored.get(key) or msgspec.json.encode(send())
        except CallError as error:
            self.errors.append(error)
            raise
        self.answers.append(msgspec.json.decode(self.stored[key], type=Answer))
        if self.answers[-1].finish_reason == CONTEXT_OVERFLOW:
            raise BadReply("too long")
        return self.answers[-1]

    def fail(self, message):
        self.errors.append(message)


@contextmanager
def listening():
    undo = capture.install()
    intercept.listener = Listener()
    try:
        yield intercept.listener
    finally:
        intercept.listener = None
        undo()


@pytest.fixture
def server():
    provider = Provider()
    yield provider
    provider.stop()


@pytest.fixture
def heard():
    with listening() as listener:
        yield listener


def gpt(server, cls=openai.OpenAI, api_key=KEY, **options):
    return cls(base_url=f"{server.url}/v1", api_key=api_key, **options)


def ask_chat(server, stream=False, tools=False, **params):
    if tools:
        params["tools"] = [{"type": "function", "function": {"name": "w", "parameters": SCHEMA}}]
    params |= {"model": "m", "messages": [{"role": "system", "content": SYSTEM}, *USER]}
    with gpt(server) as client:
        if not stream:
            return client.chat.completions.create(**params)
        with client.chat.completions.stream(stream_options={"include_usage": True}, **params) as s:
            return s.get_final_completion()


def ask_responses(server, stream=False, tools=False, **params):
    if tools:
        params["tools"] = [{"type": "function", "name": "w", "parameters": SCHEMA}]
    params |= {"model": "m", "instructions": SYSTEM, "metadata": {"who": "Private person"}}
    with gpt(server) as client:
        if not stream:
            return client.responses.create(**{"input": USER[0]["content"]} | params)
        with client.responses.stream(input=USER, **params) as events:
            return events.get_final_response()


def ask_messages(server, stream=False, tools=False, **params):
    if tools:
        params["tools"] = [{"name": "w", "input_schema": SCHEMA}]
        params["thinking"] = {"type": "adaptive"}
    params = {"model": "m", "max_tokens": 50, "system": SYSTEM, "messages": USER} | params
    with anthropic.Anthropic(base_url=server.url, api_key=KEY) as client:
        if not stream:
            return client.messages.create(**params)
        with client.messages.stream(**params) as events:
            return events.get_final_message()


each_api = pytest.mark.parametrize("ask", [ask_chat, ask_responses, ask_messages])
REFUSED = (openai.BadRequestError, anthropic.BadRequestError)


def timeless(result):
    times = {"created", "created_at", "completed_at"}
    return json.loads(result.model_dump_json(exclude=times, exclude_none=True, warnings=False))


@each_api
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("tools", [False, True])
def test_a_replay_equals_the_providers_response(server, ask, stream, tools):
    direct = timeless(ask(server, stream, tools))
    server.seen.clear()
    with listening() as heard:
        assert timeless(ask(server, stream, tools)) == direct
        assert timeless(ask(server, stream, tools)) == direct
    assert len(server.seen) == 1
    request, answer = heard.requests[0], heard.answers[0]
    assert request.messages == [{"role": "system", "content": SYSTEM}, *USER]
    assert (answer.input_tokens, answer.output_tokens) == (11, 7)
    assert answer.text == ("" if tools else CHATTER)
    assert [call["function"]["arguments"] for call in answer.tool_calls] == [ARGUMENTS] * tools
    assert answer.finish_reason == ("tool_calls" if tools else "stop")
    (stored,) = map(bytes.decode, heard.stored.values())
    for private in ("Private", KEY, "cookie", str(NOW)[:-1]):
        assert private not in stored
    assert stored.count("Thanks for writing") == (not tools)


def test_a_replayed_stream_comes_in_pieces_and_is_not_free_without_usage(server, heard):
    with gpt(server) as client:
        chunks = list(client.chat.completions.create(model="m", messages=USER, stream=True))
        events = list(client.responses.create(model="m", input="Hi", stream=True))
    pieces = [chunk.choices[0].delta.content or "" for chunk in chunks]
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert "".join(pieces) == "".join(deltas) == CHATTER
    assert min(len(pieces), len(deltas)) > 5
    assert min(heard.answers[0].input_tokens, heard.answers[0].output_tokens) > 0


@pytest.mark.parametrize("given", ["one", ["one", "three"], [[1, 2, 3]]])
@pytest.mark.parametrize("params", [{}, {"encoding_format": "float"}])
def test_embeddings_keep_every_digit(server, given, params):
    with gpt(server) as client:
        direct = client.embeddings.create(model="e", input=given, **params)
        with listening() as heard:
            assert client.embeddings.create(model="e", input=given, **params) == direct
    assert [request.purpose for request in heard.requests] == ["embedding"]


def test_async_calls_run_side_by_side(server, heard):
    async def main():
        async with (
            gpt(server, openai.AsyncOpenAI) as one,
            gpt(server, openai.AsyncOpenAI, http_client=openai.DefaultAioHttpClient()) as two,
            anthropic.AsyncAnthropic(base_url=server.url, api_key=KEY) as claude,
        ):
            async with claude.messages.stream(model="m", max_tokens=9, messages=USER) as stream:
                streamed = await stream.get_final_text()
            asks = [
                c.responses.create(model="m", input=f"{n}") for n, c in enumerate([one, two] * 30)
            ]
            return {streamed, *(reply.output_text for reply in await asyncio.gather(*asks))}

    assert asyncio.run(main()) == {CHATTER}
    assert len(heard.answers) == len(server.seen) == 61


def test_a_call_that_the_app_abandons_is_not_the_providers_fault(server, heard):
    arrived, released = threading.Event(), threading.Event()
    server.faults.append(lambda events: arrived.set() or (released.wait(30) and []))

    async def main():
        client = gpt(server, openai.AsyncOpenAI)
        call = asyncio.create_task(client.responses.create(model="m", input="Hi", stream=True))
        await asyncio.to_thread(arrived.wait, 30)
        call.cancel()

    before = set(threading.enumerate())
    asyncio.run(main())
    released.set()
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    assert len(heard.requests) == 1
    assert not heard.errors and not heard.stored


def test_tool_results_read_as_chat_and_chains_replay(server, heard):
    def converse():
        first = ask_responses(server, tools=True)
        result = {"type": "function_call_output", "call_id": first.output[0].call_id}
        ask_responses(server, previous_response_id=first.id, input=[result | {"output": "sunny"}])
        blocks = ask_messages(server, tools=True).content
        result = {"type": "tool_result", "tool_use_id": blocks[1].id, "content": "sunny"}
        turns = [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
        ask_messages(server, messages=USER + turns)

    converse()
    converse()
    assert len(server.seen) == 4
    assert server.seen[1]["previous_response_id"] == "id1"
    for request in heard.requests[1], heard.requests[3]:
        assert (request.messages[-1]["role"], message_text(request.messages[-1])) == (
            "tool",
            "sunny",
        )
    assert heard.requests[3].messages[-2]["tool_calls"][0]["function"]["arguments"] == ARGUMENTS


def test_a_request_holds_no_credential(server, heard):
    url = server.url.replace("//", f"//user:{KEY}@")
    options = {"api_key": KEY, "api_version": "2025-01-01", "default_query": {"code": KEY}}
    with openai.AzureOpenAI(azure_endpoint=url, **options) as azure:
        azure.chat.completions.create(model="mine", messages=USER)
    ask_responses(server, extra_body={"tools": [{"type": "mcp", "authorization": KEY}]})
    assert heard.requests[0].endpoint == (
        f"{server.url}/openai/deployments/mine/chat/completions?api-version=2025-01-01"
    )
    assert KEY not in str(heard.stored)
    assert server.seen[1]["tools"][0]["authorization"] == KEY


@each_api
@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (429, "slow down", Transient),
        (503, "busy", Transient),
        (200, "upstream fell over", Transient),
        (429, "insufficient_quota", CallError),
        (401, f"Incorrect API key: {KEY}", CallError),
    ],
)
def test_a_fault_is_classed_and_the_sdk_does_not_retry(server, heard, ask, status, message, kind):
    server.faults.append((status, {"error": {"message": message}}, {"Retry-After": "7"}))
    with pytest.raises(REFUSED, match=message.replace(KEY, "")) as raised:
        ask(server)
    (error,) = heard.errors
    assert isinstance(error, Transient) == (kind is Transient)
    assert kind is CallError or error.retry_after == 7
    assert KEY not in f"{error} {raised.value}"
    assert len(server.seen) == 1


@each_api
@pytest.mark.parametrize(
    "damage",
    [
        lambda events: events[:3],
        lambda events: [],
        lambda events: [*events[:3], {"type": "error", "error": {"message": "overloaded"}}],
    ],
)
def test_a_stream_that_stops_short_is_a_fault(server, heard, ask, damage):
    server.faults.append(damage)
    with pytest.raises(REFUSED):
        ask(server, stream=True)
    assert [type(error) for error in heard.errors] == [Transient]
    assert not heard.stored


def test_a_stopped_server_is_a_fault_and_a_damaged_key_is_not_shown(server, heard):
    with gpt(server, api_key=f"{KEY} ") as client, pytest.raises(REFUSED, match="stray space"):
        client.responses.create(model="m", input="Hi")
    server.stop()
    with pytest.raises(REFUSED, match="did not answer"):
        ask_messages(server)
    assert [type(error) for error in heard.errors] == [CallError, Transient]
    assert KEY not in str(heard.errors)


def test_an_overflow_is_an_answer(server, heard):
    server.faults.append((400, {"error": {"message": "prompt is too long: 9 tokens > 8 maximum"}}))
    with pytest.raises(openai.BadRequestError) as raised:
        ask_chat(server)
    assert raised.value.code == "context_length_exceeded"
    assert heard.answers == [Answer("", CONTEXT_OVERFLOW)]


def test_redirects_are_followed_and_the_apps_hooks_run_on_replay(server, heard):
    server.faults.append((307, {}, {"Location": "/v2/responses"}))
    statuses = []
    hooks = {"response": [lambda response: statuses.append(response.status_code)]}
    with gpt(server, http_client=openai.DefaultHttpxClient(event_hooks=hooks)) as client:
        for _ in range(2):
            assert client.responses.create(model="m", input="Hi").output_text == CHATTER
    assert (statuses, len(server.seen)) == ([200, 200], 2)


def test_other_traffic_is_left_alone(server, heard):
    heard.offline = True
    lookalike = {"model": "m", "messages": USER}
    for http in httpx, httpx2:
        for path in "/v1/messages", "/v1/chat/completions", "/orders":
            response = http.post(server.url + path, json=lookalike, auth=("me", KEY))
            assert response.cookies["private-cookie"] == "1"
    mock = httpx2.MockTransport(lambda request: httpx2.Response(200, json={"id": "mocked"}))
    with gpt(server, http_client=httpx2.Client(transport=mock)) as client:
        assert client.chat.completions.create(**lookalike).id == "mocked"
    assert heard.requests == heard.errors == []


def test_a_call_that_cannot_be_replayed_is_refused_only_offline(server, heard):
    with gpt(server) as client:
        assert client.audio.transcriptions.create(model="w", file=b"RIFF").text == "not a model"
        heard.offline = True
        with pytest.raises(REFUSED):
            client.audio.transcriptions.create(model="w", file=b"RIFF")
    assert "/v1/audio/transcriptions, which cannot be replayed" in heard.errors[0]
    assert len(server.seen) == 1


def test_a_stand_in_key_is_never_sent(server, heard):
    proxied = openai.DefaultHttpxClient(proxy=server.url)  # Nothing can leave the loopback.
    remote = openai.OpenAI(
        base_url="http://provider.invalid", api_key=PLACEHOLDER, http_client=proxied
    )
    with remote, gpt(server, api_key=PLACEHOLDER) as local:
        with pytest.raises(REFUSED, match=r"there is no key\. Set OPENAI_API_KEY"):
            remote.responses.create(model="m", input="Hi")
        assert not server.seen
        local.responses.create(model="m", input="A local server may need none.")
        intercept.listener = None
        remote.responses.create(model="m", input="From a test that uses no prompt.")
    assert server.keys == [None, None]


def test_clients_are_patched_when_imported_and_not_before():
    script = """if True:
        import sys
        from pytest_promptopt.models.capture import keys
        assert "msgspec" not in sys.modules
        from pytest_promptopt.models import capture
        finders, undo = list(sys.meta_path), capture.install()
        assert not {"httpx", "httpx2", "aiohttp", "openai", "litellm"} & set(sys.modules)
        import httpx2
        assert "promptopt" in httpx2.Client._send_single_request.__module__
        undo()
        assert "promptopt" not in httpx2.Client._send_single_request.__module__
        assert sys.meta_path == finders
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
