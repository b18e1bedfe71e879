"""Paying for a reply: the users' hooks first, and litellm last."""

import copy
import zlib
from typing import Any

import pytest

from pytest_promptopt.errors import CallError
from pytest_promptopt.models import keys
from pytest_promptopt.models.budget import require_price
from pytest_promptopt.models.call import Answer, Message, Request
from pytest_promptopt.models.client import Order
from pytest_promptopt.models.reply import to_answer, to_reply
from pytest_promptopt.suite.settings import Settings


class Provider:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self.needed_later: list[str] = []  # Models to check before the first call is paid for.
        self._hook = config.hook.pytest_promptopt_complete
        self._settings = settings
        config.pluginmanager.register(self, "promptopt-provider")

    @property
    def has_user_hooks(self) -> bool:
        return len(self._hook.get_hookimpls()) > 1

    def complete(self, order: Order) -> Answer:
        request = order.request
        params = dict(
            request.params, **({"api_base": request.endpoint} if request.endpoint else {})
        )
        if request.model.startswith("local/"):
            params.setdefault("seed", zlib.crc32(order.key.encode()) >> 1)
            if keys.sample_of(order.key):  # It is greedy by default, and would say the same again.
                params.setdefault("temperature", 0.7)
        try:
            messages = copy.deepcopy(request.messages)
            reply = self._hook(model=request.model, messages=messages, params=params)
        except CallError:
            raise
        except (Exception, pytest.fail.Exception) as error:
            from pytest_promptopt.models.faults import redact

            cause = redact(f"{type(error).__name__}: {error}")
            raise CallError(f"pytest_promptopt_complete raised {cause}") from error
        if not isinstance(reply, str):
            raise CallError(f"pytest_promptopt_complete must return a str or None: {reply!r:.80}")
        return to_answer(reply)

    @pytest.hookimpl(trylast=True)
    def pytest_promptopt_complete(
        self, model: str, messages: list[Message], params: dict[str, Any]
    ) -> str:
        from pytest_promptopt.models import providers

        endpoint = params.pop("api_base", None)
        for name in dict.fromkeys([model, *(() if self.has_user_hooks else self.needed_later)]):
            if not name.startswith("local/"):
                providers.route(Request(name, [], params, endpoint))
            if self._settings.max_cost is not None:
                require_price(name)
        return to_reply(providers.complete(Request(model, messages, params, endpoint)))
