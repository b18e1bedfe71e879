"""An app that calls its own SDK gets labelled demonstrations too."""

# pytester forgets what a run imports, and these are slow to import again.
import anthropic.resources  # noqa: F401
import openai.resources  # noqa: F401
import pytest
from sdk_server import Provider

APP = """
import {sdk}

SYSTEM = "Route the ticket."

def route(ticket):
    turns = [{{"role": "user", "content": ticket}}]
    with {client} as client:
        return {call}
"""
OPENAI = "openai", 'openai.OpenAI(base_url="URL/v1", api_key="k")'
ANTHROPIC = "anthropic", 'anthropic.Anthropic(base_url="URL", api_key="k")'
CALLS = {
    "chat": 'client.chat.completions.create(model="m", messages=[{"role": "system", '
    '"content": SYSTEM}, *turns]).choices[0].message.content',
    "responses": 'client.responses.create(model="m", instructions=SYSTEM, input=turns).output_text',
    "messages": 'client.messages.create(model="m", max_tokens=9, system=SYSTEM, messages=turns)'
    ".content[0].text",
}


@pytest.mark.parametrize("api", CALLS)
def test_the_expected_value_becomes_a_demonstration(pytester, api):
    sdk, client = ANTHROPIC if api == "messages" else OPENAI
    provider = Provider()
    app = APP.format(sdk=sdk, client=client.replace("URL", provider.url), call=CALLS[api])
    pytester.makepyfile(
        bot=app,
        conftest="import pytest_promptopt\n"
        'system = pytest_promptopt.prompt(attr="bot.SYSTEM", tests="*")',
        # The provider says "billing" once a request mentions a LABEL, and otherwise chats.
        test_bot="""
        import pytest, bot

        @pytest.mark.parametrize("ticket", ["Wrong LABEL", "Charged twice"])
        def test_route(ticket):
            assert bot.route(ticket) == ("x" if "LABEL" in ticket else "billing")
        """,
    )
    flags = "=bootstrap -apply -model=m -workers=1 -set=sets=8"
    try:
        pytester.runpytest(*(f"--promptopt{flag}" for flag in flags.split()))
    finally:
        provider.stop()
    assert "Input: Wrong LABEL\nOutput: x" in (pytester.path / "bot.py").read_text()
