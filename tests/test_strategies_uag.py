"""Guidance at a jump in uncertainty, with scripted token scores."""

import pytest

from pytest_promptopt import Reply, strategies
from pytest_promptopt.errors import PromptoptError

DEMOS = [("Pens?", "Add.\nAnswer: 1"), ("Cakes?", "Divide.\nAnswer: 2")]
WAVERING = [("Step one.\n", -0.1), ("Step ", -0.2), ("oops", -9), ("\nAnswer: 0", -0.1)]


def scored(tokens):
    return Reply("".join(piece for piece, _ in tokens), extra={"scores": tokens})


def model(steady_with):
    """The kept step makes the demo on cakes likelier. Only some demos steady the model."""

    def llm(messages, *, score, **params):
        kept = messages[-1]["content"] if messages[-1]["role"] == "assistant" else ""
        if score:
            return Reply(extra={"scores": [(score, -1 if kept and "Cakes" in score else -5)]})
        shown = messages[1]["content"]
        llm.written.append((shown, kept))
        return scored(
            [("Step two.\nAnswer: 7", -0.3)] if (shown, kept) in steady_with else WAVERING
        )

    llm.written = []
    return llm


def test_it_cuts_back_to_the_last_good_step_and_tries_the_best_demo_first():
    llm = model({("Pens?", "Step one.\n")})
    reply = strategies.uag(llm, "q", demos=DEMOS, threshold=5)
    assert (reply, reply.extra["working"]) == ("7", "Step one.\nStep two.\nAnswer: 7")
    assert llm.written == [("q", ""), ("Cakes?", "Step one.\n"), ("Pens?", "Step one.\n")]


def test_it_drops_another_step_when_every_demo_jumps():
    reply = strategies.uag(model({("Pens?", "")}), "q", demos=DEMOS, threshold=5)
    assert reply.extra["working"] == "Step two.\nAnswer: 7"


def test_with_no_jump_there_is_one_call():
    llm = model(set())
    assert strategies.uag(llm, "q", demos=DEMOS, threshold=9) == "0"
    assert len(llm.written) == 1


def test_the_threshold_may_be_a_number_in_text_as_a_choice_gives_it():
    assert strategies.uag(model({("Pens?", "")}), "q", demos=DEMOS, threshold="5") == "7"
    with pytest.raises(PromptoptError, match="`threshold` must be a number, not 'high'"):
        strategies.uag(None, "q", threshold="high")


def test_when_nothing_helps_the_first_draft_stands_after_ten_tries():
    llm = model(set())
    demos = [(f"{'abcdefghijkl'[n] * 5}?", "Answer: 1") for n in range(12)]
    reply = strategies.uag(llm, "q", demos=demos, threshold=5)
    assert (reply, reply.extra["guide"], len(llm.written)) == ("0", None, 11)
    assert len({shown for shown, kept in llm.written if kept}) == 8  # One from each cluster.


def test_the_threshold_comes_from_right_answers_only():
    def llm(messages, **params):
        n = int(messages[-1]["content"])
        return scored([("Answer:", -1), (" 1" if n <= 10 else " 0", -1 - n)])

    assert strategies.calibrate(llm, [(str(n), "Answer: 1") for n in range(1, 15)]) == 9


def test_a_model_that_cannot_score_is_refused():
    with pytest.raises(PromptoptError, match=r"uag needs a model that scores text.*local/"):
        strategies.uag(lambda messages, **params: Reply("Answer: 1"), "q")
