"""Styles, votes, reranking and bootstrapping, with scripted replies."""

import json
import subprocess
import sys

import pytest

from pytest_promptopt import Reply, strategies
from pytest_promptopt.errors import BadReply, PromptoptError


class Scripted:
    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []

    def __call__(self, messages, **params):
        self.requests.append((messages, params))
        reply = self.replies.pop(0)
        usage = {"prompt_tokens": 10, "completion_tokens": 2}
        return reply if isinstance(reply, Reply) else Reply(reply, usage=usage, cost=0.5)


def program(value):
    return f"def solution():\n    return {value}"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("3 + 4 = 7\nAnswer: 7", "7"),
        ("So the answer is $1,200.50.", "1200.5"),
        ("**Answer:** 12 apples", "12"),
        ("Answer: 1.5 million", "1.5 million"),
        ("Answer: 5 + 8 = 13", "13"),
        ("The answer is 3.\nNo, wait.\nAnswer: -4", "-4"),
        ("It is \\boxed{42}.", "42"),
        ("She has 3 + 4 = 7 pens.", "7"),
        ("So she has 100 pens left.", "100"),
        ("Answer: New York.", "New York"),
        ("Answer: 007", "007"),
        ("Answer: 2024-03-05", "2024-03-05"),
        ("Answer：東京", "東京"),
        ("Answer: \\(42\\).", "42"),
        ("Answer: $42$", "42"),
        ("Answer: \\$1,200", "1200"),
        ("Answer: -$5", "-5"),
        ("Answer: −5", "-5"),
        ("Answer: $x + 1$", "$x + 1$"),
    ],
)
def test_prose_gives_the_final_answer_alone(reply, answer):
    assert strategies.solve(Scripted(reply), "q") == answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (program("84 / 7"), "12"),
        (program("0.1 + 0.2"), "0.3"),
        (f"Here it is:\n```python\n{program(3)}\nprint(solution())\n```\nDone.", "3"),
        ("import math\nprint('The answer is', math.isqrt(81))", "9"),
        ("def total():\n    return 'yes'", "yes"),
        ("x = 2\nx * 4", "8"),
        ("a = 2\nanswer = a * 5", "10"),
        (program(0), "0"),
        ("def price():\n    return 14\nprint(3 * price())", "42"),
        ("def total():\n    return 42\nprint('Total:', total())", "42"),
        (f"Here: ```python\n{program(3)}\n```", "3"),
        ("1. Run:\n   ```python\n   def solution():\n       return 3\n   ```", "3"),
    ],
)
def test_programs_are_run(reply, answer):
    assert strategies.solve(Scripted(reply), "q", style="non-describing") == answer


@pytest.mark.parametrize("style", strategies.solving.STYLES)
def test_built_in_examples_are_right(style):
    llm = Scripted(program(1))
    strategies.solve(llm, "q", style=style)
    workings = [m["content"] for m in llm.requests[0][0] if m["role"] == "assistant"]
    answers = [strategies.solve(Scripted(w), "q", style=style) for w in workings]
    assert answers == ["53", "12", "11", "33"]


def test_a_vote_leaves_out_failed_programs_and_adds_up_the_cost():
    llm = Scripted(*map(program, ["1 / 0", "1 / 0", "1 / 0", 4, "5.0", 5]))
    reply = strategies.solve(llm, "q", style="self-describing", samples="6", max_tokens=50)
    assert (reply, reply.cost, reply.usage["total_tokens"]) == ("5", 3.0, 72)
    assert "ZeroDivisionError" in reply.extra["samples"][0].error
    assert [params for _, params in llm.requests[:2]] == [
        {"max_tokens": 50},
        {"max_tokens": 50, "temperature": 1.0},
    ]


def test_styles_take_turns_in_one_vote():
    llm = Scripted("Answer: 1", program(2), "Answer: 2")
    reply = strategies.solve(llm, "q", style="prose, non-describing", samples=3)
    assert reply == "2"
    assert [sample.style for sample in reply.extra["samples"]] == [
        "prose",
        "non-describing",
        "prose",
    ]


def test_a_cut_off_reply_is_not_an_answer():
    with pytest.raises(BadReply, match=r"No sample gave an answer\. The reply was cut off"):
        strategies.solve(Scripted(Reply("Answer: 12", finish_reason="length")), "q")


@pytest.mark.parametrize(("weighted", "winner"), [(False, "1"), (True, "2")])
def test_rerank_picks_or_weights(weighted, winner):
    llm = Scripted("Answer: 2", "Answer: 1", "Answer: 2")
    scores = {"1": 0.9, "2": 0.6}
    reply = strategies.solve(
        llm, "q", samples=3, rerank=lambda question, s: scores[s.answer], weighted=weighted
    )
    assert reply == winner


@pytest.mark.parametrize(
    "demos",
    [
        [("2 + 2?", "Answer: 4")],
        [{"question": "2 + 2?", "answer": "Answer: 4"}],
        [{"role": "user", "content": "2 + 2?"}, {"role": "assistant", "content": "Answer: 4"}],
        "--- user ---\n2 + 2?\n--- assistant ---\nAnswer: 4",
        {"prose": [("2 + 2?", "Answer: 4")]},
    ],
)
def test_demos_become_earlier_turns(demos):
    llm = Scripted("Answer: 6")
    strategies.solve(llm, "3 + 3?", demos=demos)
    assert [m["content"] for m in llm.requests[0][0][1:]] == ["2 + 2?", "Answer: 4", "3 + 3?"]


def test_of_many_demos_the_nearest_are_shown():
    demos = [("How fast is the train?", "Answer: 1")] + [(f"Cakes {n}", "x") for n in range(20)]
    llm = Scripted("Answer: 6")
    strategies.solve(llm, "How long is the train?", demos=demos)
    questions = [m["content"] for m in llm.requests[0][0] if m["role"] == "user"]
    assert (len(questions), questions[-2]) == (9, "How fast is the train?")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"style": "poem"}, "Unknown style 'poem'. Choose among: direct, prose, self-describing"),
        ({"style": None}, "Unknown style None"),
        ({"rerank": "samples.jsonl"}, "`rerank` must be a function"),
        ({"demos": {"prse": []}}, "The keys of `demos` must be styles .* not 'prse'"),
        ({"demos": 3}, "`demos` takes .* pairs.* not 3"),
        ({"question": None}, "The question must be text, not None"),
        ({"samples": 0}, "`samples` must be a whole number, 1 or more, not 0"),
        ({"demos": ["no pair"]}, "`demos` takes .* pairs"),
        ({"demos": "--- user ---\nq"}, "a question that has no answer"),
    ],
)
def test_bad_options_are_refused_before_any_call(options, message):
    with pytest.raises(PromptoptError, match=message):
        strategies.solve(Scripted(), **{"question": "q"} | options)


def test_every_style_sees_demos_that_can_be_read_only_once():
    llm = Scripted("1", "1")
    strategies.solve(llm, "q", style="direct,prose", demos=zip(["a"], ["b"], strict=True))
    assert [len(messages) for messages, _ in llm.requests] == [4, 4]


def test_bootstrapping_refuses_rows_that_are_not_pairs():
    with pytest.raises(PromptoptError, match=r"`cases` takes .* pairs"):
        strategies.bootstrap(Scripted(), [{"input": "6 * 7", "expected": 42}])


def test_bootstrapping_keeps_what_passes_and_builds_on_it():
    def llm(messages):
        *shown, question = (m["content"] for m in messages if m["role"] == "user")
        knows = question == "easy" or (question == "hard" and "easy" in shown)
        return Reply(program(1 if knows else 0))

    cases = [("hard", 1), ("easy", "1.0"), ("impossible", 1)]
    assert strategies.bootstrap(llm, cases, demos=[]) == [
        ("easy", program(1)),
        ("hard", program(1)),
    ]


def labelled(question, working, label):
    return {
        "prompt": [{"role": "user", "content": question}],
        "completion": [{"role": "assistant", "content": working}],
        "label": label,
    }


def test_the_reward_model_learns_what_passes(tmp_path):
    rows = [
        labelled(f"{n} and 2 {word}", program(f"{n} {sign} 2"), sign == right)
        for n in range(3, 13)
        for word, right in [("together", "+"), ("left", "-")]
        for sign in "+-"
    ]
    (tmp_path / "samples.jsonl").write_text("\n".join(map(json.dumps, rows)))
    reward = strategies.RewardModel(tmp_path / "samples.jsonl")
    for word, answer in [("together", "57"), ("left", "43")]:
        llm = Scripted(program("50 + 7"), program("50 - 7"))
        options = {"style": "non-describing", "samples": 2, "rerank": reward}
        assert strategies.solve(llm, f"50 and 7 {word}", **options) == answer


def test_the_reward_model_says_what_it_lacks(tmp_path):
    with pytest.raises(PromptoptError, match="Make it with: promptopt export"):
        strategies.RewardModel(tmp_path / "samples.jsonl")
    (tmp_path / "samples.jsonl").write_text(json.dumps(labelled("q", "a", True)))
    with pytest.raises(PromptoptError, match="needs both passing and failing samples"):
        strategies.RewardModel(tmp_path / "samples.jsonl")


def test_production_needs_no_pytest():
    code = """
import sys
from pytest_promptopt import LLM, Reply, strategies
print(strategies.solve(lambda messages: Reply("6 * 7"), "q", style="non-describing"))
print({"pytest", "_pytest", "sklearn", "litellm"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "42",
        "set()",
    ]
