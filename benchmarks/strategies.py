"""Ways of answering, on a real model and SVAMP.

Usage: python -m benchmarks.strategies DATA_FOLDER [--work FOLDER] [--only METHOD ...]

`choose`, the toolformer optimizer, bootstrapping and the reward model learn from the last rows of
svamp.jsonl, and the table is measured on the first. Replies are kept in the work folder, so a run
that is stopped goes on from where it was.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from functools import cache, partial
from pathlib import Path

import diskcache
import msgspec
from scipy.stats import binomtest

from pytest_promptopt import LLM, strategies
from pytest_promptopt.errors import BadReply
from pytest_promptopt.models.call import Answer
from pytest_promptopt.models.reply import to_answer, to_reply
from pytest_promptopt.search.statistics import compare
from pytest_promptopt.strategies.answers import final, same
from pytest_promptopt.strategies.solving import STYLES

MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
MAX_TOKENS = 160
TRAINING, FULL, SHORT = 60, 100, 30  # Rows.
WORKED = STYLES[1:]
VOTE = ",".join(WORKED)

SUITE = """
import pytest_promptopt as promptopt
from pytest_promptopt import strategies

{declaration}

@promptopt.cases("rows.jsonl")
def test_svamp(way, llm, case):
    assert strategies.{call}, max_tokens={max_tokens}) == case["expected"]
"""


class Stored:
    """The model behind a cache. One is made for each question, and counts its tokens."""

    model = MODEL

    def __init__(self, replies):
        self.replies, self.asked, self.sent, self.received = replies, Counter(), 0, 0

    def __call__(self, messages, **params):
        request = json.dumps([messages, params], sort_keys=True)
        sample = self.asked[request]
        self.asked[request] += 1
        key = json.dumps([MODEL, messages, params, sample], sort_keys=True)
        if key not in self.replies:
            reply = LLM(MODEL)(messages, seed=sample, **params)
            self.replies[key] = msgspec.json.encode(to_answer(reply))
        answer = msgspec.json.decode(self.replies[key], type=Answer)
        self.sent += answer.input_tokens
        self.received += answer.output_tokens
        return to_reply(answer)


class Benchmark:
    def __init__(self, data, work):
        lines = (data / "svamp.jsonl").read_text("utf-8").splitlines()
        self.rows = [json.loads(line) for line in lines]
        self.work = work
        self.replies = diskcache.Cache(work / "replies")

    def suite(self, name, declaration, call, rows):
        folder = self.work / name
        folder.mkdir(exist_ok=True)
        ini = f"[pytest]\npromptopt_model = {MODEL}\npromptopt_holdout = 0\npromptopt_workers = 1\n"
        (folder / "pytest.ini").write_text(ini)
        (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, self.rows[-rows:])))
        source = SUITE.format(declaration=declaration, call=call, max_tokens=MAX_TOKENS)
        (folder / "test_svamp.py").write_text(source)
        return folder

    def run(self, folder, *command):
        subprocess.run([sys.executable, "-m", *command], cwd=folder, stdout=sys.stderr, check=False)

    def propose(self, folder, *flags):
        self.run(folder, "pytest", "-q", "--promptopt-report=report.json", *flags)
        return json.loads((folder / "report.json").read_text())["prompts"]["way"]["proposed"]

    def styles_suite(self, style):
        declaration = f"way = promptopt.choice({style!r}, options={[*STYLES, VOTE]})"
        return self.suite("styles", declaration, 'solve(llm, case["input"], style=way', TRAINING)

    def chosen(self):
        return self.propose(self.styles_suite("direct"), "--promptopt=choose") or "direct"

    def reward_model(self):
        folder = self.styles_suite(VOTE)
        self.run(folder, "pytest", "-q", "--tb=no", "-rN")
        self.run(folder, "pytest_promptopt.cli", "export", "-o", "export")
        return strategies.RewardModel(folder / "export" / "samples.jsonl")

    def tool_demos(self):
        call = 'toolformer(llm, case["input"], tools=[strategies.calculator], demos=way'
        folder = self.suite("tools", 'way = promptopt.prompt("Be exact.")', call, 12)
        return self.propose(folder, "--promptopt=toolformer", "--promptopt-budget=48")

    def methods(self):
        """By name: the rows to measure, and a function that prepares the way of answering."""
        solve, reward = strategies.solve, cache(self.reward_model)
        tools = partial(strategies.toolformer, tools=[strategies.calculator])
        sampled = partial(solve, style="self-describing", samples=3)
        mixed = partial(solve, style=WORKED)

        @cache
        def guided():
            threshold = strategies.calibrate(Stored(self.replies), max_tokens=MAX_TOKENS)
            print(f"UAG threshold: {threshold:.2f}", file=sys.stderr)
            return partial(strategies.uag, threshold=threshold)

        def first_draft(llm, question, **params):
            return final(
                strategies.uag(llm, question, threshold=float("inf"), **params).extra["draft"]
            )

        return {
            "direct": (FULL, lambda: partial(solve, style="direct")),
            "chosen": (FULL, lambda: partial(solve, style=self.chosen())),
            **{s: (FULL, lambda s=s: partial(solve, style=s)) for s in WORKED},
            "vote of 4 styles": (FULL, lambda: mixed),
            "rerank of 4 styles": (FULL, lambda: partial(mixed, rerank=reward())),
            "weighted vote of 4 styles": (
                FULL,
                lambda: partial(mixed, rerank=reward(), weighted=True),
            ),
            "vote of 3 programs": (SHORT, lambda: sampled),
            "rerank of 3 programs": (SHORT, lambda: partial(sampled, rerank=reward())),
            "toolformer": (SHORT, lambda: tools),
            "toolformer, optimized": (SHORT, lambda: partial(tools, demos=self.tool_demos())),
            "uag, first draft": (SHORT, lambda: first_draft),
            "uag": (SHORT, guided),
        }

    def measure(self, way, rows):
        right, sent, received = [], 0, 0
        for row in self.rows[:rows]:
            llm = Stored(self.replies)
            try:
                right.append(same(way(llm, row["input"], max_tokens=MAX_TOKENS), row["expected"]))
            except BadReply:
                right.append(False)
            sent, received = sent + llm.sent, received + llm.received
        return right, sent / rows, received / rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path(".promptopt/svamp"))
    parser.add_argument("--only", nargs="*")
    options = parser.parse_args()
    benchmark = Benchmark(options.data, options.work)
    direct, *_ = benchmark.measure(partial(strategies.solve, style="direct"), FULL)
    print("| way | rows | accuracy (95%) | against direct, same rows (95%) | tokens in | out |")
    print("|---|---|---|---|---|---|")
    for name, (rows, prepare) in benchmark.methods().items():
        if options.only and name not in options.only:
            continue
        right, sent, received = benchmark.measure(prepare(), rows)
        low, high = binomtest(sum(right), rows).proportion_ci(method="wilson")
        gain = compare(direct[:rows], right)
        print(
            f"| {name} | {rows} | {sum(right) / rows:.0%} ({low:.0%} to {high:.0%}) "
            f"| {100 * (gain.after - gain.before):+.0f} "
            f"({100 * gain.interval[0]:+.0f} to {100 * gain.interval[1]:+.0f}) "
            f"| {sent:.0f} | {received:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
