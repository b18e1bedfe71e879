"""The command-line flags, and the ini key that goes with each setting."""

import os
from typing import Any

import pytest

_ACTIONS = {
    "accept": "Run the tests and write the snapshots",
    "apply": "Write the proposal to where the prompt lives, and accept",
    "allow-broken": "Accept even though tests that passed now fail",
}
SWITCHES = {
    "offline": "Use stored replies only (the default when CI is set)",
    "live": "Ignore stored replies",
}
VALUES = {
    "reflection-model": ("NAME", "The model that rewrites prompts (default: the first model)"),
    "judge-model": ("NAME", "The model behind `judge` (default: the first model)"),
    "api-base": ("URL", "The endpoint that serves the models"),
    "repeat": ("N", "Samples a test, with a statistical gate (default: 1)"),
    "budget": ("N", "Cap on a search's rollouts (default: follows the suite's size)"),
    "max-calls": ("N", "Cap on paid calls of every kind"),
    "max-cost": ("USD", "Cap on dollars (default: 5)"),
    "holdout": ("FRACTION", "Share of the cases that a search never sees (default: 0.2)"),
    "workers": ("N", "Most requests in flight (default: 16, or 1 for a local model)"),
    "seed": ("N", "The search's seed (default: 0)"),
    "record": ("FILE", "Also write every call of this run to FILE"),
}
LISTS = {
    "model": ("NAME", "A litellm name, or local/... Repeat it to test several models"),
    "set": ("KEY=VALUE", "A setting of the optimizer. Repeatable"),
    "report": ("FILE", "Write a .json, .md or .html report. Repeatable"),
}


def add(parser: pytest.Parser) -> None:
    option = parser.getgroup("promptopt", "optimize and gate prompts").addoption

    def setting(name: str, text: str, kind: Any, **flag: Any) -> None:
        option(f"--promptopt-{name}", default=None, help=text, **flag)
        parser.addini(f"promptopt_{name.replace('-', '_')}", text, kind, default=None)

    option("--promptopt", metavar="NAME", help="Search for better prompts: gepa, protegi, ...")
    for name, text in _ACTIONS.items():
        option(f"--promptopt-{name}", action="store_true", help=text)
    for name, text in SWITCHES.items():
        setting(name, text, "bool", action="store_true")
    for name, (metavar, text) in VALUES.items():
        setting(name, text, "string", metavar=metavar)
    for name, (metavar, text) in LISTS.items():
        setting(name, text, "linelist", metavar=metavar, action="append")
    option("--promptopt-traces", help="==SUPPRESS==")  # For `promptopt export`.
    parser.addini("promptopt_tolerance", "How far a score may fall (default: 0.1)", default=None)
    parser.addini("promptopt_volatile", "Patterns to mask in the keys of requests", "linelist")
    parser.addini("promptopt_replay", "Files written by --promptopt-record, to read", "linelist")


def any_flag(flags: object) -> bool:
    return any(value for name, value in vars(flags).items() if name.startswith("promptopt"))


def asks_for_calls(flags: object) -> bool:
    names = ("", "_accept", "_apply", "_live", "_repeat", "_record")
    return any(getattr(flags, f"promptopt{name}", None) for name in names)


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")
