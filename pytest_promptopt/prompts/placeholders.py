"""The parts of a prompt that code fills in, whichever kind of template it is."""

import re
from string import Formatter

_JINJA = r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}"
_FIELD = r"\$?\{\w+(?:\.\w+|\[\w+\])*(?:![rsa])?(?::[<>^+,.\w%]*)?\}"
_PERCENT = r"(?<!%)%\(\w+\)[-#0+.\d]*[a-z]"
_PLACEHOLDER = re.compile(f"{_JINJA}|{_FIELD}|{_PERCENT}", re.DOTALL)
# `$x` and `%s` also occur in prose, so they count only in a text that has no other kind.
_BARE = re.compile(r"(?<![\w$])\$[a-z_]\w*+(?!\$)|(?<![\d%])%[sdr]\b", re.ASCII)
_JINJA_VARIABLE = re.compile(r"\{\{-?\s*[^\W\d]|\{%")


def placeholders(text: str) -> list[str]:
    """Each `{{ x }}`, Jinja tag or comment, `{x}`, `${x}` and `%(x)s`, in order. JSON is none."""
    return _format_fields(text) or _PLACEHOLDER.findall(text) or _BARE.findall(text)


def literals(text: str) -> list[str]:
    """The pieces of each line that reach the model as they are written."""
    lines = (_PLACEHOLDER if _PLACEHOLDER.search(text) else _BARE).sub("\n", text).split("\n")
    return [line.strip() for line in lines if line.strip()]


def mismatch(old: str, new: str) -> str | None:
    """Why the code that fills in `old` could not fill in `new`, if there is a reason.

    Nothing is compiled or rendered: a model may have written `{{ 9**9**9 }}`.
    """
    before = _by_meaning(placeholders(old))
    if fields := _format_fields(old):
        found = _format_fields(new, strict=False)
        if found is None:
            return "it has a brace that is not a placeholder; write {{ and }} for literal braces"
    else:
        bare = before and not _PLACEHOLDER.search(old)
        found = _PLACEHOLDER.findall(new) + (_BARE.findall(new) if bare else [])
    after = _by_meaning(found)
    if lost := [before[key] for key in before if key not in after]:
        return f"it lost {', '.join(lost)}"
    if added := [after[key] for key in after if key not in before]:
        return f"it added {', '.join(added)}, which nothing fills in"
    if (unnamed := _unnamed(placeholders(old))) != _unnamed(found):
        return f"it changed the order or number of {unnamed[0]} placeholders"
    if _tags(old) != _tags(new):
        return "it repeated or reordered the {% %} tags"
    if (
        any(key[0] == "%" for key in before)
        and _has_bare_percent(new)
        and not _has_bare_percent(old)
    ):
        return "it has a bare %; write %% for a percent sign"
    if not fields and "{" in new and not _parses(new) and _parses(old):
        return "it has an unclosed {{, {% or {#"
    return None


def _format_fields(text: str, *, strict: bool = True) -> list[str] | None:
    """The fields of a text for `str.format`, where doubled braces are literal. Else None."""
    if strict and (_JINJA_VARIABLE.search(text) or "${" in text or re.search(_PERCENT, text)):
        return None
    try:
        parts = [part[1:] for part in Formatter().parse(text) if part[1] is not None]
    except ValueError:
        return None
    fields = [f"{{{name}{f'!{c}' if c else ''}{f':{s}' if s else ''}}}" for name, s, c in parts]
    return fields if all(f == "{}" or re.fullmatch(_FIELD, f) for f in fields) else None


def _by_meaning(found: list[str]) -> dict[str, str]:
    return {"".join(placeholder.split()): placeholder for placeholder in found}


def _unnamed(found: list[str]) -> list[str]:
    return [placeholder for placeholder in found if placeholder in ("{}", "%s", "%d", "%r")]


def _tags(text: str) -> list[str]:
    return ["".join(tag.split()) for tag in _PLACEHOLDER.findall(text) if tag.startswith("{%")]


def _has_bare_percent(text: str) -> bool:
    return "%" in re.sub(f"%%|%[sdr]\\b|{_PERCENT}", "", text)


def _parses(text: str) -> bool:
    import jinja2

    try:
        jinja2.Environment().parse(text)
    except (jinja2.TemplateSyntaxError, RecursionError):
        return False
    return True
