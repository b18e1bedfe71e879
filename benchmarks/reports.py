"""How long reports take to write and to open: `python -m benchmarks.reports`.

The large summary is synthetic. With `--screenshot FILE`, photograph the example's report instead.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from pytest_promptopt.models.call import Answer, Call, Request
from pytest_promptopt.outcomes import Outcome
from pytest_promptopt.reports import changes, terminal, write
from pytest_promptopt.reports.summary import Side, Spending, Summary, TestChange
from pytest_promptopt.search.interface import Finding, Node, SearchResult, Target
from pytest_promptopt.search.statistics import compare

EXAMPLE = Path(__file__).parents[1] / "example_project"
PROMPT = "tests/conftest.py::triage"
RUNS = 5


def large_search(tests=5000, candidates=200):
    """Prompts of 4,000 characters and replies of 400. Each child rewrites a third of the lines."""
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 8))) for _ in range(2000)]

    def words(count):
        return " ".join(rng.choices(vocabulary, k=count))

    def outcome(rate):
        call = Call(Request("model", []), "", Answer(words(67), "stop", 900, 80, 0.0004))
        if rng.random() < rate:
            return Outcome("passed", calls=[call])
        return Outcome("failed", message=words(20), calls=[call])

    ids = [f"tests/test_triage.py::test_triage[{number}]" for number in range(tests)]
    start = "\n".join(words(33) for _ in range(20))
    tree = [Node(0, (), {PROMPT: start}, "start", (), True, "the current text", 0.4, tests, 0)]
    for number in range(1, candidates):
        parent = rng.choice(tree[-20:])
        lines = parent.texts[PROMPT].split("\n")
        text = "\n".join(words(33) if rng.random() < 1 / 3 else line for line in lines)
        shown, quality = tuple(rng.sample(ids, 3)), 0.4 + rng.random() * number / candidates / 2
        made = (number, (parent.number,), {PROMPT: text}, "reflection", shown)
        tree.append(Node(*made, number % 3 > 0, "outranked", quality, 100, 100 * number))
    before, after = ({test: outcome(rate) for test in ids} for rate in (0.4, 0.8))
    holdout = tuple(ids[::5])
    finding = Finding(
        targets=(Target(PROMPT, "triage", start),),
        proposed=tree[-1].texts,
        verdict="better",
        holdout=compare(*([side[test].passed for test in holdout] for side in (before, after))),
        holdout_tests=holdout,
        before=before,
        after=after,
        tests=tests,
        tree=tuple(tree),
        winner=tree[-1].number,
        curve=tuple((node.rollouts, node.quality) for node in tree),
    )
    return SearchResult("gepa", (finding,), 100 * candidates, 100 * candidates, candidates)


def seconds(action):
    times = []
    for _ in range(RUNS):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return f"{median(times):.3f} s"


def with_processor_time(action):
    """This process's and its children's, which a busy machine inflates far less than the clock."""
    began = sum(os.times()[:4])
    took = seconds(action)
    return f"{took} ({(sum(os.times()[:4]) - began) / RUNS:.3f} s of processor)"


def time_writing(folder):
    result = large_search()
    for suffix in write.FORMATS:
        path = folder / f"large{suffix}"
        took = with_processor_time(
            lambda path=path: write.write(changes.from_search(result, Spending()), path)
        )
        print(f"write {suffix}: {took}, {path.stat().st_size / 1e6:.2f} MB")
    side = Side("passed", replies=("yes",), calls=1)
    tests = tuple(TestChange(f"test[{number}]", "same", side, side) for number in range(10_000))
    green = Summary(kind="gate", ok=True, tests=tests)
    took = with_processor_time(lambda: list(terminal.lines(green)))
    print(f"a green gate's line, 10,000 tests: {took}")


def time_page(browser, path):
    page = browser.new_page()
    painted = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"

    def open_and_filter():
        page.goto("about:blank")
        page.goto(path.as_uri())
        page.evaluate(f"document.querySelector('button.fixed').click(); {painted}")
        assert page.evaluate("document.querySelector('.test .fixed') !== null")

    def search():
        field = "document.querySelector('[type=search]')"
        page.evaluate(f"{field}.value += 'e'; {field}.dispatchEvent(new Event('input')); {painted}")

    print(f"open the page and apply a filter: {seconds(open_and_filter)}")
    print(f"a key typed in its search: {seconds(search)}")

    # Unlike the clock, this does not depend on what else the machine is doing.
    page = browser.new_page()
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable")
    open_and_filter()
    metrics = {m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]}
    print(f"the tab's processor time to open and filter: {metrics['ProcessTime']:.3f} s")


def run(project, *command):
    subprocess.run(command, cwd=project, check=True, stdout=subprocess.DEVNULL)


def search_example(folder, *flags):
    """Replay the example's recorded search, in a copy that is committed as it ships."""
    project = shutil.copytree(EXAMPLE, folder / "example", ignore=shutil.ignore_patterns(".*"))
    identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com")
    for step in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        run(project, "git", *identity, *step)
    run(project, sys.executable, "-m", "pytest", "--promptopt=gepa", "--promptopt-offline", *flags)
    return project


def time_diff(folder):
    project = search_example(folder, "--promptopt-apply")
    for form in ("text", "markdown", "html"):
        command = (sys.executable, "-m", "pytest_promptopt.cli", "diff", "--format", form)
        took = with_processor_time(lambda command=command: run(project, *command))
        print(f"promptopt diff on the example, {form}: {took}")


def screenshot(browser, folder, picture):
    report = folder / "example.html"
    search_example(folder, f"--promptopt-report={report}")
    page = browser.new_page(viewport={"width": 1160, "height": 800}, device_scale_factor=1.5)
    page.goto(report.as_uri())
    last = page.locator(".test").nth(1).bounding_box()
    area = {"x": 0, "y": 0, "width": 1160, "height": last["y"] + last["height"] + 8}
    page.screenshot(path=picture, full_page=True, clip=area)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshot", type=Path, metavar="FILE")
    picture = parser.parse_args().screenshot
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        if picture:
            screenshot(browser, folder, picture)
        else:
            time_writing(folder)
            time_page(browser, folder / "large.html")
            time_diff(folder)


if __name__ == "__main__":
    main()
