"""Each row of the gate's table."""

import shutil

import pytest
from toy import PROMPT, TESTS, assert_one_clear_message, output

RESULTS = "__prompts__/test_words/results.toml"
CALLS = "__prompts__/test_words/calls.jsonl"


@pytest.fixture
def accepted(toy):
    toy.accept()
    toy.paid()
    return toy


def test_a_test_with_no_accepted_result_runs_as_usual_with_a_hint(toy):
    result = toy.run()
    result.assert_outcomes(passed=1, failed=3)
    assert "pytest --promptopt-accept" in output(result)
    assert toy.snapshots() == {}


def test_accepted_tests_pass_with_no_model_and_no_cache(accepted):
    shutil.rmtree(accepted.path / ".promptopt")
    accepted.conftest(model=False)
    result = accepted.run()
    result.assert_outcomes(passed=1, xfailed=3)
    assert not (accepted.path / ".promptopt").exists()


def test_runxfail_shows_why_a_known_failure_fails(accepted):
    assert "assert 'unsure' == 'BRICK'" in output(accepted.run("--runxfail"))


def test_an_edited_prompt_fails_with_the_diff_the_trade_and_the_command(accepted):
    accepted.write("naming.txt", "Name the thing. Know brick.")
    result = accepted.run("--junitxml=junit.xml")
    result.assert_outcomes(passed=1, failed=2, xfailed=2)
    result.stdout.fnmatch_lines(
        ["Regression:*", "old reply: 'APPLE'", "new reply: 'unsure'", f"-{PROMPT}", "+*Know brick."]
    )
    result.stdout.fnmatch_lines(["Fixed (1):", "*brick*", "Broken (1):", "*apple*", "*-accept*"])
    assert "The prompt naming differs" in accepted.read("junit.xml")


def test_an_edit_that_breaks_nothing_still_fails_also_under_k(accepted):
    accepted.write("naming.txt", PROMPT + " Please.")
    accepted.run("-k", "apple").assert_outcomes(passed=1, failed=1)


def test_a_deleted_text_snapshot_is_no_pass(accepted):
    (accepted.path / "__prompts__/conftest/naming.txt").unlink()
    assert accepted.run().ret == 1


def test_a_known_failure_that_now_passes_is_listed_as_fixed(accepted):
    accepted.tests(TESTS.replace("== word.upper()", 'in (word.upper(), "unsure")'))
    result = accepted.run()
    result.assert_outcomes(passed=4)
    assert "Fixed (3)" in output(result)


def test_a_known_failure_is_known_only_at_the_same_statement(accepted):
    moved = TESTS.replace("    assert llm(word, ", "    # A note.\n    assert llm(\n        word, ")
    accepted.tests(moved)
    accepted.run().assert_outcomes(passed=1, xfailed=3)
    accepted.tests(TESTS.replace("    assert llm", '    assert word != "drum"\n    assert llm'))
    accepted.run().assert_outcomes(passed=1, xfailed=2, failed=1)


def test_a_known_failure_is_known_only_with_the_same_exception(toy):
    body = "import helper\ndef test_a(naming, llm):\n    helper.check(llm('drum', system=naming))"
    toy.tests(body)
    toy.write("helper.py", "KIND = KeyError\ndef check(reply):\n    raise KIND(reply)")
    toy.accept()
    toy.write("helper.py", "KIND = TypeError\ndef check(reply):\n    raise KIND(reply)")
    toy.run().assert_outcomes(failed=1)


@pytest.mark.parametrize(("score", "failed"), [(0.7, 0), (0.69, 1)])
def test_a_score_may_fall_by_the_tolerance(toy, score, failed):
    body = "def test_a(naming, feedback):\n    feedback('note', score={})"
    toy.tests(body.format(0.8))
    toy.accept()
    toy.tests(body.format(score) + "\n")
    result = toy.run()
    result.assert_outcomes(passed=1 - failed, failed=failed)
    assert ("its score fell from 0.8 to 0.69" in output(result)) == bool(failed)


def test_a_reply_that_is_not_recorded_is_stale_even_once_it_is_cached(accepted):
    accepted.tests(TESTS.replace("llm(word,", "llm(word + ' please',"))
    for paid in (4, 0):
        result = accepted.run()
        result.assert_outcomes(failed=4)
        assert f"Stale: the test needs a reply that {CALLS} lacks" in output(result)
        assert len(accepted.paid()) == paid


def test_ci_is_offline_and_a_miss_names_the_message(accepted, monkeypatch):
    monkeypatch.setenv("CI", "true")
    accepted.run().assert_outcomes(passed=1, xfailed=3)
    accepted.tests(TESTS.replace("llm(word,", "llm(word + ' please',"))
    result = accepted.run()
    result.assert_outcomes(errors=4)
    assert_one_clear_message(result, "differs in message 2 (user)")
    assert accepted.paid() == []
    accepted.accept()
    assert len(accepted.paid()) == 4


def test_an_error_that_the_app_swallows_is_still_an_error(toy):
    toy.tests("""
        def test_a(naming, llm):
            try:
                llm("apple", system=naming)
            except Exception:
                pass
    """)
    toy.run("--promptopt-offline").assert_outcomes(errors=1)
    toy.run("--promptopt-max-calls=0").assert_outcomes(errors=1)


def test_a_required_test_is_never_a_known_failure(accepted):
    accepted.tests(
        TESTS.replace("def test_word", "@pytest.mark.promptopt(required=True)\ndef test_word")
    )
    accepted.run().assert_outcomes(passed=1, failed=3)


def test_a_checkout_with_windows_line_ends_behaves_the_same(toy):
    toy.write("naming.txt", "Name the thing.\nKnow apple.\n")
    toy.accept()
    for name in [*toy.snapshots(), "naming.txt", "test_words.py"]:
        path = toy.path / name
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    before = toy.snapshots()
    toy.run("--promptopt-offline").assert_outcomes(passed=1, xfailed=3)
    toy.accept()
    assert toy.snapshots() == before


@pytest.mark.parametrize("name", [RESULTS, CALLS])
def test_a_damaged_snapshot_is_an_error_that_accepting_repairs(accepted, name):
    whole = accepted.snapshots()
    accepted.write(name, accepted.read(name) + "<<<<<<< HEAD\n")
    result = accepted.run()
    assert_one_clear_message(result, name)
    assert "Repair it: pytest --promptopt-accept" in output(result)
    accepted.accept()
    assert accepted.snapshots() == whole


@pytest.mark.parametrize(("name", "version"), [(RESULTS, "format = 1"), (CALLS, '"format":1')])
def test_a_newer_format_is_refused_and_never_overwritten(accepted, name, version):
    accepted.write(name, accepted.read(name).replace(version, version + "0"))
    before = accepted.snapshots()
    for arguments in ([], ["--promptopt-accept"]):
        assert_one_clear_message(accepted.run(*arguments), "Upgrade pytest-promptopt")
    assert accepted.snapshots() == before


def test_subtests_and_unittest_cases_are_gated(toy):
    toy.tests("""
        import unittest, pytest

        @pytest.mark.usefixtures("naming")
        class TestOld(unittest.TestCase):
            def test_fails(self):
                self.assertEqual(1, 2)

            def test_sub(self):
                for n in range(2):
                    with self.subTest(n=n):
                        self.assertEqual(n, 0)
    """)
    toy.accept()
    assert toy.read(RESULTS).count('result = "failed"') == 2
    assert toy.run().ret == 0


def test_a_prompt_that_is_asked_for_as_the_test_runs_is_gated(toy):
    toy.tests("""
        def test_a(request):
            prompt, llm = map(request.getfixturevalue, ["naming", "llm"])
            assert llm("apple", system=prompt) == "APPLE"
    """)
    toy.accept()
    toy.write("naming.txt", PROMPT + " Please.")
    toy.run().assert_outcomes(passed=1, failed=1)


def test_an_xfail_mark_hides_no_regression(accepted):
    marked = TESTS.replace("def test", "@pytest.mark.xfail\ndef test")
    accepted.tests(marked.replace("word.upper()", "'other'"))
    accepted.run().assert_outcomes(failed=1, xfailed=3)


def test_setting_up_only(accepted):
    assert accepted.run("--setup-only").ret == 0


def test_an_edit_fails_the_run_even_if_its_tests_are_skipped_whole(accepted):
    accepted.tests("import pytest\npytest.importorskip('missing_module')" + TESTS)
    accepted.tests("def test_other(): pass", "test_other.py")
    unchanged = accepted.run()
    assert unchanged.ret == 0 and "The gate ran no test" in output(unchanged)
    accepted.write("naming.txt", "Name it.")
    assert "+Name it." in output(edited := accepted.run()) and edited.ret == 1
    assert accepted.run("test_other.py").ret == accepted.run("-k", "other").ret == 0


def test_skipped_tests_are_not_said_to_have_passed(accepted):
    accepted.add_tests("pytestmark = pytest.mark.skip")
    said = output(accepted.run())
    assert "not checked: 4 accepted tests" in said and "The gate passed" not in said


def test_a_glob_that_no_longer_matches_stops_the_run(toy):
    toy.write("bot.py", "SYSTEM = 'Know apple.'")
    toy.conftest("system = promptopt.prompt(attr='bot.SYSTEM', tests='test_words.py')")
    tests = "import bot\ndef test_bot(llm): assert llm('apple', system=bot.SYSTEM) == 'APPLE'"
    toy.tests(tests)
    toy.tests("def test_other(): pass", "test_other.py")
    toy.accept()
    toy.tests("import pytest\npytest.importorskip('missing_module')\n" + tests)
    assert toy.run().ret == 0
    (toy.path / "test_words.py").unlink()
    toy.tests(tests, "test_renamed.py")
    assert_one_clear_message(toy.run(), "tests='test_words.py' now matches no test")


def test_a_prompt_named_like_a_windows_device_gets_another_file_name(toy):
    toy.conftest("con = promptopt.prompt('Know apple.')")
    toy.tests("def test_con(con, llm): assert llm('apple', system=con) == 'APPLE'")
    toy.accept()
    assert "__prompts__/conftest/con-.txt" in toy.snapshots()
    toy.conftest("con = promptopt.prompt('Know apple. Please.')")
    assert "The prompt con differs" in output(toy.run())
