import shutil
import socket
import subprocess
import sys

import execnet.script.socketserver
import pytest
from toy import TESTS, output

LOCAL = ["-n", "2"]


@pytest.fixture
def remote(toy):
    """A node that is reached over a socket, and works in the same checkout."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, "-u", execnet.script.socketserver.__file__, address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=toy.path) as server:
        next(line for line in server.stdout if "Accept" in line)
        toy.ini("testpaths = test_words.py")
        yield ["-d", "--tx", f"socket={address}//chdir={toy.path}"]
        server.kill()


@pytest.mark.parametrize("where", ["local", "remote"])
def test_searching_and_applying_write_the_same_files_as_a_serial_run(toy, request, where):
    serial = toy.search("--promptopt-apply")
    files = toy.snapshots()
    for folder in ("__prompts__", ".promptopt"):
        shutil.rmtree(toy.path / folder)
    toy.write("naming.txt", "Name the thing. Know apple.")
    nodes = LOCAL if where == "local" else request.getfixturevalue("remote")
    spread = toy.search("--promptopt-apply", *nodes)
    assert spread.ret == 0 and toy.snapshots() == files
    assert spread.report["calls"] == serial.report["calls"]


def test_accepting_and_the_gate(toy):
    toy.accept(*LOCAL)
    toy.write("naming.txt", "Name the thing. Know brick.")
    result = toy.run(*LOCAL)
    result.assert_outcomes(passed=1, failed=2, xfailed=2)
    assert "old reply: 'APPLE'" in output(result)


def test_one_cap_covers_all_nodes(toy):
    toy.run("--promptopt-max-calls=3", *LOCAL)
    assert len(toy.paid()) == 3


def test_serial_tests_never_overlap(toy):
    toy.tests(
        "import os, time"
        + TESTS.replace("def test", "@pytest.mark.promptopt(serial=True)\ndef test").replace(
            "assert llm", "os.mkdir('busy'); time.sleep(0.2); os.rmdir('busy')  #"
        )
    )
    toy.run(*LOCAL).assert_outcomes(passed=4)


def test_a_suite_that_does_not_use_the_plugin(pytester):
    pytester.makepyfile("def test_a(): pass")
    pytester.runpytest_subprocess(*LOCAL).assert_outcomes(passed=1)
    assert pytester.runpytest_subprocess("missing.py", *LOCAL).ret in (4, 5)
