import shutil

from toy import PROMPT, TESTS, assert_one_clear_message, output


def test_a_search_edits_nothing_and_applying_writes_the_source_and_snapshots(toy):
    toy.accept()
    before = toy.snapshots()
    search = toy.search()
    assert search.ret == 0 and "Next: pytest --promptopt-apply" in output(search)
    assert toy.snapshots() == before and toy.read("naming.txt") == PROMPT
    assert toy.read(".promptopt/.gitignore") == "*\n"
    assert toy.run("--promptopt-apply").ret == 0
    assert toy.read("naming.txt") == toy.read("__prompts__/conftest/naming.txt") == search.proposed
    toy.run("--promptopt-offline").assert_outcomes(passed=4)
    assert_one_clear_message(toy.run("--promptopt-apply"), "There is no proposal")


def test_a_search_and_applying_in_one_command_rewrite_a_literal(toy):
    toy.conftest(f"naming = promptopt.prompt({PROMPT!r})")
    assert toy.search("--promptopt-apply").ret == 0
    assert "Know drum." in toy.read("conftest.py")
    toy.run("--promptopt-offline").assert_outcomes(passed=4)


def test_a_proposal_is_not_written_over_a_later_edit(toy):
    toy.search()
    toy.write("naming.txt", "My own edit.")
    assert_one_clear_message(toy.run("--promptopt-apply"), "has been edited since")
    assert toy.read("naming.txt") == "My own edit."


def test_applying_takes_the_trade_that_the_search_showed_and_no_other(toy):
    toy.tests(TESTS + "    assert word != 'apple' or 'drum' not in naming\n")
    toy.tests("def test_short(naming):\n    assert 'brick' not in naming", "test_other.py")
    toy.accept()
    assert "Broken (1)" in output(toy.search("test_words.py"))
    result = toy.run("--promptopt-apply")
    assert result.ret == 1 and toy.read("naming.txt") == PROMPT
    result.stdout.fnmatch_lines(["*no longer do:", "  test_other.py::test_short", "To accept*"])
    (toy.path / "test_other.py").unlink()
    assert toy.run("--promptopt-apply").ret == 0
    toy.run().assert_outcomes(passed=3, xfailed=1)


def test_the_same_search_again_pays_for_nothing_whatever_the_terminal(toy, monkeypatch):
    toy.tests(
        TESTS.replace("llm, word", "llm, tmp_path, word").replace(
            "== word.upper()", "== word.upper(), (object(), tmp_path / 'x')"
        )
    )
    first = toy.search()
    assert first.report["calls"] == len(toy.paid()) > 0
    monkeypatch.setenv("CI", "true")
    again = toy.search("-vv", "--color=yes")
    assert (again.proposed, again.report["calls"], toy.paid()) == (first.proposed, 0, [])


def test_a_recorded_search_replays_with_no_model(toy):
    first = toy.search("--promptopt-model=toy", "--promptopt-record=search.jsonl")
    assert "Name the thing. Know apple.\\n" not in toy.read("search.jsonl")
    shutil.rmtree(toy.path / ".promptopt")
    toy.conftest(model=False)
    toy.ini("promptopt_replay = search.jsonl", "promptopt_model = toy")
    again = toy.search("--promptopt-offline")
    assert again.proposed == first.proposed
    assert "Replaying a recording of toy" in output(again)


def test_applying_hides_no_break_in_a_test_that_was_never_accepted(toy):
    toy.tests("def test_short(naming):\n    assert 'brick' not in naming", "test_other.py")
    toy.search("test_words.py")
    result = toy.run("--promptopt-apply")
    assert result.ret == 1 and toy.read("naming.txt") == PROMPT and toy.snapshots() == {}
    result.stdout.fnmatch_lines(["Fixed (3)", "*no longer do:", "  test_other.py::test_short"])


def test_a_search_that_finds_nothing_keeps_the_earlier_proposal(toy):
    proposed = toy.search().proposed
    assert toy.search("--promptopt-model=other", "--promptopt-max-calls=0").proposed is None
    assert "Commit naming.txt, __prompts__." in output(toy.run("--promptopt-apply"))
    assert toy.read("naming.txt") == proposed


def test_one_text_that_is_declared_twice_is_not_searched(toy):
    again = 'import pytest_promptopt as p\nnaming = p.prompt(file="naming.txt")'
    toy.tests(again + TESTS, "test_other.py")
    assert_one_clear_message(toy.run("--promptopt=gepa"), "Declare it once")
    assert toy.paid() == []
