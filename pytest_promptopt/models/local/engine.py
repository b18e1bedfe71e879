"""One loaded model: writing a reply, continuing one, and scoring given text."""

import atexit
import codecs
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
import psutil
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from pytest_promptopt.errors import CallError
from pytest_promptopt.models.call import CONTEXT_OVERFLOW, Answer, Message, message_text
from pytest_promptopt.models.local.prefixes import Prefixes, shared

_CONTEXT = 8192  # Tokens. Memory for all of them is set aside at once.
_MAX_TOKENS = 512
_BATCH = 128


class Engine:
    def __init__(self, path: Path) -> None:
        threads = int(os.environ.get("OMP_NUM_THREADS") or psutil.cpu_count(logical=False) or 1)
        try:
            self._llama = llama = llama_cpp.Llama(
                str(path), n_ctx=_CONTEXT, n_threads=threads, n_threads_batch=threads, verbose=False
            )
            template = llama.metadata["tokenizer.chat_template"]
        except (ValueError, KeyError):
            raise CallError(
                f"{path} is not a chat model that this llama-cpp-python can load. Use an "
                "instruction-tuned GGUF file; for a new architecture, upgrade llama-cpp-python."
            ) from None
        atexit.register(llama.close)  # Left to the very end, it prints a traceback.
        self._vocabulary = llama_cpp.llama_model_get_vocab(llama.model)
        self._context = min(_CONTEXT, llama_cpp.llama_model_n_ctx_train(llama.model))
        end, start = (
            llama.detokenize([token], special=True).decode() if token >= 0 else ""
            for token in (llama.token_eos(), llama.token_bos())
        )
        self._format = Jinja2ChatFormatter(template, end, start)
        self._prefixes = Prefixes(llama)

    def complete(self, messages: list[Message], params: dict[str, Any]) -> Answer:
        """A final assistant message is continued. See `models.scoring` for `score`."""
        if params.get("tools"):
            raise CallError("Local models take no `tools`. Use strategies.toolformer instead.")
        prompt = self._render(messages)
        tokens = self._tokenize(prompt + params.get("score", ""))
        room = self._context - len(tokens)
        if room <= 0:
            return Answer("", CONTEXT_OVERFLOW, len(tokens), cost=0.0)
        # Where a token spans the join, it counts as part of the scored text.
        given = shared(self._tokenize(prompt), tokens)
        read = self._prefixes.rewind(tokens[: given - 1])
        self._llama.eval(tokens[read : given - 1])
        scores = list(self._score(tokens[given - 1 :]))
        limit = params.get("max_tokens", params.get("max_completion_tokens"))
        limit = min(room, _MAX_TOKENS if limit is None else limit)
        text, reason, written = self._write(tokens, limit, params) if limit else ("", "stop", [])
        extra = {"scores": scores + written} if "score" in params else {}
        return Answer(text, reason, len(tokens), len(written), 0.0, extra=extra)

    def _render(self, messages: list[Message]) -> str:
        turns = [{"role": m["role"], "content": message_text(m)} for m in messages]
        begun = turns.pop()["content"] if turns[-1]["role"] == "assistant" else ""
        try:
            return str(self._format(messages=turns).prompt) + begun
        except ValueError as error:
            raise CallError(f"The model's chat template refused the messages: {error}") from None

    def _tokenize(self, text: str) -> list[int]:
        return list(self._llama.tokenize(text.encode(), add_bos=False, special=True))

    def _score(self, tokens: list[int]) -> Iterator[list[Any]]:
        """Score each token after the first. llama-cpp-python's `echo` is off by one token."""
        for start in range(0, len(tokens) - 1, _BATCH):
            chunk = tokens[start : start + _BATCH + 1]
            batch = llama_cpp.llama_batch_init(_BATCH, 0, 1)
            batch.n_tokens = len(chunk) - 1
            for n, token in enumerate(chunk[:-1]):
                batch.token[n], batch.pos[n] = token, self._llama.n_tokens + start + n
                batch.n_seq_id[n], batch.seq_id[n][0], batch.logits[n] = 1, 0, True
            failed = llama_cpp.llama_decode(self._llama.ctx, batch)
            llama_cpp.llama_batch_free(batch)
            if failed:
                raise CallError(f"llama.cpp could not score the text (code {failed}).")
            for n, token in enumerate(chunk[1:]):
                piece = self._llama.detokenize([token]).decode(errors="replace")
                yield [piece, self._log_probability(token, n)]

    def _log_probability(self, token: int, row: int) -> float:
        pointer = llama_cpp.llama_get_logits_ith(self._llama.ctx, row)
        logits = np.ctypeslib.as_array(pointer, (self._llama.n_vocab(),))
        top = logits.max()
        return round(float(logits[token] - top - np.log(np.exp(logits - top).sum())), 4)

    def _write(
        self, tokens: list[int], limit: int, params: dict[str, Any]
    ) -> tuple[str, str, list[list[Any]]]:
        stop = params.get("stop") or []
        stops = [stop] if isinstance(stop, str) else stop
        self._llama.set_seed(
            params.get("seed", llama_cpp.LLAMA_DEFAULT_SEED)
        )  # That one is random.
        stream = self._llama.generate(
            tokens,
            temp=params.get("temperature") or 0.0,
            top_p=params.get("top_p", 0.95),
            top_k=params.get("top_k", 40),
            frequency_penalty=params.get("frequency_penalty", 0.0),
            presence_penalty=params.get("presence_penalty", 0.0),
            grammar=_grammar(params.get("response_format") or {}),
        )
        decoder = codecs.getincrementaldecoder("utf-8")("replace")  # A character may span tokens.
        text = ""
        scores: list[list[Any]] = []
        for token in stream:
            if llama_cpp.llama_vocab_is_eog(self._vocabulary, token):
                return text, "stop", scores
            piece = decoder.decode(self._llama.detokenize([token]))
            scores.append([piece, self._log_probability(token, -1)])
            text += piece
            if ends := [text.index(stop) for stop in stops if stop in text]:
                return text[: min(ends)], "stop", scores
            if len(scores) >= limit:
                break
        return text, "length", scores


def _grammar(response_format: dict[str, Any]) -> Any:
    if not response_format.get("type", "").startswith("json"):
        return None
    schema = response_format.get("json_schema", {}).get("schema", {"type": "object"})
    return llama_cpp.LlamaGrammar.from_json_schema(json.dumps(schema), verbose=False)
