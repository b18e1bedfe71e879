"""Structured replies."""

import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pytest_promptopt.errors import BadReply

_FENCED = re.compile(r"\A\s*```(?:json)?\s*(.*?)```\s*\Z", re.DOTALL)


def response_format(schema: Any) -> dict[str, Any]:
    described = {"name": "reply", "schema": TypeAdapter(schema).json_schema()}
    return {"type": "json_schema", "json_schema": described}


def parse(schema: Any, reply: str) -> Any:
    __tracebackhide__ = True
    try:
        return TypeAdapter(schema).validate_json(_FENCED.sub(r"\1", str(reply)))
    except ValidationError as error:
        raise BadReply(f"The reply does not fit the schema: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """Pydantic's own text holds its version, which would change stored requests."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc'])) or 'JSON'}: {fault['msg']}" for fault in error.errors()
    )
