"""Serve SmolLM2-1.7B-Instruct and all-MiniLM-L6-v2 over OpenAI's API at 127.0.0.1:8077.

Needs pytest-promptopt's `local` extra and onnxruntime. Both models are downloaded on first use.
"""

import base64
import json
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from pytest_promptopt.models.local import complete

CHAT = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
EMBEDDER = "Xenova/all-MiniLM-L6-v2"
tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDER, "tokenizer.json"))
tokenizer.no_padding()
encoder = onnxruntime.InferenceSession(hf_hub_download(EMBEDDER, "onnx/model.onnx"))


def chat(asked):
    params = {name: value for name, value in asked.items() if name not in ("model", "messages")}
    answer = complete(CHAT, asked["messages"], params)
    message = {"role": "assistant", "content": answer.text}
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex[:8]}",
        "object": "chat.completion",
        "created": int(time.time()),
        "choices": [{"index": 0, "message": message, "finish_reason": answer.finish_reason}],
        "usage": {"prompt_tokens": answer.input_tokens, "completion_tokens": answer.output_tokens},
    }


def embed(tokens):
    ids = np.array([tokens], dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    mean = encoder.run(None, inputs)[0][0].mean(axis=0)
    return base64.b64encode((mean / np.linalg.norm(mean)).astype("<f4").tobytes()).decode()


def embeddings(asked):
    texts = [tokenizer.encode(text).ids for text in asked["input"]]
    return {
        "object": "list",
        "data": [{"index": n, "embedding": embed(tokens)} for n, tokens in enumerate(texts)],
        "usage": {"prompt_tokens": sum(map(len, texts))},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = embeddings(asked) if self.path.endswith("/embeddings") else chat(asked)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply | {"model": asked["model"]}).encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 8077), Handler).serve_forever()
