"""Ways of answering: programs, votes, tools and guidance. They need no pytest."""

from pytest_promptopt.strategies.guidance import calibrate, uag
from pytest_promptopt.strategies.inline import toolformer
from pytest_promptopt.strategies.reward import RewardModel
from pytest_promptopt.strategies.solving import Sample, bootstrap, solve
from pytest_promptopt.strategies.tools import calculator, calendar

__all__ = [
    "RewardModel",
    "Sample",
    "bootstrap",
    "calculator",
    "calendar",
    "calibrate",
    "solve",
    "toolformer",
    "uag",
]
