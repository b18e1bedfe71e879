"""Beside other plugins and flags, and in suites that do not use this one."""

import re
import shutil
from pathlib import Path

import pytest
from toy import TESTS, output


@pytest.mark.parametrize(
    "flags",
    [
        "-x -W error --import-mode=importlib --timeout=60 --reruns=1",
        "-p pytest_randomly --cov=. --cov-report=",
    ],
)
def test_the_whole_job(toy, flags):
    def run(*arguments):
        return toy.pytester.runpytest_subprocess(*flags.split(), *arguments)

    assert run("--promptopt-accept").ret == 0
    assert run("--promptopt=gepa", "--promptopt-apply").ret == 0
    run().assert_outcomes(passed=4)
    toy.write("naming.txt", "Name the thing.")
    assert "The prompt naming differs" in output(run())


def test_last_failed(toy):
    toy.accept()
    toy.write("naming.txt", "Name the thing.")
    toy.pytester.runpytest()
    toy.pytester.runpytest("--lf").assert_outcomes(failed=2)
    assert toy.pytester.runpytest("--lf", "--promptopt-accept", "--promptopt-allow-broken").ret == 1


def test_from_any_working_folder(toy, monkeypatch):
    toy.tests(TESTS, "deep/test_more.py")
    toy.accept()
    before = toy.snapshots()
    monkeypatch.chdir(toy.path / "deep")
    toy.accept()
    monkeypatch.chdir(toy.path.parent)
    toy.run(str(toy.path), "--promptopt-offline").assert_outcomes(passed=2, xfailed=6)
    assert toy.snapshots() == before


def test_a_prompt_in_a_class_and_a_users_own_llm_fixture(toy):
    toy.tests("""
        import pytest, pytest_promptopt as promptopt

        @pytest.fixture
        def llm(): return "mine"

        def test_own(llm): assert llm == "mine"

        class TestGreeting:
            greeting = promptopt.prompt("Hello {{ name }}")

            def test_it(self, greeting):
                assert greeting.render(name="{{ 7 * 7 }}") == "Hello {{ 7 * 7 }}"
    """)
    toy.accept().assert_outcomes(passed=2)
    assert "test_own" not in toy.read("__prompts__/test_words/results.toml")
    assert toy.read("__prompts__/test_words/greeting.txt") == "Hello {{ name }}"


def test_an_unused_plugin_imports_writes_and_prints_nothing(pytester):
    pytester.makepyfile("""
        import sys

        def test_light():
            assert not {"litellm", "diskcache", "jinja2", "msgspec"} & sys.modules.keys()

        def test_fails():
            assert "a" == "b"
    """)
    outputs = []
    for flags in ([], ["-p", "no:promptopt"]):
        result = pytester.runpytest_subprocess("-q", "-p", "no:cacheprovider", *flags)
        result.assert_outcomes(passed=1, failed=1)
        outputs.append(re.sub(r"in [\d.]+s", "", output(result)))
    assert outputs[0] == outputs[1]
    assert not [*pytester.path.glob(".promptopt"), *pytester.path.glob("__prompts__")]


def test_snapshots_in_format_1_still_open(pytester):
    shutil.copytree(Path(__file__).parent / "fixtures/format_1", pytester.path, dirs_exist_ok=True)
    pytester.runpytest("--promptopt-offline").assert_outcomes(passed=4, xfailed=1)
