"""Interruptions, damage and neighbours lose nothing."""

import json
import os
import pickle
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
from toy import TESTS, output

SEARCH = [sys.executable, "-m", "pytest", "--promptopt=gepa", "--promptopt-report=out.json"]
# The ninth call stalls, once, and says which processes there are.
STALL = """
import os, time, psutil

answer = pytest_promptopt_complete

def pytest_promptopt_complete(model, messages, params):
    log = HERE / "calls.log"
    if log.exists() and len(log.read_text().split()) == 8 and not (HERE / "once").exists():
        (HERE / "once").touch()
        print("stalled", *(child.pid for child in psutil.Process().children()), flush=True)
        time.sleep(60)
    return answer(model, messages, params)
"""


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_the_same_command_resumes_for_free_and_no_process_is_left(toy, how):
    whole = toy.search("--promptopt-workers=1")
    calls = len(toy.paid())
    shutil.rmtree(toy.path / ".promptopt")
    toy.conftest(STALL)
    with subprocess.Popen(
        [*SEARCH, "--promptopt-workers=1"],
        cwd=toy.path,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as search:
        line = next(line for line in search.stdout if "stalled" in line)
        workers = [psutil.Process(int(pid)) for pid in line.partition("stalled")[2].split()]
        search.send_signal(getattr(signal, how))
        said = search.stdout.read()
    _, left = psutil.wait_procs(workers, timeout=15)
    assert workers and all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)
    if how == "SIGINT":
        assert search.returncode == 2 and "interrupted" in said and "Traceback" not in said
    assert toy.search("--promptopt-workers=1").proposed == whole.proposed
    assert len(toy.paid()) == calls


def test_a_worker_that_dies_once_changes_nothing(toy):
    whole = toy.search()
    crash = "if word == 'drum' and not os.path.exists('once'): os.mkdir('once'); os._exit(9)"
    toy.tests("import os" + TESTS.replace("    assert", f"    {crash}\n    assert"))
    again = toy.search()
    assert (again.proposed, again.report["calls"]) == (whole.proposed, 0)


def test_two_searches_at_once_lose_nothing(toy):
    runs = [subprocess.Popen(SEARCH, cwd=toy.path, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    proposed = json.loads(toy.read("out.json"))["prompts"]["naming"]["proposed"]
    again = toy.search()
    assert (again.proposed, again.report["calls"]) == (proposed, 0)


def test_a_corrupt_cache_is_set_aside(toy):
    toy.run()
    (toy.path / ".promptopt/cache/cache.db").write_bytes(b"not a database" * 100)
    assert "The cache was damaged" in output(toy.run())
    toy.paid()
    toy.run()
    assert toy.paid() == [] and list(toy.path.glob(".promptopt/cache-damaged-*/cache.db"))


def test_a_pickle_in_the_cache_is_never_loaded(toy):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(toy.path / "loaded"),)

    toy.run()
    with closing(sqlite3.connect(toy.path / ".promptopt/cache/cache.db")) as database, database:
        database.execute("UPDATE Cache SET mode = 4, value = ?", [pickle.dumps(Planted())])
    toy.run().assert_outcomes(passed=1, failed=3)
    assert not (toy.path / "loaded").exists()


def test_a_checkout_that_cannot_hold_a_cache_runs_the_gate(toy):
    toy.accept()
    shutil.rmtree(toy.path / ".promptopt")
    toy.write(".promptopt", "A file in its place: permissions would not stop root.")
    assert toy.run().ret == 0
    result = toy.run("--promptopt-live")
    assert result.ret == 0 and "The cache cannot be used" in output(result)


def test_two_accepts_at_once_keep_both_sets_of_results(toy):
    toy.conftest("""
        import time

        def pytest_runtest_teardown(item):  # Neither writes until both have read.
            (HERE / f"ran-{item.callspec.id}").touch()
            while len(list(HERE.glob("ran-*"))) < 2:
                time.sleep(0.05)
    """)
    accept = [sys.executable, "-m", "pytest", "--promptopt-accept", "-k"]
    runs = [subprocess.Popen([*accept, word], cwd=toy.path) for word in ("apple", "drum")]
    assert [run.wait() for run in runs] == [0, 0]
    toy.run("--promptopt-offline", "-k", "apple or drum").assert_outcomes(passed=1, xfailed=1)


def test_a_search_that_was_killed_while_applying_is_finished_by_the_same_command(toy):
    toy.accept()
    toy.conftest("""
        import os

        def replace(scratch, target, replace=pathlib.Path.replace):
            if target.name == "results.toml":
                os._exit(9)
            return replace(scratch, target)

        pathlib.Path.replace = replace
    """)
    assert subprocess.run([*SEARCH, "--promptopt-apply"], cwd=toy.path).returncode == 9
    assert "Know drum." in toy.read("naming.txt") and list(toy.path.rglob("*.tmp"))
    toy.conftest()
    assert toy.run("--promptopt=gepa", "--promptopt-apply").ret == 0
    toy.run("--promptopt-offline").assert_outcomes(passed=4)
    assert not list(toy.path.rglob("*.tmp"))
