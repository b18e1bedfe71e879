"""Calling a model, in a test or in production."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from pytest_promptopt.errors import BadReply
from pytest_promptopt.models import intercept
from pytest_promptopt.models.call import CONTEXT_OVERFLOW, Message, Purpose, Request
from pytest_promptopt.models.messages import plain, to_messages
from pytest_promptopt.models.reply import Reply, to_reply

Input = str | Sequence[Mapping[str, Any]]


class LLM:
    """A model by its litellm name, or `local/...`.

    Inside a test its calls are cached, recorded and capped. Elsewhere they go straight to the
    provider, with retries, and nothing is written to disk.
    """

    purpose: Purpose = "task"

    def __init__(self, model: str, api_base: str | None = None) -> None:
        self.model = model
        self.api_base = api_base

    def __repr__(self) -> str:
        return "llm"  # It appears in assertion messages, which must not vary between runs.

    def __call__(
        self,
        text_or_messages: Input,
        /,
        *,
        system: Input | None = None,
        model: str | None = None,
        schema: Any = None,
        tools: Sequence[Any] = (),
        **params: Any,
    ) -> Reply:
        """Send one message or a conversation. Other keywords go to the provider.

        `schema` is a Pydantic model, and fills `Reply.parsed`. Functions in `tools` are run until
        the model answers. A reply that does not parse, or never comes, raises AssertionError.
        """
        __tracebackhide__ = True
        messages = [*to_messages(system or [], "system"), *to_messages(text_or_messages, "user")]
        ask = partial(self._ask, str(model or self.model), params)
        if schema is None and not tools:
            return ask(messages)
        from pytest_promptopt.models import schemas, tool_loop

        if schema is not None:
            params["response_format"] = schemas.response_format(schema)
        reply = tool_loop.converse(ask, messages, tools) if tools else ask(messages)
        if schema is not None:
            reply.parsed = schemas.parse(schema, reply)
        return reply

    async def acall(self, text_or_messages: Input, /, **options: Any) -> Reply:
        """The same call, without blocking the event loop."""
        return await intercept.in_thread(partial(self, text_or_messages, **options))

    def _ask(
        self, model: str, params: dict[str, Any], messages: list[Message], **more: Any
    ) -> Reply:
        __tracebackhide__ = True
        sent = plain(params | more)
        endpoint = sent.pop("api_base", self.api_base)
        if model.startswith("local/"):
            endpoint = None
        request = Request(model, list(messages), sent, endpoint, self.purpose)
        if listener := intercept.current():
            return to_reply(listener.ask(request))
        from pytest_promptopt.models import providers, retries

        answer = retries.Throttle(1).call(partial(providers.complete, request), model)
        if answer.finish_reason == CONTEXT_OVERFLOW:
            raise BadReply(f"The request is too long for {model}.")
        return to_reply(answer)
