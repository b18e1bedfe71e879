"""Errors whose message is all that a user needs: the cause and the way out."""


class PromptoptError(Exception):
    """Shown as one message, without a traceback."""


class CallError(PromptoptError):
    """A model call gave no reply. It is never a score, a known failure or a cache entry."""


class CapReached(CallError):
    """A cap on calls or cost refused the call."""


class NotStored(CallError):
    """Only stored replies were allowed, and this request has none."""


class Outage(CallError):
    """No call to this model can succeed: a bad key, an unknown name or a dead provider."""


class Transient(CallError):
    """A provider fault that is worth another attempt."""

    def __init__(self, message: str, *, retry_after: float = 0, rate_limit: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.rate_limit = rate_limit


class BadReply(AssertionError):
    """The prompt's own failure, such as a reply that does not parse: scored, and fed back."""


CALL_ERRORS = ("CallError", "CapReached", "NotStored", "Outage")  # As an outcome names them.
