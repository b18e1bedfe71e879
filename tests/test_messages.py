"""Mistakes get one clear message, before anything is spent."""

import pytest
from toy import TESTS, assert_one_clear_message, output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--promptopt=gepo", "Use one of: gepa"),
        ("--promptopt-budget=many", "--promptopt-budget must be a whole number from 1"),
        ("--promptopt-holdout=1", "from 0 to below 1"),
        ("--promptopt-max-cost=nan", "must be dollars"),
        ("-o promptopt_workers=0", "promptopt_workers must be"),
        ("-o promptopt_volatile=(", "no regular expression"),
        ("-o promptopt_replay=gone.jsonl", "does not exist"),
        ("--promptopt-report=x.pdf", "must end in one of"),
        ("--promptopt-api-base=localhost", "starts with http"),
        ("--promptopt-offline --promptopt-live", "contradict"),
        ("--promptopt-allow-broken", "goes with --promptopt-accept"),
        ("--promptopt=gepa --promptopt-accept", "never takes a proposal"),
        ("--promptopt=gepa --promptopt-set=beam", "KEY=VALUE"),
    ],
)
def test_a_bad_option_is_a_usage_error(toy, arguments, message):
    result = toy.run(*arguments.split())
    assert_one_clear_message(result, message)
    assert result.ret == pytest.ExitCode.USAGE_ERROR and toy.paid() == []


@pytest.mark.parametrize("flag", ["--promptopt=gepa", "--promptopt-accept"])
def test_no_test_uses_a_prompt(toy, flag):
    toy.tests("def test_a(): pass")
    assert_one_clear_message(toy.run(flag), "No test uses a prompt")


@pytest.mark.parametrize("arguments", [[], ["--promptopt=gepa"]])
def test_a_broken_template(toy, arguments):
    toy.write("naming.txt", "Name {{ word")
    toy.tests(TESTS.replace("llm(word, system=naming)", "llm(naming.render(word=word))"))
    assert_one_clear_message(toy.run(*arguments), "naming is not a valid Jinja2 template (line 1")
    assert toy.paid() == []


def test_a_missing_variable(toy):
    toy.write("naming.txt", "Name {{ thing }}")
    toy.tests(TESTS.replace("llm(word, system=naming)", "llm(naming.render(word=word))"))
    result = toy.run()
    result.assert_outcomes(errors=4)
    assert result.stdout.str().count("\nThe prompt naming cannot be rendered: 'thing'") == 1


def test_a_suite_that_already_passes(toy):
    toy.write("naming.txt", "Know apple. Know brick. Know cloud. Know drum.")
    result = toy.search("--promptopt-reflection-model=rewriter")
    assert result.ret == 0 and result.proposed is None and "already" in output(result)
    assert "rewriter" not in toy.paid()


def test_no_model_is_set(toy):
    toy.conftest(model=False)
    assert_one_clear_message(toy.run("--promptopt=gepa"), "--promptopt-model=NAME")


def test_a_prompt_that_nothing_reads_stops_the_search(toy):
    toy.tests("""
        import pytest

        @pytest.mark.parametrize("n", range(60))
        def test_n(naming, llm, n):
            assert llm(f"drum {n}", system="Another text.") == "DRUM"
    """)
    assert_one_clear_message(toy.run("--promptopt=gepa"), "never reaches a model request")
    assert len(toy.paid()) < 25


def test_a_text_that_cannot_be_written_back_is_gated_but_not_searched(toy):
    toy.conftest('naming = promptopt.prompt(f"Know {HERE.name}.")')
    assert_one_clear_message(toy.run("--promptopt=gepa"), "naming")
    assert toy.paid() == []
    toy.accept()


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ("promptopt.prompt()", "Give the text itself"),
        ("promptopt.prompt('a', file='b')", "Give the text itself"),
        ("promptopt.prompt('a', max_chars=0)", "max_chars must be"),
        ("promptopt.choice('a', options=['a'])", "two or more"),
        ("promptopt.prompt(file='gone.txt')", "gone.txt"),
    ],
)
def test_a_bad_declaration(toy, declared, message):
    toy.tests(f"import pytest_promptopt as promptopt\nnaming = {declared}\n{TESTS}")
    assert_one_clear_message(toy.run(), message)


def test_a_bad_marker(toy):
    toy.add_tests("@pytest.mark.promptopt(split='test')\ndef test_b(naming): pass")
    assert_one_clear_message(toy.run(), "not split='test'")
