"""The patch on httpx and httpx2. Every private name of theirs that we use is in this file.

It sits in the client, below the app's event hooks and above its transport, so it also sees the
SDKs' and litellm's aiohttp transports, and clients that were built before it.
"""

from collections.abc import Callable
from contextlib import ExitStack, aclosing, closing
from types import ModuleType
from typing import Any

from pytest_promptopt.models import intercept
from pytest_promptopt.models.capture import traffic
from pytest_promptopt.models.capture.exchange import Exchange
from pytest_promptopt.models.capture.imports import on_import

# These answer from inside the process: the test is calling its own app, or its own mock.
_IN_PROCESS = {"ASGITransport", "WSGITransport", "MockTransport", "_TestClientTransport"}


def patch_httpx() -> Callable[[], None]:
    undo = ExitStack()
    patched = set()

    def patch(httpx: ModuleType) -> None:
        for client, wrap in (httpx.Client, _wrap), (httpx.AsyncClient, _wrap_async):
            if client not in patched:  # httpx can be an alias of httpx2.
                patched.add(client)
                undo.callback(setattr, client, "_send_single_request", client._send_single_request)
                client._send_single_request = wrap(httpx, client._send_single_request)

    undo.enter_context(on_import(("httpx", "httpx2"), patch))
    return undo.close


def _exchange(httpx: ModuleType, client: Any, request: Any) -> Exchange | None:
    """The model call that this request is, if a test is listening for one."""
    keyless = traffic.drop_placeholder(request)
    listener = intercept.current()
    if listener is None or not traffic.is_model_call(request):
        return None
    transport = type(client._transport_for_url(request.url))
    if any(base.__name__ in _IN_PROCESS for base in transport.__mro__):
        return None
    exchange = Exchange(httpx, request, listener, keyless)
    return exchange if exchange.is_ours else None


def _following_redirects(client: Any, fetch: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def follow(request: Any) -> Any:
        response = fetch(request)
        for _ in range(client.max_redirects if client.follow_redirects else 0):
            if not response.has_redirect_location:
                break
            response = fetch(client._build_redirect_request(response.request, response))
        return response

    return follow


def _wrap(httpx: ModuleType, original: Any) -> Any:
    def send(client: Any, request: Any) -> Any:
        def fetch(request: Any) -> Any:
            with closing(original(client, request)) as response:
                response.read()
            return response

        if exchange := _exchange(httpx, client, request):
            return exchange.respond(_following_redirects(client, fetch))
        return original(client, request)

    return send


def _wrap_async(httpx: ModuleType, original: Any) -> Any:
    async def send(client: Any, request: Any) -> Any:
        async def fetch(request: Any) -> Any:
            async with aclosing(await original(client, request)) as response:
                await response.aread()
            return response

        if exchange := _exchange(httpx, client, request):
            from anyio import from_thread

            on_loop = _following_redirects(client, lambda sent: from_thread.run(fetch, sent))
            return await intercept.in_thread(lambda: exchange.respond(on_loop))
        return await original(client, request)

    return send
