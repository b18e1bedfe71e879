"""Token scores from a server whose /completions takes `echo`, such as vLLM.

A request with the parameter `score=TEXT` asks for a reply that starts with TEXT, after any final
assistant message, and goes on for up to `max_tokens`. The answer's text is what came after TEXT,
and `extra["scores"]` holds `[token, log-probability]` for both. A model that cannot score text
leaves `scores` out, which is no fault: some callers have another way.
"""

import os
from typing import Any

import httpx

from pytest_promptopt.errors import Transient
from pytest_promptopt.models import faults, prices
from pytest_promptopt.models.call import CONTEXT_OVERFLOW, Answer, Message, Request, message_text

_NO_SCORES = Answer("", "no_scores", cost=0.0)
_COMPATIBLE = ("openai", "hosted_vllm", "lm_studio", "together_ai", "fireworks_ai")
_NOT_SUPPORTED = (400, 404, 405, 422, 501)


def complete(request: Request, timeout: float) -> Answer:
    if not request.endpoint:
        return _NO_SCORES
    params: dict[str, Any] = {"max_tokens": 512, "stop": ["\nUser:"]} | request.params
    given = params.pop("score")
    prompt = _transcript(request.messages) + given
    provider, _, name = request.model.partition("/")
    if provider not in _COMPATIBLE:
        provider, name = "", request.model
    key = params.pop("api_key", provider and os.environ.get(f"{provider.upper()}_API_KEY"))
    try:
        response = httpx.post(
            f"{request.endpoint.rstrip('/')}/completions",
            headers={"Authorization": f"Bearer {key or 'none'}"},
            timeout=params.pop("timeout", timeout),
            json=params | {"model": name, "prompt": prompt, "echo": True, "logprobs": 1},
        )
        if response.is_success:
            return _answer(request.model, response.json(), prompt, given)
    except (httpx.HTTPError, ValueError, LookupError) as error:
        raise Transient(
            faults.redact(f"No usable reply from {request.endpoint}: {error}")
        ) from None
    if faults.is_overflow(response.text):
        return Answer("", CONTEXT_OVERFLOW)
    if response.status_code in _NOT_SUPPORTED:
        return _NO_SCORES
    raise faults.from_status(
        response.status_code, response.text, response.headers.get("retry-after")
    )


def _transcript(messages: list[Message]) -> str:
    """/completions applies no chat template, so the turns are written out plainly."""
    if messages[-1]["role"] != "assistant":
        messages = [*messages, {"role": "assistant", "content": ""}]
    return "\n\n".join(f"{m['role'].title()}:\n{message_text(m)}" for m in messages)


def _answer(model: str, response: dict[str, Any], prompt: str, given: str) -> Answer:
    choice, usage = response["choices"][0], response.get("usage") or {}
    sent, received = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    found = choice.get("logprobs") or {}
    scores = list(zip(found.get("tokens") or [], found.get("token_logprobs") or [], strict=False))
    if not choice["text"].startswith(prompt) or len(scores) <= received:
        return _NO_SCORES  # It ignored `echo`.
    # Counted back from the end, since a start-of-text token shifts the offsets that servers give.
    start, covered = len(scores) - received, 0
    while covered < len(given) and start > 1:
        start -= 1
        covered += len(scores[start][0])
    return Answer(
        choice["text"].removeprefix(prompt),
        choice.get("finish_reason") or "stop",
        sent,
        received,
        prices.cost(model, sent, received),
        extra={"scores": [list(score) for score in scores[start:]]},
    )
