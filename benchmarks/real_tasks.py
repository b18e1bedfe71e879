"""The real-model benchmark's tasks, splits, metric and model, which both optimizers share."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import diskcache

from pytest_promptopt.models import local
from pytest_promptopt.models.reply import Reply

MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
BUDGET = 150  # Task calls.
SEARCH_ROWS = 50  # The first rows of each file.
SCORED_ROWS = 100  # The last.
REWRITE_TOKENS = 256


@dataclass(frozen=True)
class Task:
    seed_prompt: str
    max_tokens: int


TASKS = {
    "sentiment": Task("Is this movie review positive or negative?", 6),
    "snips_intent": Task(
        "Classify the user's request as AddToPlaylist, BookRestaurant, GetWeather, PlayMusic, "
        "RateBook, SearchCreativeWork or SearchScreeningEvent.",
        8,
    ),
    "active_to_passive": Task("Rewrite the sentence in the passive voice.", 14),
}


def split(data, name):
    """The rows to search on, and the rows to score on."""
    lines = Path(data, f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [json.loads(line) for line in lines]
    return rows[:SEARCH_ROWS], rows[-SCORED_ROWS:]


def normal(text):
    """The metric is an exact match, but for case, outer spaces and a final full stop."""
    return text.strip().removesuffix(".").lower()


def complaint(reply, expected):
    return f"Expected {expected!r}, got {str(reply)!r}"


def chat(prompt, text):
    return [{"role": "system", "content": prompt}, {"role": "user", "content": text}]


class Model:
    """The model behind a reply cache, so that a stopped benchmark carries on where it was."""

    def __init__(self, cache, task):
        self._cache = diskcache.Cache(cache, eviction_policy="none")
        self._task = task
        self._asked = Counter()

    def answer(self, messages):
        return self._complete(messages, {"temperature": 0, "max_tokens": self._task.max_tokens})

    def rewrite(self, messages, params=None):
        """Sampled, as a hosted model would be: asking again gives another reply."""
        request = json.dumps(messages, sort_keys=True)
        params = {"temperature": 0.7, "seed": self._asked[request]} | (params or {})
        params["max_tokens"] = min(params.get("max_tokens") or REWRITE_TOKENS, REWRITE_TOKENS)
        self._asked[request] += 1
        return self._complete(messages, params)

    def _complete(self, messages, params):
        request = json.dumps([MODEL, messages, params], sort_keys=True)
        key = hashlib.sha256(request.encode()).hexdigest()
        if key not in self._cache:
            answer = local.complete(MODEL, messages, params)
            self._cache[key] = json.dumps([answer.text, answer.finish_reason])
        text, finish_reason = json.loads(self._cache[key])
        return Reply(text, finish_reason=finish_reason, cost=0.0)
