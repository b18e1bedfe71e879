"""The time that capture adds to an app's SDK call, measured inside a real pytest run.

Usage: python -m benchmarks.capture [--calls N] [--percentile P]

Calls alternate between uncaptured and captured, to a loopback server that answers at once.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from contextvars import copy_context
from pathlib import Path
from statistics import quantiles

from pytest_promptopt.models import intercept
from tests import sdk_server

SYSTEM = "Answer the customer politely and briefly. " * 50
TEST = """
import pytest_promptopt as promptopt
from benchmarks.capture import measure

system = promptopt.prompt("Unused.")

def test_measure(system):
    measure({url!r}, {calls}, {percentile})
"""


def kinds_of_call(url, loop):
    import anthropic
    import openai

    gpt = openai.OpenAI(base_url=f"{url}/v1", api_key="benchmark")
    async_gpt = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="benchmark")
    claude = anthropic.Anthropic(base_url=url, api_key="benchmark")

    def chat(text, client=gpt, **params):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]
        return client.chat.completions.create(model="gpt-4o", messages=messages, **params)

    def responses(text, **params):
        return gpt.responses.create(model="gpt-4o", instructions=SYSTEM, input=text, **params)

    def messages(text, **params):
        asked = [{"role": "user", "content": text}]
        return claude.messages.create(
            model="claude-sonnet-4-5", max_tokens=200, system=SYSTEM, messages=asked, **params
        )

    return {
        "chat": chat,
        "chat, async": lambda text: loop.run(chat(text, async_gpt), context=copy_context()),
        "chat, streamed": lambda text: list(chat(text, stream=True)),
        "Responses": responses,
        "Responses, streamed": lambda text: list(responses(text, stream=True)),
        "Anthropic": messages,
        "Anthropic, streamed": lambda text: list(messages(text, stream=True)),
        "embedding": lambda text: gpt.embeddings.create(
            model="text-embedding-3-small", input=text, dimensions=1536
        ),
    }


def measure(url, calls, percentile):
    typical = {}
    with asyncio.Runner() as loop:
        for kind, call in kinds_of_call(url, loop).items():
            times = {intercept.paying: [], nullcontext: []}  # `paying` hides a call from capture.
            for number in range(calls):
                for context, spent in times.items():
                    with context():
                        started = time.perf_counter(), time.process_time()
                        call(f"{kind} {number}")
                        spent.append(
                            (time.perf_counter() - started[0], time.process_time() - started[1])
                        )
            typical[kind] = [
                [
                    quantiles(clock, n=100)[percentile - 1] * 1000
                    for clock in zip(*spent, strict=True)
                ]
                for spent in times.values()
            ]
    Path("times.json").write_text(json.dumps(typical))


def run_pytest(folder):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent), "CI": ""}
    command = [sys.executable, "-m", "pytest", "-q", "--promptopt-max-cost=100"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return json.loads((folder / "times.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100, help="of each kind; at most 120")
    parser.add_argument("--percentile", type=int, default=50, help="try 10 on a busy machine")
    options = vars(parser.parse_args())
    sdk_server.CHATTER = "We have refunded the second charge to your card today. " * 5
    sdk_server.halves = re.compile(r"\S+\s*").findall  # A provider streams about a word at a time.
    server = sdk_server.Provider()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "test_measure.py").write_text(TEST.format(url=server.url, **options))
        fresh, stored = run_pytest(folder), run_pytest(folder)
    server.stop()
    print("| call | uncaptured | added, new reply | added CPU, new reply | added, stored reply |")
    print("|---|---|---|---|---|")
    for kind, ((wall, cpu), (captured_wall, captured_cpu)) in fresh.items():
        (before, _), (after, _) = stored[kind]
        added = (captured_wall - wall, captured_cpu - cpu, after - before)
        print(f"| {kind} | {wall:.1f} ms |", *(f"{ms:+.2f} ms |" for ms in added))


if __name__ == "__main__":
    main()
