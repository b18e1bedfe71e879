"""Wall time over HTTP, at 0.5 s an answer and 5 s a rewrite, with 32 requests in flight.

Usage: python -m benchmarks.search_time peer [SEEDS]    (needs gepa==0.1.4)
       python -m benchmarks.search_time workers

`peer`: one search varies too much to say what quality it stands for. So the calls that gepa needs
to match our mean quality come from many searches in process, and a search of that length is then
timed over HTTP. `workers`: the same search of 1,000 rollouts with 32 workers and with one.
"""

import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from statistics import fmean
from urllib.request import ProxyHandler, build_opener

import psutil

from benchmarks.simulator import harness, suite
from benchmarks.simulator.server import Server
from benchmarks.simulator.world import WORLDS, World

MOST_SECONDS = {"default": 900}  # How long gepa is followed; 240 for its other settings.
quality = cache(World.quality)


@contextmanager
def serve(world):
    with Server(world, latency=harness.ANSWER_SECONDS) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.url
        server.shutdown()


class OverHttp:
    """gepa's models, through a bare client that costs it no start-up time."""

    def __init__(self, world, url):
        self.world, self.url, self.now = world, url, time.monotonic
        self.pool, self.opener = ThreadPoolExecutor(32), build_opener(ProxyHandler({}))

    def answer(self, pairs):
        requests = [f"{text}\n{self.world.ticket(number)}" for text, number in pairs]
        return list(self.pool.map(self.post, ["task"] * len(requests), requests))

    def rewrite(self, requests):
        return list(self.pool.map(self.post, ["reflect"] * len(requests), requests))

    def post(self, model, text):
        body = json.dumps({"model": model, "messages": [{"role": "user", "content": text}]})
        with self.opener.open(f"{self.url}/chat/completions", body.encode()) as response:
            return json.load(response)["choices"][0]["message"]["content"]


def time_ours(world, workers=32, *flags):
    with serve(world) as url:
        return suite.search(
            world, "--promptopt=gepa", f"--promptopt-workers={workers}", *flags, url=url
        )


def time_gepa(world, settings, iterations):
    from benchmarks.simulator import peer

    steps = iter(range(iterations, -1, -1))
    with serve(world) as url:
        started = time.monotonic()
        peer.run(OverHttp(world, url), lambda step: not next(steps), **settings)
        return time.monotonic() - started


def catch_up(worlds, settings, target, limit):
    """The iterations after which gepa's mean quality reaches the target, or the last followed."""
    from benchmarks.simulator import peer

    runs = [peer.run(peer.InProcess(w), lambda s: s.seconds >= limit, **settings) for w in worlds]
    for iterations, steps in enumerate(zip(*runs, strict=False)):
        mean = fmean(quality(world, step.best) for world, step in zip(worlds, steps, strict=True))
        found = iterations, mean, fmean(s.calls for s in steps), fmean(s.seconds for s in steps)
        if mean >= target:
            break
    return found


def against_peer(seeds=8):
    from benchmarks.simulator import peer

    worlds = [World(seed, **shape) for shape in WORLDS.values() for seed in range(int(seeds))]
    timed = worlds[:2]
    searches = [harness.Simulated(world) for world in worlds]
    results = [search.search() for search in searches]
    target = fmean(quality(w, text) for w, (_, text) in zip(worlds, results, strict=True))
    calls = fmean(result.rollouts for result, _ in results)
    rows = {
        name: catch_up(worlds, settings, target, MOST_SECONDS.get(name, 240))
        for name, settings in peer.TIMED_SETTINGS.items()
    }
    fastest = min(rows, key=lambda name: (rows[name][1] < target, rows[name][3]))
    with ThreadPoolExecutor(2 * len(timed)) as pool:  # These only wait, so they can share.
        theirs = {
            name: [
                pool.submit(time_gepa, w, peer.TIMED_SETTINGS[name], rows[name][0]) for w in timed
            ]
            for name in (fastest, "default")
        }
        ours = fmean(time_ours(world)[1] for world in timed)
    print("| search | mean quality | task calls | seconds waiting for models | seconds measured |")
    print("|---|---|---|---|---|")
    waiting = fmean(search.clock.now for search in searches)
    print(f"| ours, defaults | {target:.3f} | {calls:,.0f} | {waiting:.0f} | {ours:.0f} |")
    for name, (_, mean, calls, waiting) in rows.items():
        measured = f"{fmean(run.result() for run in theirs[name]):.0f}" if name in theirs else ""
        print(f"| gepa, {name} | {mean:.3f} | {calls:,.0f} | {waiting:.0f} | {measured} |")


def against_one_worker():
    runs = {n: time_ours(World(), n, "--promptopt-budget=1000") for n in (32, 1)}
    print("| workers | seconds | speed-up | peak memory | same proposal |\n|---|---|---|---|---|")
    serial_report, serial_seconds, _ = runs[1]
    for workers, (report, seconds, memory) in runs.items():
        same = (
            report["prompts"]["route"]["proposed"] == serial_report["prompts"]["route"]["proposed"]
        )
        figures = f"{seconds:.0f} | {serial_seconds / seconds:.1f}x | {memory / 2**30:.2f} GB"
        print(f"| {workers} | {figures} | {'yes' if same else 'NO'} |")


if __name__ == "__main__":
    tables = {"peer": against_peer, "workers": against_one_worker}
    if len(sys.argv) < 2 or sys.argv[1] not in tables:
        sys.exit(__doc__)
    tables[sys.argv[1]](*sys.argv[2:])
    print(f"\n{psutil.cpu_count()} cores; load over 15 minutes: {psutil.getloadavg()[2]:.1f}")
