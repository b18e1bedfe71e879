from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_promptopt.models.call import Answer
from pytest_promptopt.models.recordings import Recorded, format_calls, parse_calls
from pytest_promptopt.prompts import chat
from pytest_promptopt.prompts.snapshots import Result, format_results, parse_results

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
results = st.builds(
    Result,
    result=st.sampled_from(["passed", "failed"]),
    score=st.none() | st.floats(0, 1),
    exception=st.none() | st.text(),
    prompts=st.lists(st.text()).map(tuple),
    model=st.none() | st.text(),
)


@seeded
@given(st.dictionaries(st.text(), results))
def test_results_are_one_line_a_test(tests):
    data = format_results(tests)
    assert parse_results(data, "here") == tests
    assert data.count(b"\n") == 3 + len(tests)


@seeded
@given(st.dictionaries(st.text(), st.text()))
def test_recordings(replies):
    calls = [Recorded(test=t, key=t, answer=Answer(text)) for t, text in sorted(replies.items())]
    data = format_calls(reversed(calls))
    assert parse_calls(data, "here") == parse_calls(data.replace(b"\n", b"\r\n"), "here") == calls


def test_a_large_reply_that_tests_share_is_written_once():
    calls = [Recorded(test=test, key="k", answer=Answer("x" * 5000)) for test in "abc"]
    assert len(data := format_calls(calls)) < 6000 and parse_calls(data, "here") == calls


contents = st.lists(st.sampled_from(["--- user ---", "\\", "\n", "a", " "])).map("".join)


@seeded
@given(st.lists(st.fixed_dictionaries({"role": st.just("user"), "content": contents}), min_size=1))
def test_chat_prompts(messages):
    assert chat.to_messages(chat.to_text(messages)) == messages
