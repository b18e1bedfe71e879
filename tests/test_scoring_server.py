"""Token scores from a server's /completions, over HTTP."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pytest_promptopt import LLM, strategies
from pytest_promptopt.errors import PromptoptError


class Echo(BaseHTTPRequestHandler):
    """Each word is a token, whose log-probability is minus its length."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.keys.append(self.headers["Authorization"])
        prompt = ["<s>", *re.findall(r"\s*\S+|\s+", body["prompt"])]
        written = ["Answer:", " 7"][: body["max_tokens"]]
        tokens = written if body["model"] == "no-echo" else prompt + written
        choice = {
            "index": 0,
            "text": "".join(tokens).removeprefix("<s>"),
            "finish_reason": "stop",
            "logprobs": {
                "tokens": tokens,
                "token_logprobs": [None if t == "<s>" else -len(t) for t in tokens],
            },
        }
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(written)}
        usage["total_tokens"] = sum(usage.values())
        reply = {"id": "1", "object": "text_completion", "created": 1, "model": body["model"]}
        self.send_response(404 if body["model"] == "chat-only" else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply | {"choices": [choice], "usage": usage}).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        server.keys, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("model", ["openai/m", "hosted_vllm/org/m", "m"])
def test_only_the_given_text_is_scored(server, model):
    messages = [{"role": "user", "content": "Landmark?"}, {"role": "assistant", "content": "The"}]
    reply = LLM(model, server.url)(messages, score=" Eiffel Tower", max_tokens=0)
    assert reply.extra["scores"] == [[" Eiffel", -7], [" Tower", -6]]


def test_uag_works_on_it_and_sends_no_other_providers_key(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    assert strategies.uag(LLM("hosted_vllm/m", server.url), "q") == "7"
    assert set(server.keys) == {"Bearer none"}


@pytest.mark.parametrize("model", ["openai/no-echo", "openai/chat-only"])
def test_a_server_that_cannot_score_is_refused(server, model):
    with pytest.raises(PromptoptError, match=f"scores text, and {model} does not"):
        strategies.uag(LLM(model, server.url), "q")
