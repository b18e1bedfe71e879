"""Finding the final answer in a reply, in one spelling, so that equal answers vote together."""

import re
from decimal import Decimal

_MARKER = re.compile(r"\banswer\**(?: is\b:?|\s*[:：])|^####", re.IGNORECASE | re.MULTILINE)
_BOXED = re.compile(r"\\boxed\{([^{}]*)\}")
_MATH = re.compile(r"\$+([^$]+)\$+|\\[(\[](.+)\\[)\]]")  # LaTeX's delimiters.
NUMBER = r"(?<![\w.])-?(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?"
# Words after a number are its unit, unless they change what it means.
_QUANTITY = re.compile(
    rf"[$€£¥]?({NUMBER})(?: (?!(?:hundred|thousand|[a-z]+illion|dozen|and|[ap]m)\b)[a-z]+)*"
)


def marked(text: str) -> str | None:
    """The paragraph after the last "Answer:" or "the answer is", if there is one."""
    if boxed := _BOXED.findall(text):
        return str(boxed[-1])
    *before, after = _MARKER.split(text)
    return (after.strip("* \n").split("\n\n")[0] or None) if before else None


def final(text: str) -> str:
    """The marked answer; failing that, the last line, or the one number that it arrives at."""
    if answer := marked(text):
        return tidy(answer.splitlines()[0].rpartition(" = ")[2])
    line = (text.strip().splitlines() or [""])[-1]
    numbers = re.findall(NUMBER, line.rpartition("=")[2])
    is_working = "=" in line or len(line.split()) > 3
    return tidy(numbers[0] if is_working and len(numbers) == 1 else line)


def tidy(answer: object) -> str:
    """`1200.0`, `"$1,200."` and `"1200 apples"` all give `"1200"`."""
    if isinstance(answer, float):
        answer = format(Decimal(f"{answer:.15g}"), "f")  # 0.1 + 0.2 is 0.3.
    text = str(answer).strip().removesuffix(".").strip("*` ").removesuffix(".")
    bare = (math[1] or math[2]).strip() if (math := _MATH.fullmatch(text)) else text
    bare = bare.replace("\\$", "$").replace("−", "-").replace("-$", "$-")
    if not (quantity := _QUANTITY.fullmatch(bare)):
        return text
    number = quantity[1].replace(",", "")
    return number.rstrip("0").rstrip(".") if "." in number else number


def same(answer: str, expected: object) -> bool:
    try:
        return abs(float(answer) - float(tidy(expected))) <= 0.001
    except ValueError:
        return answer.casefold() == tidy(expected).casefold()
