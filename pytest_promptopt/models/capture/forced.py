"""A response for a text that no provider sent: a search is trying it in place of the reply."""

from pytest_promptopt.models.capture import messages, responses
from pytest_promptopt.models.capture.wire import Api, Json


def body(api: Api, text: str, model: str) -> Json:
    head = {"id": "forced", "model": model}
    usage = {"input_tokens": 0, "output_tokens": 0}
    message = {"type": "message", "role": "assistant"}
    if api is messages:
        content = [{"type": "text", "text": text}]
        return head | message | {"content": content, "stop_reason": "end_turn", "usage": usage}
    if api is responses:
        part = {"type": "output_text", "text": text, "annotations": []}
        item = message | {"id": "forced", "status": "completed", "content": [part]}
        done = {"object": "response", "status": "completed", "output": [item]}
        return head | done | {"usage": usage | {"total_tokens": 0}}
    reply = {"role": "assistant", "content": text}
    return head | {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": reply, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    }
