"""One real attempt at an app's call, and the form in which its response is stored."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import msgspec

from pytest_promptopt.errors import CallError, Transient
from pytest_promptopt.models.call import CONTEXT_OVERFLOW, Answer
from pytest_promptopt.models.capture import keys, traffic
from pytest_promptopt.models.capture.wire import Api, Json, Stream, parse_events
from pytest_promptopt.models.faults import error_in, from_status, is_overflow, status_of
from pytest_promptopt.models.recordings import ACCEPT

MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
_TEXT = {"$answer": "text"}  # Stands for the answer's text in a stored body, to keep it once.
_WORTH_A_STAND_IN = 20
_BYTES_PER_TOKEN = 4


@dataclass
class Attempt:
    httpx: ModuleType
    sent: Any
    fetch: Callable[[Any], Any]
    api: Api
    stream: Stream | None
    keyless: bool

    def send(self) -> Answer:
        response = self._fetch()
        if not response.is_success:
            return self._fault(response.status_code, response.text, response)
        try:
            body = self._body(response)
            if error := error_in(body):
                return self._fault(status_of(error), msgspec.json.encode(error).decode(), response)
            return self._answer(body)
        except MALFORMED:
            raise Transient(self._about(f"sent no readable reply: {response.text[:200]}")) from None

    def _fetch(self) -> Any:
        if self.keyless and not traffic.is_loopback(self.sent.url):
            raise self._no_key()
        try:
            return self.fetch(self.sent)
        except (self.httpx.LocalProtocolError, self.httpx.UnsupportedProtocol):
            # The exception's own text would quote the header that holds the key.
            problem = "was not called: look for a stray space or line break in the key and the URL."
            raise CallError(self._about(problem)) from None
        except (self.httpx.RequestError, OSError) as error:
            raise Transient(self._about(f"did not answer: {error!r}")) from None
        except (
            Exception
        ) as error:  # The app closed its loop, say: retrying would blame the provider.
            raise CallError(self._about(f"was called, but the app broke off: {error!r}")) from None

    def _body(self, response: Any) -> Any:
        if self.stream is None or response.content.lstrip().startswith(b"{"):
            return msgspec.json.decode(response.content)
        events = parse_events(response.content)
        for event in events:
            if (error := error_in(event)) or event.get("type") == "error":
                return {"error": error or event}
        if body := self.stream.fold(events):
            return body
        raise Transient(self._about("cut its reply off before the end."))

    def _answer(self, body: Json) -> Answer:
        answer, stored = self.api.read(body), self.api.strip(body)
        if not answer.input_tokens:  # Streams often have no usage, and are not free for that.
            said = msgspec.json.encode([answer.text, answer.tool_calls])
            answer = msgspec.structs.replace(
                answer,
                input_tokens=len(self.sent.content) // _BYTES_PER_TOKEN,
                output_tokens=len(said) // _BYTES_PER_TOKEN,
            )
        if len(answer.text) > _WORTH_A_STAND_IN:
            stored = _swap(stored, answer.text, _TEXT)
        login = keys.login(traffic.sdk(self.sent), traffic.secrets(self.sent))
        return msgspec.structs.replace(answer, extra={"sdk_login": login, "body": stored})

    def _fault(self, status: int, detail: str, response: Any) -> Answer:
        if self.keyless and status in (401, 403):
            raise self._no_key()
        if status != 429 and is_overflow(detail):
            return Answer("", CONTEXT_OVERFLOW)
        raise from_status(status, self._masked(detail), response.headers.get("retry-after"))

    def _no_key(self) -> CallError:
        name = keys.login(traffic.sdk(self.sent), [keys.PLACEHOLDER])
        advice = f"Set {keys.USUAL.get(name, name)} and run: {ACCEPT}"
        return CallError(self._about(f"must be asked for a reply, and there is no key. {advice}"))

    def _about(self, problem: str) -> str:
        return f"{traffic.endpoint(self.sent.url)} {self._masked(problem)}"

    def _masked(self, text: str) -> str:
        for secret in traffic.secrets(self.sent):
            text = text.replace(secret, "***")
        return text


def stored_body(answer: Answer) -> Json:
    body: Json = answer.extra["body"]
    return _swap(body, _TEXT, answer.text) if len(answer.text) > _WORTH_A_STAND_IN else body


def _swap(value: Any, old: object, new: object) -> Any:
    if value == old:
        return new
    if isinstance(value, dict):
        return {name: _swap(item, old, new) for name, item in value.items()}
    return [_swap(item, old, new) for item in value] if isinstance(value, list) else value
