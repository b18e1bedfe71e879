"""A worker process: pytest, collecting the same tests, with its orders on standard input."""

import json
import os
import signal
import sys
from collections.abc import Generator

import pytest

from pytest_promptopt.rollouts.link import Link

# What is the main process's business alone: reports, caches, debuggers and distribution.
_OVERRIDES = {
    "dist": "no",
    "distload": False,
    "failedfirst": False,
    "cacheclear": False,
    "log_file": os.devnull,
    "maxfail": 0,
    "numprocesses": 0,
    "pastebin": None,
    "stepwise": False,
    "lf": False,
    "trace": False,
    "tx": [],
    "usepdb": False,
    "xmlpath": None,
}


class Setup:
    def __init__(self, link: Link, base_temp: str) -> None:
        self.link = link
        self._base_temp = base_temp

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        vars(config.option).update(_OVERRIDES, basetemp=self._base_temp)
        config.pluginmanager.register(self.link, "promptopt-link")
        for name in ("lfplugin", "nfplugin"):
            config.pluginmanager.set_blocked(name)
        return (yield)


def main() -> None:
    # The pipes become ours alone: what the tests print goes to the log.
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, lambda *_: None)  # On Ctrl-C the main process ends us.
    arguments, sys.path[:], base_temp = json.loads(orders.readline())

    def send(line: bytes) -> None:
        replies.write(line)
        replies.flush()

    status = pytest.main(arguments, plugins=[Setup(Link(send, orders.readline), base_temp)])
    sys.stdout.flush()
    os._exit(status)  # A thread that a test left running must not keep the process alive.


if __name__ == "__main__":
    main()
