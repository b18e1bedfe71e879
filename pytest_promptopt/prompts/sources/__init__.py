"""Where a prompt lives: a literal, a file, one value in a data file, or the app's constant."""

from pytest_promptopt.prompts.sources.opening import open_source
from pytest_promptopt.prompts.sources.source import Source

__all__ = ["Source", "open_source"]
