"""Finding requests whose recordings would be useless tomorrow, and the pattern that mends them."""

import re
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import takewhile, zip_longest
from typing import Any, NamedTuple

from pytest_promptopt.models.call import Request
from pytest_promptopt.models.keys import Keys

_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_CLOCK = r"(?:(?:T|,? (?:at )?)\d\d?:[\d:.]*\d(?:Z|[+-]\d\d:?\d\d| ?[AP]M)?)?"
_DATES = (
    r"{y}[-/.年] ?{m}[-/.月] ?{d}",
    r"{d}[-/.]{m}[-/.]{y}",
    r"{m}[-/.]{d}[-/.]{y}",
    r"{name}\.? +{d}(?:st|nd|rd|th)?,? (?:[\d:]{{8}} )?{y}",
    r"{d}(?:st|nd|rd|th)? {name},? {y}",
)
_ANY_DATE = {"y": r"\d{4}", "m": r"\d\d?", "d": r"\d\d?", "name": r"[A-Z][a-z]+"}
_EPOCH = re.compile(r"(?<![\d.])(\d{10})(?:\d{3}|\.\d+)?(?!\d)")
_TOKEN = re.compile(r"[0-9A-Za-z_.:/+-]*[0-9A-Za-z]|.", re.DOTALL)


class Spot(NamedTuple):
    """A part of a request that varies."""

    example: str
    before: str
    shape: str  # A pattern for the part itself.
    after: str


def texts(request: Request, keys: Keys) -> list[str]:
    """Each value of the request as the key sees it."""
    return list(_leaves(keys.mask([request.messages, request.params, request.endpoint or ""])))


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield str(value)


def present_time(text: str, written: str) -> Spot | None:
    """The present date or time in the text, unless it is also in the fixed text `written`."""
    for today, any_day in _todays_patterns():
        for found in today.finditer(text):
            if found[1] not in written:
                weekday = _WEEKDAY * (found.start() < found.start(1))
                clock = _CLOCK * (found.end() > found.end(1))
                return _spot(found, weekday + any_day + clock)
    for found in _EPOCH.finditer(text):
        if abs(int(found[1]) - time.time()) < 3600 and found[0] not in written:
            return _spot(found, r"\d{10}[\d.]*")
    return None


def _spot(found: re.Match[str], shape: str) -> Spot:
    return Spot(found[0], found.string[: found.start()], shape, found.string[found.end() :])


@cache
def _todays_patterns() -> list[tuple[re.Pattern[str], str]]:
    patterns = []
    for day in sorted({datetime.now().date(), datetime.now(UTC).date()}):
        month = day.ctime()[4:7] + "[a-z]*"
        parts = {"y": day.year, "m": f"0?{day.month}", "d": f"0?{day.day}", "name": month}
        for form in _DATES:
            today = re.compile(rf"{_WEEKDAY}(?<!\d)({form.format(**parts)})(?!\d){_CLOCK}")
            simple = form.replace(r"[-/.年] ?", r"\D+").replace(r"[-/.月] ?", r"\D+")
            patterns.append((today, simple.format(**_ANY_DATE)))
    return patterns


def difference(first: str, second: str) -> Spot:
    """The first word that differs between two runs."""
    pairs = zip_longest(_TOKEN.finditer(first), _TOKEN.finditer(second))
    old, new = next((a, b) for a, b in pairs if not (a and b and a[0] == b[0]))
    words = [found[0] if found else "" for found in (old, new)]
    if all(re.fullmatch(r"[0-9a-f-]{16,}", word) for word in words):
        shape = f"[0-9a-f-]{{{len(words[0])}}}"
    elif len({re.sub(r"\d+", "0", word) for word in words}) == 1:
        shape = r"\d+".join(map(_escape, re.split(r"\d+", words[0])))
    else:
        shape = r"[\w.:/+-]+"
    return _spot(old or new, shape)._replace(example=f"{words[0]!r}, then {words[1]!r}")


def pattern(spots: Sequence[Spot]) -> str:
    """Tied to the words that surround it in every test, lest it mask what tells cases apart."""
    alike = [spot for spot in spots if spot.shape == spots[0].shape]
    shared = _shared_start([spot.before[::-1] for spot in alike])[::-1]
    if words := re.search(r"(?:[^\W\d]+ )?[^\W\d]{1,20}[^\w\n]{0,3}\Z", shared[-40:]):
        return _escape(words[0]) + spots[0].shape
    start = "" if any(spot.before for spot in alike) else "^"
    following = _shared_start([spot.after for spot in alike]).partition("\n")[0][:12]
    end = f"(?={_escape(following)})" if following else "$" * all(not s.after for s in alike)
    return start + spots[0].shape + end


def _shared_start(texts: Sequence[str]) -> str:
    same = takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    return "".join(column[0] for column in same)


def _escape(text: str) -> str:
    """Safe inside an ini line and a TOML literal string too."""
    return re.sub(r"['#;]", ".", re.escape(text).replace("\\ ", " ").replace("\\#", "#"))
