"""litellm and LangChain sit on the SDKs' HTTP clients, or on their own, and are captured too."""

import asyncio

import pytest
from sdk_server import CHATTER, Provider
from test_capture_formats import KEY, SYSTEM, USER, listening

MESSAGES = [{"role": "system", "content": SYSTEM}, *USER]


def litellm_texts(url):
    import litellm

    models = {"openai/m": f"{url}/v1", "anthropic/m": url, "hosted_vllm/m": f"{url}/v1"}
    asks = [{"model": m, "api_base": base, "api_key": KEY} for m, base in models.items()]

    async def ask_async(ask):
        reply = await litellm.acompletion(messages=MESSAGES, temperature=0.1, **ask)
        chunks = await litellm.acompletion(messages=MESSAGES, temperature=0.1, stream=True, **ask)
        pieces = [chunk.choices[0].delta.content or "" async for chunk in chunks]
        return reply.choices[0].message.content, "".join(pieces)

    async def all_async():
        texts = [text for ask in asks for text in await ask_async(ask)]
        await litellm.close_litellm_async_clients()
        return texts

    for ask in asks:
        yield litellm.completion(messages=MESSAGES, **ask).choices[0].message.content
        chunks = litellm.completion(messages=MESSAGES, stream=True, **ask)
        yield "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    yield from asyncio.run(all_async())
    yield litellm.responses(input="Hi", **asks[0]).output_text
    assert litellm.embedding(input=["one"], **asks[0]).data[0]["embedding"][0] == 3


def langchain_texts(url):
    from langchain_openai import ChatOpenAI, OpenAIEmbeddings

    login = {"model": "m", "base_url": f"{url}/v1", "api_key": KEY}
    for responses in False, True:
        model = ChatOpenAI(use_responses_api=responses, **login)
        yield model.invoke(MESSAGES).text
        yield "".join(chunk.text for chunk in model.stream(MESSAGES))
        yield asyncio.run(model.ainvoke(USER)).text
    assert OpenAIEmbeddings(check_embedding_ctx_length=False, **login).embed_query("one")[0] == 3


@pytest.mark.parametrize(("texts", "calls"), [(litellm_texts, 14), (langchain_texts, 7)])
def test_every_call_replays_with_the_server_stopped(texts, calls, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    monkeypatch.setenv("LITELLM_OFFLINE_MODE", "True")
    server = Provider()
    with listening() as heard:
        try:
            assert set(texts(server.url)) == {CHATTER}
        finally:
            server.stop()
        assert len(heard.requests) == calls
        assert set(texts(server.url)) == {CHATTER}
    assert not heard.errors
