"""What `llm` and `judge` send, and what they make of the replies."""

import pytest
from toy import assert_one_clear_message, output

ECHO = """
import json

def pytest_promptopt_complete(model, messages, params):
    text = json.dumps([model, messages, params])
    return promptopt.Reply(text, usage={"prompt_tokens": 3, "completion_tokens": 4}, cost=0.25)
"""
TOOL_USER = """
import json

def pytest_promptopt_complete(messages, params):
    [tool] = params["tools"]
    assert tool["function"]["parameters"]["required"] == ["a", "b"]
    results = [m["content"] for m in messages if m["role"] == "tool"]
    if len(results) == 2 and "forever" not in messages[0]["content"]:
        return " / ".join(results)
    arguments = json.dumps({"a": 2, "b": 3} if results else {"a": "two"})
    function = {"name": tool["function"]["name"], "arguments": arguments}
    return promptopt.Reply(tool_calls=[{"id": "1", "type": "function", "function": function}])
"""


def answer_with(toy, reply):
    toy.conftest(f"def pytest_promptopt_complete(): return {reply}", model=False)


def test_conversations_images_parameters_and_the_reply(toy):
    toy.conftest(ECHO, model=False)
    toy.write("dot.png", "pixels")
    toy.tests("""
        import json, pathlib, pytest

        def test_call(llm, naming):
            turns = [{"role": "user", "content": "Hi"}]
            turns += [{"role": "assistant", "content": llm(turns)}]
            turns += [{"role": "user", "content": ["This?", pathlib.Path("dot.png")]}]
            reply = llm(turns, system=naming, model="other", max_tokens=5)
            model, messages, params = json.loads(reply)
            assert (model, params) == ("other", {"max_tokens": 5})
            assert [m["role"] for m in messages] == ["system", "user", "assistant", "user"]
            image = messages[-1]["content"][1]["image_url"]["url"]
            assert image == "data:image/png;base64,cGl4ZWxz"
            assert (reply.usage["total_tokens"], reply.cost) == (7, 0.25)

        @pytest.mark.asyncio
        async def test_asyncio(llm):
            import asyncio
            replies = await asyncio.gather(*map(llm.acall, "abcdef"))
            assert [json.loads(r)[1][0]["content"] for r in replies] == list("abcdef")

        @pytest.mark.anyio
        @pytest.mark.parametrize("anyio_backend", ["asyncio"])
        async def test_anyio(llm, anyio_backend):
            assert "hello" in await llm.acall("hello")
    """)
    toy.accept().assert_outcomes(passed=3)
    first = toy.snapshots()
    toy.accept()
    assert toy.snapshots() == first


def test_identical_requests_in_one_test_are_separate_samples(toy):
    answer_with(toy, "__import__('uuid').uuid4().hex")
    toy.tests("def test_a(llm): assert llm('x') != llm('x')")
    toy.accept()
    toy.run("--promptopt-offline").assert_outcomes(passed=1)


@pytest.mark.parametrize(("reply", "failed"), [('```json\n{"n": 1}\n```', 0), ('{"n": "x"}', 1)])
def test_a_schema_is_parsed_or_is_a_failure_with_the_reason(toy, reply, failed):
    answer_with(toy, repr(reply))
    toy.tests("""
        import pydantic

        class Count(pydantic.BaseModel):
            n: int

        def test_a(llm):
            assert llm("Count", schema=Count).parsed == Count(n=1)
    """)
    result = toy.run()
    result.assert_outcomes(passed=1 - failed, failed=failed)
    assert ("does not fit the schema: n: Input should be" in output(result)) == bool(failed)


def test_tools_are_run_in_a_bounded_loop_and_each_step_is_recorded(toy):
    toy.conftest(TOOL_USER, model=False)
    toy.tests("""
        import pytest

        def add(a: int, b: int):
            return a + b

        async def add_later(a: int, b: int):
            return a + b

        def test_sum(llm):
            reply = llm("Add", tools=[add])
            assert reply.startswith("Error: a: Input should be") and reply.endswith(" / 5")
            assert len(reply.tool_calls) == 2

        @pytest.mark.asyncio
        async def test_async(llm):
            assert (await llm.acall("Add", tools=[add_later])).endswith(" / 5")

        def test_forever(llm):
            with pytest.raises(AssertionError, match="still calling tools after 10 steps"):
                llm("Add forever", tools=[add])
    """)
    toy.accept().assert_outcomes(passed=3)
    assert toy.read("__prompts__/test_words/calls.jsonl").count('"test_sum"') == 3


JUDGED = "def test_a(judge): assert judge('<verdict>pass</verdict>', 'is polite')"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("<reason>Kind.</reason><verdict>PASS</verdict>", "passed"),
        ("<reason>It says <verdict>pass</verdict>.</reason>\n<verdict>fail</verdict>", "failed"),
        ("It is rude.\n**Verdict: fail**", "failed"),
        ("It might pass, or not.", "errors"),
        ("<verdict>pass</verdict><verdict>fail</verdict>", "errors"),
        ("", "errors"),
    ],
)
def test_a_judges_verdict(toy, reply, outcome):
    answer_with(toy, repr(reply))
    toy.tests(JUDGED)
    toy.run().assert_outcomes(**{outcome: 1})


def test_an_unreadable_verdict_is_not_cached_and_a_reason_is_shown(toy):
    toy.tests(JUDGED)
    answer_with(toy, "'Hmm.'")
    assert_one_clear_message(toy.run(), "no readable verdict")
    answer_with(toy, "'<reason>It shouts.</reason><verdict>fail</verdict>'")
    assert "Not met: is polite. It shouts." in output(toy.run())


def test_a_new_task_model_keeps_the_accepted_judge(toy):
    toy.conftest("def scripted(messages): return '<verdict>pass</verdict>'")
    toy.tests("def test_a(llm, judge): assert judge(llm('x') + llm.model, 'is polite')")
    toy.accept("--promptopt-model=old")
    toy.paid()
    toy.accept("--promptopt-model=new")
    assert toy.paid() == ["new", "old"]
    assert 'model = "new", judge = "old"' in toy.read("__prompts__/test_words/results.toml")


def test_a_reply_past_the_limit_is_refused(toy):
    answer_with(toy, "'x' * 1_000_001")
    assert_one_clear_message(toy.run(), "the limit for a reply is 1,000,000")


def test_several_models_give_a_table_and_are_searched_together(toy):
    toy.conftest("""
        def pytest_promptopt_complete(model, messages):
            text = scripted(messages)
            return promptopt.Reply("no" if (model, text) == ("weak", "DRUM") else text, cost=0.01)
    """)
    toy.write("naming.txt", "Know apple. Know drum.")
    both = "--promptopt-model=strong", "--promptopt-model=weak"
    toy.accept(*both).stdout.fnmatch_lines(["strong * 50% *0.01*", "weak * 25% *0.01*"])
    assert "Fixed (4)" in output(toy.search(*both))
    toy.tests("def test_a(llm): llm('apple', model='own')")
    assert_one_clear_message(toy.run(*both), "names its own model (own)")
