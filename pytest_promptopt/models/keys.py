"""Naming a request by everything that decides its reply, and never by a credential."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from pytest_promptopt.models.call import Request

_NOT_CONTENT = re.compile(
    r"(.*_)?(key|secret|password|token|credentials?|headers|timeout)(_id)?", re.IGNORECASE
)
_URL_SECRETS = re.compile(r"(?<=//)[^/@]*@|[?&](api[-_]?key|key|token)=[^&]*")
_encode = msgspec.json.Encoder(order="sorted").encode


def without_secrets(request: Request) -> Request:
    if not request.params and not request.endpoint:
        return request
    params = {k: v for k, v in request.params.items() if not _NOT_CONTENT.fullmatch(k)}
    endpoint = request.endpoint and public_url(request.endpoint)
    return msgspec.structs.replace(request, params=params, endpoint=endpoint)


def public_url(url: str) -> str:
    return _URL_SECRETS.sub("", url).rstrip("/")


class Keys:
    """Hashes requests that are `without_secrets`, masking the text that `volatile` matches."""

    def __init__(self, volatile: Sequence[str] = ()) -> None:
        self._volatile = [re.compile(pattern) for pattern in volatile]

    def digest(self, request: Request) -> str:
        return self._hash([request.model, request.endpoint, request.params, request.messages])[:32]

    def parts(self, request: Request) -> str:
        """A short hash of each part, in the order of `part_names`."""
        parts = [request.model, request.endpoint, request.params, *request.messages]
        return " ".join(self._hash(part)[:4] for part in parts)

    def mask(self, value: Any) -> Any:
        if not self._volatile:
            return value
        if isinstance(value, str):
            for pattern in self._volatile:
                value = pattern.sub("<volatile>", value)
        elif isinstance(value, dict):
            return {name: self.mask(item) for name, item in value.items()}
        elif isinstance(value, list | tuple):
            return [self.mask(item) for item in value]
        return value

    def _hash(self, value: Any) -> str:
        # A Windows checkout of the cases or the app must find the same recordings.
        return hashlib.sha256(_encode(self.mask(value)).replace(rb"\r\n", rb"\n")).hexdigest()


def key(digest: str, sample: int, occurrence: int = 0) -> str:
    """`occurrence` counts the identical requests that the test has made before this one."""
    return f"{digest}-{sample}-{occurrence}"


def sample_of(key: str) -> int:
    return int(key.split("-")[1])


def part_names(request: Request) -> list[str]:
    messages = [f"message {n} ({m.get('role')})" for n, m in enumerate(request.messages, 1)]
    return [f"the model ({request.model})", "the endpoint", "a parameter", *messages]
