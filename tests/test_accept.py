import re
import tomllib

import pytest
from toy import PROMPT, TESTS, assert_one_clear_message, output

RESULTS = "__prompts__/test_words/results.toml"


DOWN = """
import socket, urllib.request

def test_b(naming):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    urllib.request.urlopen(f"http://127.0.0.1:{port}")
"""


def results(toy, name=RESULTS):
    return {test: r["result"] for test, r in tomllib.loads(toy.read(name))["tests"].items()}


def assert_refused(toy, message, *arguments):
    before = toy.snapshots()
    result = toy.run("--promptopt-accept", *arguments)
    assert result.ret == 1 and message in output(result), output(result)
    assert toy.snapshots() == before
    return result


def test_it_writes_the_text_and_results_but_no_request_and_again_changes_no_byte(toy):
    toy.accept("--promptopt-model=toy")
    first = toy.snapshots()
    assert first["__prompts__/conftest/naming.txt"] == PROMPT.encode()
    assert list(results(toy).values()) == ["passed", "failed", "failed", "failed"]
    assert 'model = "toy"' in toy.read(RESULTS)
    assert b"Name the thing" not in first["__prompts__/test_words/calls.jsonl"]
    assert b"linguist-generated" in first["__prompts__/.gitattributes"]
    assert len(toy.paid()) == 4
    toy.accept()
    assert toy.snapshots() == first and toy.paid() == []


def test_it_does_not_hide_a_newly_broken_test(toy):
    toy.accept()
    toy.write("naming.txt", "Name the thing. Know brick. Know drum.")
    assert "test_word[apple]" in output(assert_refused(toy, "--promptopt-allow-broken"))
    toy.accept("--promptopt-allow-broken")
    assert results(toy)["test_word[apple]"] == "failed"
    assert toy.run().ret == 0


def test_a_skip_does_not_hide_a_break(toy):
    toy.tests(
        TESTS.replace("    assert", "    if 'apple' not in naming: pytest.skip()\n    assert")
    )
    toy.accept()
    toy.write("naming.txt", "Name the thing.")
    assert_refused(toy, "test_word[apple] (now skipped)")


def test_a_changed_text_needs_all_of_its_tests(toy):
    toy.tests(TESTS, "other/test_more.py")
    toy.accept()
    toy.write("naming.txt", PROMPT + " Know drum.")
    assert_refused(toy, "test_words.py::test_word[apple]", "-k", "drum")
    assert_refused(toy, "other/test_more.py::test_word[apple]", "test_words.py")
    assert_refused(toy, "test_word[brick]", "other", "test_words.py::test_word[apple]")
    toy.accept()


def test_only_a_whole_run_prunes(toy):
    toy.accept()
    toy.tests(TESTS.replace(", 'drum'", ""))
    toy.accept("-k", "apple")
    assert len(results(toy)) == 4
    assert "Removed (1)" in output(toy.accept())
    assert len(results(toy)) == 3 and "drum" not in toy.read("__prompts__/test_words/calls.jsonl")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("@pytest.mark.promptopt(required=True)\ndef test_b(naming): assert 0", "required tests"),
        ("@pytest.fixture\ndef db(): 1 / 0\ndef test_b(naming, db): pass", "not a result"),
        ("def test_b(naming): raise ConnectionRefusedError()", "not a result"),
        (DOWN, "not a result"),
        ("def test_b(feedback): feedback('', score=7)", "a score from 0 to 1"),
    ],
)
def test_an_error_or_a_failing_required_test_writes_nothing(toy, more, message):
    toy.add_tests(more)
    assert_refused(toy, message, "--promptopt-allow-broken")


@pytest.mark.parametrize(
    ("varying", "message"),
    [
        ("f'Today is {datetime.date.today()}.'", "holds the present time"),
        ("datetime.datetime.now().strftime('It is %A, %B %d, %Y at %H:%M')", "present time"),
        ("f'at {time.time()}'", "holds the present time"),
        ("f'Request {ONCE} of yours'", "changes from run to run"),
        ("f'process {os.getpid()}'", "changes from run to run"),
    ],
)
def test_a_request_that_varies_is_refused_with_a_line_that_mends_it(toy, varying, message):
    toy.tests(
        "import datetime, os, time, uuid\nONCE = uuid.uuid4()\n"
        + TESTS.replace("llm(word,", f"llm(word + ' ' + {varying},")
    )
    result = assert_refused(toy, message)
    toy.ini(re.findall("^promptopt_volatile = .*", output(result), re.MULTILINE)[0])
    toy.accept()
    toy.run("--promptopt-offline").assert_outcomes(passed=1, xfailed=3)


def test_it_never_applies_a_forgotten_proposal(toy):
    assert toy.search().proposed
    toy.accept()
    assert toy.read("naming.txt") == toy.read("__prompts__/conftest/naming.txt") == PROMPT


def test_odd_test_ids_and_replies_stay_text(toy):
    toy.conftest(
        "def pytest_promptopt_complete(messages): return messages[-1]['content']", model=False
    )
    toy.ini("disable_test_id_escaping_and_forfeit_all_rights_to_community_support = true")
    odd = ['a"b', "c\\d", "] = {", "日本語", "x\u2028y", "\x7f", "a::b"]
    toy.tests(f"""
        import pytest

        @pytest.mark.parametrize("text", {odd!a})
        def test_echo(llm, text):
            assert llm(text) == text
    """)
    toy.accept()
    assert len(results(toy)) == len(odd)
    toy.run("--promptopt-offline").assert_outcomes(passed=len(odd))


def test_a_failed_write_leaves_whole_files_and_the_same_command_completes_it(toy):
    toy.accept()
    toy.search()
    before = toy.snapshots()
    toy.conftest("""
        import errno, os, pytest

        def pytest_runtestloop(session):
            patch, sync, writes = pytest.MonkeyPatch(), os.fsync, []
            session.config.add_cleanup(patch.undo)

            def fill_up(descriptor):
                writes.append(descriptor)
                if len(writes) == 3:
                    raise OSError(errno.ENOSPC, "No space left on device")
                sync(descriptor)

            patch.setattr(os, "fsync", fill_up)
    """)
    assert_one_clear_message(toy.run("--promptopt-apply"), "No space left on device")
    assert toy.snapshots().keys() == before.keys()
    assert toy.snapshots()[RESULTS] == before[RESULTS]
    toy.conftest()
    assert toy.run().ret == 1
    assert toy.run("--promptopt-apply").ret == 0
    toy.run("--promptopt-offline").assert_outcomes(passed=4)


def test_a_new_name_does_not_hide_a_break(toy):
    toy.accept()
    toy.tests(TESTS.replace("test_word", "test_thing"))
    toy.write("naming.txt", "Name the thing.")
    assert_refused(toy, "test_thing[apple]")
    toy.accept("--promptopt-allow-broken")
