"""The gate when replies are sampled anew."""

from toy import output

from benchmarks.noisy_gate import fails

# Each word's replies go round its own list.
NOISY = """
import collections, json
seen = collections.Counter()

def scripted(messages):
    word = messages[-1]["content"]
    replies = json.loads((HERE / "replies.json").read_text()).get(word, [word.upper()])
    seen[word] += 1
    return replies[(seen[word] - 1) % len(replies)]
"""
FRESH = "--promptopt-live", "--promptopt-repeat=3"


def accept_then_drift(toy, replies, *flags):
    toy.conftest(NOISY)
    toy.write("replies.json", "{}")
    toy.accept(*flags)
    toy.write("replies.json", replies)
    toy.paid()


def test_repeats_are_recorded_and_replay_offline(toy):
    accept_then_drift(toy, "{}", *FRESH)
    assert "passes = 3, samples = 3" in toy.read("__prompts__/test_words/results.toml")
    assert toy.run("--promptopt-offline", "--promptopt-repeat=3").ret == toy.run().ret == 0
    assert toy.paid() == []


def test_a_flaky_test_is_named_and_does_not_fail_the_run(toy):
    accept_then_drift(toy, '{"drum": ["no", "no", "no", "no", "DRUM"]}', *FRESH)
    result = toy.run(*FRESH)
    assert result.ret == 0 and "interval" in output(result)
    result.stdout.fnmatch_lines(["Flaky (1)", "*test_word?drum?*"])


def test_a_test_that_keeps_failing_fails_the_run(toy):
    accept_then_drift(toy, '{"drum": ["no"]}')
    assert toy.run().ret == 0
    result = toy.run("--promptopt-live", "--junitxml=junit.xml")
    assert result.ret == 1 and "fails every time it is sampled" in toy.read("junit.xml")


def test_a_required_test_must_pass_every_sample(toy):
    toy.add_tests("pytestmark = pytest.mark.promptopt(required=True)")
    accept_then_drift(toy, '{"drum": ["DRUM", "no"]}')
    result = toy.run(*FRESH)
    assert result.ret == 1 and "Required, and failed in some sample" in output(result)


def test_a_fall_of_the_whole_suite_fails_without_more_samples(toy):
    toy.tests("""
        import pytest

        @pytest.mark.parametrize("word", "abcdefgh")
        def test_word(llm, word):
            assert llm(word) == word.upper()
    """)
    accept_then_drift(toy, str({word: ["no"] for word in "abcdefgh"}).replace("'", '"'))
    result = toy.run("--promptopt-live")
    assert result.ret == 1 and "It passes 0%, from 100%" in output(result)
    assert len(toy.paid()) == 8


def test_noise_seldom_fails_the_gate_and_a_fall_nearly_always_does():
    assert sum(fails(seed, fall=0) for seed in range(60)) <= 2
    assert sum(fails(seed, fall=0.15) for seed in range(60)) >= 52
