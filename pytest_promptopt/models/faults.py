"""Telling a provider's passing faults from its lasting ones."""

import os
import re
import time
from typing import Any

from pytest_promptopt.errors import CallError, Outage, Transient

_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|prompt is too long|input is too long", re.IGNORECASE
)
_NO_QUOTA = re.compile(r"insufficient_quota|credit balance", re.IGNORECASE)
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_SECRET_SHAPE = re.compile(
    r"\bsk-[\w*-]{8,}|(?<=Bearer )\S+|(?<=[?&]key=)[^&\s]+|(?<=//)[^\s/]+(?=@)"
)


def is_overflow(detail: str) -> bool:
    return bool(_OVERFLOW.search(detail))


def from_status(status: int, detail: str, retry_after: str | None = None) -> CallError:
    """The exception for an HTTP error from a provider."""
    cause = f"The provider answered {status}: {redact(detail)[:400].strip()}"
    if _NO_QUOTA.search(detail):
        return Outage(f"{cause}\nThe account's quota is spent. Top it up, then run again.")
    if status in (408, 409, 429) or status >= 500:
        return Transient(cause, retry_after=_seconds(retry_after), rate_limit=status in (429, 529))
    if status in (401, 403):
        return Outage(f"{cause}\nCheck the provider's API key in the environment.")
    if status == 404:
        return Outage(f"{cause}\nCheck the model's name and the endpoint.")
    return CallError(cause)


def error_in(body: dict[str, Any]) -> Any:
    """The error that a response reports although its status is 200, if it reports one."""
    for part in [body, *(body.get("choices") or [])]:
        part = part | (part.get("provider_specific_fields") or {})  # Where litellm moves both.
        if error := part.get("error"):
            return error
        if "error" in (part.get("finish_reason"), part.get("native_finish_reason")):
            return "The reply ended in an error."
    return None


def status_of(error: Any) -> int:
    """The status that an error would have had, had it not come inside a 200."""
    if isinstance(error, dict) and isinstance(code := error.get("code"), int):
        return code
    return 429 if "rate_limit" in str(error) else 400 if "invalid_" in str(error) else 500


def redact(text: str) -> str:
    """Providers quote the key in their errors, and an assertion may show a client that holds it."""
    for name in filter(_SECRET_NAME.search, list(os.environ)):
        if len(value := os.environ.get(name, "")) >= 12:
            text = text.replace(value, "***")
    return _SECRET_SHAPE.sub("***", text)


def _seconds(retry_after: str | None) -> float:
    from email.utils import mktime_tz, parsedate_tz

    if date := parsedate_tz(retry_after):
        return max(0, mktime_tz(date) - time.time())
    try:
        return max(0, float(retry_after or 0))
    except ValueError:
        return 0
