"""What tokens cost, from litellm's table, without the seconds that importing litellm takes."""

from functools import cache
from importlib.metadata import distribution

import msgspec


class Price(msgspec.Struct):
    input_cost_per_token: float | None = None
    output_cost_per_token: float = 0


@cache
def _table() -> dict[str, Price]:
    path = distribution("litellm").locate_file(
        "litellm/model_prices_and_context_window_backup.json"
    )
    with open(str(path), "rb") as stream:
        return msgspec.json.decode(stream.read(), type=dict[str, Price])


def cost(model: str, input_tokens: int, output_tokens: int) -> float | None:
    """Dollars, or None if the model is not listed or no tokens were counted."""
    if model.startswith("local/"):
        return 0.0
    price = _table().get(model) or _table().get(model.partition("/")[2])
    if price is None or price.input_cost_per_token is None or not input_tokens + output_tokens:
        return None
    dollars = input_tokens * price.input_cost_per_token
    return round(dollars + output_tokens * price.output_cost_per_token, 12)


def is_known(model: str) -> bool:
    return cost(model, 1, 1) is not None
