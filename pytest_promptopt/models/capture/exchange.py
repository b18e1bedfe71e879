"""One request of the app's: put to the listener, and answered as the provider would answer."""

from collections.abc import Callable
from datetime import timedelta
from types import ModuleType
from typing import Any

import msgspec

from pytest_promptopt.errors import BadReply, CallError
from pytest_promptopt.models import intercept
from pytest_promptopt.models.call import NO_MODEL, Request
from pytest_promptopt.models.capture import (
    chat,
    embeddings,
    forced,
    messages,
    responses,
    traffic,
    wire,
)
from pytest_promptopt.models.capture.attempt import MALFORMED, Attempt, stored_body
from pytest_promptopt.models.capture.wire import Api, Stream

_FORMATS: dict[str, tuple[Api, Stream | None]] = {
    "/chat/completions": (chat, chat),
    "/responses": (responses, responses),
    "/v1/messages": (messages, messages),
    "/embeddings": (embeddings, None),
}
# In words and a code that litellm and apps look for.
_OVERFLOW = "The prompt is too long for this model's maximum context length. "


class Exchange:
    def __init__(
        self, httpx: ModuleType, sent: Any, listener: intercept.Listener, keyless: bool
    ) -> None:
        self.httpx, self.sent, self.listener, self.keyless = httpx, sent, listener, keyless
        self.endpoint = traffic.endpoint(sent.url)
        try:
            self.request = self._read()
        except MALFORMED:
            self.request = None

    @property
    def is_ours(self) -> bool:
        """A call that cannot be replayed goes its own way, unless nothing may be spent."""
        return self.request is not None or self.listener.offline

    def _read(self) -> Request | None:
        path = self.sent.url.path.rstrip("/")
        known = next((ending for ending in _FORMATS if path.endswith(ending)), None)
        self.asked = msgspec.json.decode(traffic.content(self.sent))
        if known is None or self.asked.get("background"):
            return None
        self.api, self.stream = _FORMATS[known]
        conversation, params = self.api.split(wire.omit(self.asked, "model"))
        return Request(
            self.asked.get("model") or NO_MODEL,
            conversation,
            traffic.without_tool_logins(params),
            self.endpoint,
            "embedding" if known == "/embeddings" else "task",
        )

    def respond(self, fetch: Callable[[Any], Any]) -> Any:
        """`fetch` sends a request through the app's transport, and reads the whole response."""
        if self.request is None:
            message = (
                f"The app called {self.endpoint}, which cannot be replayed, and this run is "
                "offline. Mock that call in the test: only chat, Responses, Anthropic messages "
                "and embeddings are recorded."
            )
            self.listener.fail(message)
            return self._refusal(message, "promptopt")
        attempt = Attempt(self.httpx, self.sent, fetch, self.api, self.stream, self.keyless)
        try:
            answer = self.listener.ask(self.request, attempt.send)
        except BadReply as error:
            return self._refusal(_OVERFLOW + str(error), "context_length_exceeded")
        except CallError as error:
            return self._refusal(str(error), "promptopt")
        if "body" in answer.extra:
            stored = stored_body(answer)
        else:
            stored = forced.body(self.api, answer.text, self.request.model)
        body = self.api.restore(stored, self.asked)
        if self.stream and self.asked.get("stream"):
            events = wire.format_events(self.stream.unfold(body))
            return self._response(200, "text/event-stream", events)
        return self._response(200, "application/json", msgspec.json.encode(body))

    def _refusal(self, message: str, code: str) -> Any:
        """An SDK would sleep and retry after an exception, but gives up at once on a 400."""
        error = {"type": "invalid_request_error", "code": code, "message": message}
        body = msgspec.json.encode({"type": "error", "error": error})
        return self._response(400, "application/json", body)

    def _response(self, status: int, content_type: str, data: bytes) -> Any:
        response = self.httpx.Response(
            status,
            headers={"content-type": content_type},
            stream=self.httpx.ByteStream(data),
            request=self.sent,
        )
        response.elapsed = timedelta(0)
        return response
