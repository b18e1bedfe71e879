"""The model's memory of recent prompts, so that prompts which alternate are read only once."""

import ctypes
from collections.abc import Sequence
from typing import Any

import llama_cpp

_BYTES = 2**31
_WORTH_KEEPING = 32  # Tokens.


def shared(a: Sequence[int], b: Sequence[int]) -> int:
    """How many tokens both start with."""
    pairs = enumerate(zip(a, b, strict=False))
    return next((n for n, (x, y) in pairs if x != y), min(len(a), len(b)))


class Prefixes:
    """llama-cpp-python's own cache also copies 100 MB of logits with each state."""

    def __init__(self, llama: Any) -> None:
        self._llama = llama
        self._states: dict[tuple[int, ...], Any] = {}  # The least recently used first.

    def rewind(self, tokens: Sequence[int]) -> int:
        """Leave the model having read as much of `tokens` as it can for free. Say how much."""
        llama = self._llama
        held = tuple(llama.input_ids[: llama.n_tokens].tolist())
        best = max([held, *self._states], key=lambda known: shared(known, tokens))
        state = None if best is held else self._states.pop(best)
        if state:
            self._states[best] = state
        if len(held) - shared(held, tokens) >= _WORTH_KEEPING:
            self._save(held)
        if state:
            llama_cpp.llama_state_seq_set_data(llama.ctx, state, len(state), 0)
            llama.input_ids[: len(best)] = best
        kept = shared(best, tokens)
        memory = llama_cpp.llama_get_memory(llama.ctx)
        if not llama_cpp.llama_memory_seq_rm(memory, 0, kept, -1):  # A recurrent model cannot.
            llama_cpp.llama_memory_clear(memory, True)
            kept = 0
        llama.n_tokens = kept
        return kept

    def _save(self, held: tuple[int, ...]) -> None:
        size = llama_cpp.llama_state_seq_get_size(self._llama.ctx, 0)
        state = (ctypes.c_uint8 * size)()
        llama_cpp.llama_state_seq_get_data(self._llama.ctx, state, size, 0)
        # One state stands for all that are mostly the same, or one prompt's cases would fill it.
        self._states = {k: s for k, s in self._states.items() if 2 * shared(k, held) < len(k)}
        self._states[held] = state
        while sum(map(len, self._states.values())) > _BYTES:
            del self._states[next(iter(self._states))]
