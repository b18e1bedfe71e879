"""Showing a candidate to an app that reads its prompt from a constant or a file of its own."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache

from pytest_promptopt.prompts.sources import Source, overlay
from pytest_promptopt.prompts.sources.copies import Copies

_copies = cache(Copies)
_edited = lru_cache(maxsize=256)(Source.edited)


def is_shared(source: Source) -> bool:
    """Whether the app or a wide fixture may have read the prompt, not through its fixture."""
    return source.in_file or source.constant is not None


@contextmanager
def expose(source: Source, text: str) -> Iterator[None]:
    """Let the app see the text, in every thread, without touching the disk.

    Raises PromptoptError for a text that its file could not hold.
    """
    with ExitStack() as stack:
        if source.in_file:
            # Another prompt in the same file may be showing already.
            data = _edited(source, text, overlay.contents(source.path) or source.data)
            stack.enter_context(overlay.showing(source.path, data))
        if is_shared(source):
            stack.enter_context(_copies(source).showing(text))
        yield
