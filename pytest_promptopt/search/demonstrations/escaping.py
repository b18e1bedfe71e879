"""Keeping a demonstration as text, whatever fills in the prompt.

The prompt cannot say what that is: one without placeholders may still go through `format`. So
each way of escaping is tried on a real test, for free, to see which reaches the model intact.
"""

import re
from collections.abc import Callable

from msgspec.structs import replace

from pytest_promptopt.models.call import message_text
from pytest_promptopt.outcomes import Job
from pytest_promptopt.prompts.placeholders import placeholders
from pytest_promptopt.search.core import Search
from pytest_promptopt.search.demonstrations import layout

Escape = Callable[[str], str]

_ESCAPES: tuple[Escape, ...] = (
    str,
    lambda text: re.sub(r"\{(?=[{%#])", '{{ "{" }}', text),  # Jinja
    lambda text: re.sub(r"[{}]", r"\g<0>\g<0>", text),  # str.format
    lambda text: text.replace("$", "$$"),  # string.Template
    lambda text: text.replace("%", "%%"),
)
_SAMPLE = "{{ a }} {% b %} {# c #} {d} $$ $e %% %(f)s"
_SPECIAL = re.compile(r"[{}$%]")
_UNWRITABLE = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Escaper:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._found: dict[str, Escape | None] = {}

    def escape(self, content: str, prompt: str, job: Job) -> str | None:
        """`content` as it must be written in the prompt, which `job` used. None if it cannot be."""
        content = content.replace("\r\n", "\n").strip()
        if not content or _UNWRITABLE.search(content):
            return None
        if not _SPECIAL.search(content):
            return content
        if prompt not in self._found:
            self._found[prompt] = next((e for e in _ESCAPES if self._works(e, prompt, job)), None)
        escape = self._found[prompt]
        blanks = placeholders(layout.without(self._search.start.texts[prompt]))
        # Where blanks are filled by `str.replace`, nothing can hide one.
        if escape is None or (escape is str and any(blank in content for blank in blanks)):
            return None
        return escape(content)

    def _works(self, escape: Escape, prompt: str, job: Job) -> bool:
        text = layout.write(self._search.start.texts[prompt], [(escape(_SAMPLE), escape(_SAMPLE))])
        job = replace(job, texts=job.texts | {prompt: text}, stored_only=True)
        [outcome] = self._search.probe([job])
        sent = (message for call in outcome.calls for message in call.request.messages)
        return any(_SAMPLE in message_text(message) for message in sent)
