"""The tools that come with `toolformer`."""

import re
from datetime import date

from pytest_promptopt.errors import BadReply
from pytest_promptopt.strategies import sandbox


def calculator(expression: str) -> str:
    """Work out arithmetic with + - * / and brackets."""
    arithmetic = re.sub(r"\$|(?<=\d),(?=\d{3}\b)", "", str(expression)).strip()
    arithmetic = arithmetic.replace("×", "*").replace("÷", "/").replace("^", "**")
    if not re.fullmatch(r"[-+*/%().\d ]+", arithmetic):
        raise ValueError("only numbers, + - * / and brackets are allowed")
    try:
        return sandbox.run(arithmetic)
    except BadReply as error:
        raise ValueError(error) from None


def calendar() -> str:
    """Give today's date."""
    return f"{date.today():%A, %Y-%m-%d}"
