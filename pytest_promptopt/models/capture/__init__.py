"""The model calls that an app makes through an SDK, seen at the HTTP client."""

from collections.abc import Callable


def install() -> Callable[[], None]:
    """Route model calls to the running test's listener, and return what undoes that."""
    # Imported here because `keys` is loaded in every project, and must stay light.
    from pytest_promptopt.models.capture.clients import patch_httpx

    return patch_httpx()
