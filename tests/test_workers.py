"""Rollouts in worker processes behave as an ordinary run does."""

import re
import shutil

import pytest
from toy import TESTS, WORDS, assert_one_clear_message, output

SLOW = """
import time

def pytest_promptopt_complete(model, messages, params):
    time.sleep(0.15)
    return scripted(messages)
"""
MANY = f"""
import os, pathlib, time, pytest

@pytest.mark.parametrize("n", range(12))
@pytest.mark.parametrize("word", {WORDS})
def test_word(naming, llm, word, n):
"""


def test_fixtures_mocks_capture_async_and_classes_work_in_every_rollout(toy):
    toy.tests(f"""
        import os, warnings, pytest
        from unittest import mock

        def check(reply, word):
            assert reply == word.upper()

        @pytest.mark.parametrize("word", {WORDS})
        class TestWords:
            def test_state(self, naming, llm, word, monkeypatch, capsys, request):
                assert "MARK" not in os.environ and not hasattr(self, "seen")
                assert not request.node.get_closest_marker("tryfirst")
                self.seen = True
                request.node.add_marker("tryfirst")
                monkeypatch.setenv("MARK", word)
                with mock.patch("os.getlogin", return_value=word):
                    print(llm(os.getlogin(), system=naming))
                check(capsys.readouterr().out.strip(), word)

            @pytest.mark.asyncio
            async def test_async(self, naming, llm, word):
                check(await llm.acall(word, system=naming), word)

            @pytest.mark.filterwarnings("error")
            def test_warning(self, naming, llm, word):
                if llm(word, system=naming) == "unsure":
                    warnings.warn("no rule")

        @pytest.mark.parametrize("queue", [["drum"], ["brick"]])
        def test_mutates(naming, llm, queue):
            word = queue.pop()
            check(llm(word, system=naming), word)
    """)
    result = toy.search("--promptopt-holdout=0", "--junitxml=junit.xml")
    assert "Fixed (11)" in output(result) and "Broken" not in output(result)
    assert "<testcase" not in toy.read("junit.xml")


def test_a_wide_fixture_that_reads_the_prompt_sees_each_candidate(toy):
    toy.conftest('attached = promptopt.prompt(attr="bot.SYSTEM", tests="test_words.py")')
    toy.write("bot.py", 'SYSTEM = "Name the thing. Know apple."')
    toy.tests(
        "import bot, pytest\n@pytest.fixture(scope='session')\ndef naming(): return bot.SYSTEM"
        + TESTS
    )
    assert "Know drum." in toy.search().proposed


def test_slow_calls_run_side_by_side_and_give_the_same_proposal(toy):
    toy.tests(
        MANY + "    pathlib.Path(f'pid-{os.getpid()}').touch()\n"
        "    assert llm(f'{word} {n}', system=naming) == word.upper()"
    )
    serial = toy.search("--promptopt-workers=1", "--promptopt-budget=100")
    assert len(list(toy.path.glob("pid-*"))) == 1
    shutil.rmtree(toy.path / ".promptopt")
    toy.conftest(SLOW)
    parallel = toy.search("--promptopt-workers=3", "--promptopt-budget=100")
    assert 3 <= len(list(toy.path.glob("pid-*"))) <= 4
    for field in ("rollouts", "calls", "prompts"):
        assert parallel.report[field] == serial.report[field]


@pytest.mark.parametrize("marked", [False, True])
def test_tests_that_share_a_file_are_run_serially(toy, marked):
    toy.conftest(SLOW)
    marker = "@pytest.mark.promptopt(serial=True)\n" * marked
    toy.tests(
        MANY.replace("def test_word", marker + "def test_word").replace("(12)", "(6)")
        + "    pathlib.Path('shared').write_text(word)\n"
        "    reply = llm(f'{word} {n}', system=naming)\n"
        "    assert reply == pathlib.Path('shared').read_text().upper()"
    )
    result = toy.search("--promptopt-workers=3", "--promptopt-holdout=0")
    assert "Fixed (18)" in output(result) and "Broken" not in output(result)
    assert ("so it was run serially" in output(result)) != marked


@pytest.mark.parametrize(
    "trouble", ["os._exit(3)", "sys.exit()", "pytest.exit('no')", "pytest.skip()", "time.sleep(99)"]
)
def test_a_test_that_hangs_exits_or_skips_under_a_candidate_is_its_failure(toy, trouble):
    toy.tests(
        "import os, sys, time"
        + TESTS.replace(
            "    assert", f"    if word == 'drum' and word in naming: {trouble}\n    assert"
        )
    )
    result = toy.search("--promptopt-budget=12")
    assert result.ret == 0 and "Know brick." in result.proposed
    assert "Fixed (2)" in output(result)


def test_a_set_up_error_stops_the_search_and_is_no_score(toy):
    toy.tests(
        "import pytest\n@pytest.fixture(autouse=True)\ndef db(): raise OSError('no database')"
        + TESTS
    )
    result = toy.search()
    assert result.ret == 1 and result.proposed is None
    assert "is an error, not a result: OSError: no database" in output(result)


def test_an_agent_that_a_candidate_sends_in_circles_is_stopped(toy):
    toy.tests("def test_loop(naming, llm):\n    while True: llm('apple', system=naming)")
    assert re.search("made 1000 model calls", output(toy.run()))


def test_a_test_never_meets_its_own_leftovers_in_a_wide_fixture(toy):
    toy.conftest("naming = promptopt.prompt('Name the thing. Know apple.')")
    toy.tests(
        "import pytest\n@pytest.fixture(scope='module')\ndef rows(): return []"
        + TESTS.replace("llm, word):", "llm, word, rows):\n    assert word not in rows").replace(
            "    assert llm", "    rows.append(word)\n    assert llm"
        )
    )
    assert "Fixed (3)" in output(toy.search())


def test_a_later_prompt_of_a_pipeline_is_reached_once_the_first_is_fixed(toy):
    toy.conftest("second = promptopt.prompt('Name the thing. Know apple.')")
    toy.tests("""
        def test_both(naming, second, llm):
            assert llm("drum", system=naming) == "DRUM"
            assert llm("apple", system=second) == "APPLE"
    """)
    result = toy.search()
    assert result.ret == 0 and "Know drum." in result.report["prompts"]["naming"]["proposed"]


STALLS = """
import time

def pytest_promptopt_complete(model, messages, params):
    if messages[-1]["content"] == "apple":
        time.sleep(2)
    return scripted(messages)
"""
WAITED = "while it waited for a model"


def asking(call):
    head = "import asyncio\nfrom concurrent.futures import ThreadPoolExecutor\n"
    return head + TESTS.replace(
        "    assert llm(word, system=naming)",
        f"    with ThreadPoolExecutor() as pool:\n        reply = {call}\n    assert reply",
    )


@pytest.mark.parametrize("method", ["signal", "thread"])
def test_a_search_tries_again_when_a_timeout_cuts_off_a_slow_reply(toy, method):
    toy.conftest(STALLS)
    flags = "--timeout=1", f"--timeout-method={method}", "--promptopt-holdout=0"
    result = toy.pytester.runpytest_subprocess("--promptopt=gepa", "--promptopt-workers=1", *flags)
    assert "3 fixed, 1 still passing" in output(result) and result.ret == 0


def test_a_search_stops_when_the_second_try_times_out_too(toy):
    toy.conftest(STALLS)
    toy.tests(TESTS.replace("    assert", "    llm('apple')\n    assert"))
    result = toy.pytester.runpytest_subprocess("--promptopt=gepa", "--timeout=1")
    assert_one_clear_message(result, WAITED)


def test_a_timeout_of_the_tests_own_making_is_the_candidates_failure(toy):
    hangs = "    if word == 'drum' and word in naming: time.sleep(99)\n"
    toy.tests("import time" + TESTS + hangs)
    flags = "--timeout=1", "--promptopt-budget=12"
    result = toy.pytester.runpytest_subprocess("--promptopt=gepa", *flags)
    assert result.ret == 0 and "Fixed (2)" in output(result)


@pytest.mark.parametrize(
    "call",
    [
        "pool.submit(llm, word, system=naming).result(0.5)",
        "asyncio.run(asyncio.wait_for(llm.acall(word, system=naming), 0.5))",
    ],
)
def test_giving_up_on_a_slow_reply_is_no_known_failure(toy, call):
    toy.conftest(STALLS)
    toy.tests(asking(call))
    result = toy.run("--promptopt-accept", "-k", "apple")
    result.assert_outcomes(errors=1)
    assert_one_clear_message(result, WAITED)
    assert toy.snapshots() == {}
