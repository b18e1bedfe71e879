"""One attempt at a call, through litellm or on a local model."""

import os
import threading
import warnings
from functools import cache
from typing import Any

from pytest_promptopt.errors import CallError, Outage, Transient
from pytest_promptopt.models import faults, prices
from pytest_promptopt.models.call import CONTEXT_OVERFLOW, NO_MODEL, Answer, Request

TIMEOUT = 300  # Seconds; a reasoning model may think for minutes.
# Without these, importing litellm downloads tables and loads a .env file.
_QUIET_IMPORT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_OFFLINE_MODE": "True",
    "LITELLM_MODE": "PRODUCTION",
}
# Other providers have several ways to sign in, so only they can say that a key is missing.
_KEYED = {"openai", "anthropic", "gemini", "groq", "mistral", "deepseek", "openrouter", "xai"}
_importing = threading.Lock()


def complete(request: Request) -> Answer:
    if request.model.startswith("local/"):
        from pytest_promptopt.models import local

        return local.complete(request.model, request.messages, request.params)
    if "score" in request.params:
        from pytest_promptopt.models import scoring

        return scoring.complete(request, TIMEOUT)
    arguments = {"timeout": TIMEOUT, **route(request), **request.params}
    litellm = _litellm()
    try:
        response = litellm.completion(
            request.model, request.messages, **arguments | {"num_retries": 0, "max_retries": 0}
        )
    except litellm.ContextWindowExceededError:
        return Answer("", CONTEXT_OVERFLOW)
    except Exception as error:
        if getattr(error, "status_code", None) == 400 and faults.is_overflow(str(error)):
            return Answer("", CONTEXT_OVERFLOW)
        raise fault_of(error, request) from None
    return _answer(request.model, response.model_dump(warnings=False))


def route(request: Request) -> dict[str, Any]:
    """litellm's arguments for reaching the model. Raises Outage if it cannot be reached."""
    model = request.model
    if model == NO_MODEL:
        raise Outage(
            "No model is set. Pass --promptopt-model=NAME or set promptopt_model in the ini file: "
            "a litellm name such as openai/gpt-4o-mini, or local/... for one that needs no key."
        )
    litellm = _litellm()
    arguments: dict[str, Any] = {"api_base": request.endpoint} if request.endpoint else {}
    try:
        provider = litellm.get_llm_provider(model)[1]
    except litellm.BadRequestError:
        if not request.endpoint:
            raise Outage(
                f"Unknown model {model!r}. Name it with its provider, as litellm does "
                "(openai/gpt-4o-mini, ollama/llama3), or as local/<Hugging Face repository>."
            ) from None
        provider = arguments["custom_llm_provider"] = "openai"
    if provider not in _KEYED or "api_key" in request.params or litellm.api_key:
        return arguments
    found = litellm.validate_environment(f"{provider}/{model}")
    if found["keys_in_environment"] and os.environ.get(f"{provider.upper()}_API_KEY") != "":
        return arguments
    if request.endpoint:
        return arguments | {"api_key": "none"}  # A server of one's own often needs no key.
    raise Outage(f"No key for {model}. Set {provider.upper()}_API_KEY in the environment.")


def fault_of(error: Exception, request: Request) -> CallError:
    status = getattr(error, "status_code", None)
    detail = str(error).split("\nTraceback")[0]
    if not isinstance(status, int):
        return CallError(f"The call to {request.model} failed: {faults.redact(detail)}")
    if isinstance(error, _litellm().APIConnectionError) or "Connection error" in detail:
        where = request.endpoint or "its provider"
        return Transient(faults.redact(f"Could not reach {where}: {detail[:300]}"))
    headers = getattr(error, "litellm_response_headers", None) or {}
    return faults.from_status(status, detail, headers.get("retry-after"))


def _answer(model: str, response: dict[str, Any]) -> Answer:
    if error := faults.error_in(response):
        if (status := faults.status_of(error)) != 429 and faults.is_overflow(str(error)):
            return Answer("", CONTEXT_OVERFLOW)
        raise faults.from_status(status, str(error))
    if not response.get("choices"):
        raise Transient(f"{model} sent a response with no reply in it.")
    choice, usage = response["choices"][0], response.get("usage") or {}
    sent, received = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    return Answer(
        choice["message"].get("content") or "",
        choice.get("finish_reason") or "stop",
        sent,
        received,
        prices.cost(model, sent, received),
        choice["message"].get("tool_calls") or [],
        {"logprobs": choice["logprobs"]} if choice.get("logprobs") else {},
    )


def _litellm() -> Any:
    # It warns about its own types as it loads more of itself, which fails calls under `-W error`.
    warnings.filterwarnings("ignore", r"Items? .* on TypedDict class|Pydantic serializer warnings")
    warnings.filterwarnings("ignore", module=r"litellm\b")
    with _importing:
        return _import_litellm()


@cache
def _import_litellm() -> Any:
    """It costs 3 s and 220 MB, so it waits for the first call that needs it."""
    added = _QUIET_IMPORT.keys() - os.environ.keys()
    os.environ.update({name: _QUIET_IMPORT[name] for name in added})
    try:
        with warnings.catch_warnings(action="ignore"):
            import litellm
    finally:
        for name in added:
            os.environ.pop(name, None)
    litellm.suppress_debug_info = True
    return litellm
