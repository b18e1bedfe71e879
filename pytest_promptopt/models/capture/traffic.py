"""Telling a model call from other HTTP traffic, and its credentials from the rest of it."""

import re
from typing import Any
from urllib.parse import urlencode

from pytest_promptopt.models.capture.keys import PLACEHOLDER

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_PUBLIC_QUERY = ("api-version", "beta")
_PROVIDER = re.compile(
    r"api\.(openai|anthropic|groq|deepseek|cohere)\.com|api\.(mistral|x|together|fireworks)\.ai"
    r"|openrouter\.ai|.*\.openai\.azure\.com|(generativelanguage|.*aiplatform)\.googleapis\.com"
)
_MODEL_PATH = re.compile(
    r"/(completions|responses(/compact)?|messages|embed(dings)?|rerank|batches|runs|videos"
    r"|(audio|images)/\w+|api/(chat|generate)|(converse|invoke)[\w-]*)/?$"
    r"|:\w*(generateContent|embedContents?|predict)$",
    re.IGNORECASE,
)


def is_model_call(request: Any) -> bool:
    """A path is not enough, since the app's own API may have a `/messages` too."""
    if request.method != "POST" or not _MODEL_PATH.search(request.url.path):
        return False
    agent = request.headers.get("user-agent", "").lower()
    return bool(
        re.search("openai|anthropic|litellm|langchain", agent)
        or "anthropic-version" in request.headers
        # The app may have renamed its agent, but other services' SDKs send this header too.
        or ("x-stainless-lang" in request.headers and b'"model"' in content(request))
        or _PROVIDER.fullmatch(request.url.host)
    )


def content(request: Any) -> bytes:
    return request.content if "json" in request.headers.get("content-type", "") else b""


def endpoint(url: Any) -> str:
    query = urlencode([(name, url.params[name]) for name in _PUBLIC_QUERY if name in url.params])
    return f"{url.scheme}://{url.netloc.decode()}{url.path}{'?' if query else ''}{query}"


def is_loopback(url: Any) -> bool:
    return url.host in ("localhost", "127.0.0.1", "::1")


def sdk(request: Any) -> str:
    if "anthropic-version" in request.headers:
        return "anthropic"
    return "azure" if "api-key" in request.headers else "openai"


def secrets(request: Any) -> list[str]:
    """The request's credentials. Very short ones are dummies, which would match ordinary words."""
    values = [request.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS]
    values += [value for name, value in request.url.params.items() if name not in _PUBLIC_QUERY]
    return [value.strip() for value in (*values, request.url.password) if len(value.strip()) > 5]


def drop_placeholder(request: Any) -> bool:
    """Take our stand-in key off a request, and say whether it had one."""
    names = [name for name in _KEY_HEADERS if PLACEHOLDER in request.headers.get(name, "")]
    for name in names:
        del request.headers[name]
    return bool(names)


def without_tool_logins(params: dict[str, Any]) -> dict[str, Any]:
    """Tools that the provider runs (MCP servers) carry their credentials in the body."""
    logins = ("authorization", "authorization_token", "headers")
    return params | {
        name: [{k: v for k, v in tool.items() if k not in logins} for tool in params[name]]
        for name in ("tools", "mcp_servers")
        if params.get(name)
    }
