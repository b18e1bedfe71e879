"""Our `gepa` against the gepa package, with SmolLM2-1.7B as both the task and rewriting model.

Usage: python -m benchmarks.real_model DATA_FOLDER    (needs the `local` extra and gepa==0.1.4)
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import gepa
from gepa.adapters.default_adapter.default_adapter import EvaluationResult
from platformdirs import user_cache_path

from benchmarks.real_tasks import BUDGET, TASKS, Model, chat, complaint, normal, split
from pytest_promptopt.models.recordings import parse_calls

CONFTEST = """\
from benchmarks.real_tasks import TASKS, Model

MODEL = Model({cache!r}, TASKS[{name!r}])


def pytest_promptopt_complete(model, messages, params):
    return MODEL.rewrite(messages, params) if model == "rewriter" else MODEL.answer(messages)
"""
TESTS = """\
import pytest_promptopt as promptopt
from benchmarks.real_tasks import complaint, normal

task = promptopt.prompt(file="prompt.txt")


@promptopt.cases("rows.json")
def test_task(task, llm, case):
    reply = llm(case["input"], system=task)
    assert normal(reply) == normal(case["expected"]), complaint(reply, case["expected"])
"""


def run_seed(name, rows, cache, seed):
    """Like the two searches, return the chosen prompt, the task calls and the rewrites."""
    return TASKS[name].seed_prompt, 0, 0


def run_gepa(name, rows, cache, seed):
    """Only distinct requests count against gepa's budget, and it may finish its last step."""
    model, calls, rewrites = Model(cache, TASKS[name]), set(), []

    def answer(messages):
        calls.add(json.dumps(messages))
        return str(model.answer(messages))

    def rewrite(request):
        rewrites.append(request)
        return str(model.rewrite([{"role": "user", "content": request}]))

    def evaluate(row, reply):
        if normal(reply) == normal(row["expected"]):
            return EvaluationResult(1.0, "Correct.")
        return EvaluationResult(0.0, complaint(reply, row["expected"]))

    result = gepa.optimize(
        {"prompt": TASKS[name].seed_prompt},
        trainset=rows[:-20],
        valset=rows[-20:],
        task_lm=answer,
        evaluator=evaluate,
        reflection_lm=rewrite,
        # Greedy parents and a larger minibatch are its best setting on the simulator.
        candidate_selection_strategy="current_best",
        reflection_minibatch_size=5,
        stop_callbacks=lambda state: len(calls) >= BUDGET or state.i >= BUDGET,
        logger=SimpleNamespace(log=lambda message: None),
        seed=seed,
    )
    return result.best_candidate["prompt"], len(calls), len(rewrites)


def run_ours(name, rows, cache, seed):
    files = {
        "pytest.ini": "[pytest]\n",
        "conftest.py": CONFTEST.format(cache=str(cache), name=name),
        "test_task.py": TESTS,
        "prompt.txt": TASKS[name].seed_prompt,
        "rows.json": json.dumps([{key: row[key] for key in ("input", "expected")} for row in rows]),
    }
    options = (
        f"--promptopt=gepa --promptopt-holdout=0 --promptopt-budget={BUDGET} "
        f"--promptopt-seed={seed} --promptopt-workers=1 "
        "--promptopt-model=task --promptopt-reflection-model=rewriter "
        "--promptopt-report=report.json --promptopt-record=calls.jsonl"
    )
    with tempfile.TemporaryDirectory() as folder:
        for file, text in files.items():
            Path(folder, file).write_text(text, encoding="utf-8")
        subprocess.run(
            [sys.executable, "-m", "pytest", "-q", *options.split()],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
            stdout=sys.stderr,
            check=True,
        )
        report = json.loads(Path(folder, "report.json").read_bytes())
        calls = parse_calls(Path(folder, "calls.jsonl").read_bytes(), "calls.jsonl")
    made = Counter(call.purpose for call in calls)
    prompt = report["prompts"]["task"]["proposed"] or TASKS[name].seed_prompt
    return prompt, made["task"], made["reflection"]


def accuracy(model, prompt, rows):
    return statistics.mean(
        normal(model.answer(chat(prompt, row["input"]))) == normal(row["expected"]) for row in rows
    )


SIDES = {"gepa": run_gepa, "ours": run_ours, "seed": run_seed}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds TASK.jsonl, with `input` and `expected`")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", default=user_cache_path("pytest-promptopt") / "benchmark")
    args = parser.parse_args()
    cache = Path(args.cache).resolve()
    print("side task accuracy task-calls rewrites prompt")
    for side in args.sides:
        scores = []
        for name in args.tasks:
            search_rows, scored_rows = split(args.data, name)
            prompt, calls, rewrites = SIDES[side](name, search_rows, cache, args.seed)
            scores.append(accuracy(Model(cache, TASKS[name]), prompt, scored_rows))
            print(side, name, f"{scores[-1]:.2f}", calls, rewrites, repr(prompt), flush=True)
        print(side, "mean", f"{statistics.mean(scores):.3f}", flush=True)


if __name__ == "__main__":
    main()
