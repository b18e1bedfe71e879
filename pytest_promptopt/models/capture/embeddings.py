"""OpenAI's embeddings."""

from pytest_promptopt.models.call import Answer, Message
from pytest_promptopt.models.capture import chat
from pytest_promptopt.models.capture.wire import Json, omit

strip = chat.strip


def split(asked: Json) -> tuple[list[Message], Json]:
    texts = [asked["input"]] if isinstance(asked["input"], str) else asked["input"]
    if not all(isinstance(text, str) for text in texts):  # LangChain sends token numbers.
        return [], asked
    return [{"role": "user", "content": text} for text in texts], omit(asked, "input")


def read(body: Json) -> Answer:
    tokens = (body.get("usage") or {}).get("prompt_tokens") or 0
    return Answer(f"[vectors: {len(body['data'])}]", input_tokens=tokens)


def restore(stored: Json, asked: Json) -> Json:
    return stored
