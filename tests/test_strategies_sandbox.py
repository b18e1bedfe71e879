"""A model's program fails its own sample, and touches nothing."""

import socket
import sys

import pytest

from pytest_promptopt import Reply, strategies
from pytest_promptopt.errors import PromptoptError


def error_of(code):
    replies = iter([code, "7"])
    reply = strategies.solve(
        lambda *_, **__: Reply(next(replies)), "q", style="non-describing", samples=2
    )
    assert reply == "7"
    return reply.extra["samples"][0].error


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("while True:\n    pass", "it ran for more than 1 s"),
        ("x = [0] * 10**10", "it used too much memory"),
        ("9 ** 9 ** 9", "it used too much memory"),
        ("def solution():\n    return solution()", "RecursionError"),
        ("import time\ntime.sleep(60)", "it ran for more than 1 s"),
        ("import os\nos.environ['HOME']", "not supported"),
        ("import datetime\ndatetime.date.today()", "not supported"),
        ("I do not know.", "The program failed"),
        ("'a' * 10**6", "no answer of 1 to 10,000 characters"),
        ("def solution():\n    pass", "no answer"),
    ],
)
def test_only_that_sample_fails(code, error):
    assert error in error_of(code)


def test_files_are_out_of_reach(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_text("secret")
    assert "PermissionError" in error_of(f"open({str(new)!r}, 'w').write('x')")
    assert "PermissionError" in error_of(f"open({str(old)!r}).read()")
    assert list(tmp_path.iterdir()) == [old]


def test_the_network_is_out_of_reach():
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket\nsocket.create_connection({server.getsockname()})"
        assert "No module named 'socket'" in error_of(code)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    with pytest.raises(PromptoptError, match=r"pip install '\.\[strategies\]'"):
        error_of("1")
