"""DSPy's optimizers, with their defaults, on the simulated world over HTTP.

Usage: python -m benchmarks.optimizers_peer NAME SEED    (needs dspy==3.5.1 and optuna)

It prints one line of JSON. DSPy's cache is on, so a repeated request is not counted.
"""

import contextlib
import json
import logging
import os
import sys
import threading

from benchmarks.simulator.examples_world import ExamplesServer, ExamplesWorld
from benchmarks.simulator.world import SEED_PROMPT

TESTS = 160


def metric(example, prediction, trace=None):
    return float(prediction.queue == example.queue)


def optimize(name, world, url):
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    import dspy

    logging.disable(logging.WARNING)
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=True)
    task = dspy.LM("openai/task", api_base=url, api_key="none", model_type="chat", temperature=0)
    rewriter = dspy.LM(
        "openai/reflect", api_base=url, api_key="none", model_type="chat", temperature=1
    )
    dspy.configure(lm=task, adapter=dspy.ChatAdapter())
    program = dspy.Predict(dspy.Signature("ticket -> queue", SEED_PROMPT))
    rows = [
        dspy.Example(ticket=world.ticket(n), queue=world.expected(n)).with_inputs("ticket")
        for n in range(TESTS)
    ]
    shared = {"metric": metric, "num_threads": 1}
    if name == "bootstrap":
        return dspy.BootstrapFewShotWithRandomSearch(**shared).compile(program, trainset=rows)
    if name == "mipro":
        optimizer = dspy.MIPROv2(**shared, prompt_model=rewriter, seed=world.seed)
        return optimizer.compile(program, trainset=rows)
    optimizer = dspy.SIMBA(**shared, prompt_model=rewriter)
    return optimizer.compile(program, trainset=rows, seed=world.seed)


def main(name, seed):
    world = ExamplesWorld(int(seed))
    server = ExamplesServer(world)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with contextlib.redirect_stdout(sys.stderr):
        best = optimize(name, world, server.url)
    shown = [f"{demo['ticket']} {demo['queue']}" for demo in best.demos]
    text = "\n".join([best.signature.instructions, *shown])
    print(json.dumps({"quality": world.quality(text), "text": text, **server.counts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
