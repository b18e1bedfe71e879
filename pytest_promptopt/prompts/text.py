"""A prompt's text, as a test is given it."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models import intercept
from pytest_promptopt.prompts import chat as chat_form

if TYPE_CHECKING:
    import jinja2


class Prompt(str):
    """The current text: the one in the source, or a candidate during a search."""

    _name: str
    _chat: bool
    _folder: Path | None

    def __new__(
        cls, text: str = "", *, name: str = "prompt", chat: bool = False, folder: Path | None = None
    ) -> Self:
        prompt = super().__new__(cls, text)
        prompt._name, prompt._chat, prompt._folder = name, chat, folder
        return prompt

    def render(self, /, **variables: Any) -> Any:
        """Fill in the Jinja2 template: a `str`, or a list of messages if it is kept as one.

        A variable that is not given is an error. Values are inserted as text, and never run.
        """
        __tracebackhide__ = True
        import jinja2

        try:
            if not self._chat:
                return _compile(str(self), self._folder).render(variables)
            return [
                {**message, "content": _compile(message["content"], self._folder).render(variables)}
                for message in chat_form.to_messages(self)
            ]
        except jinja2.TemplateSyntaxError as error:
            fault = f"is not a valid Jinja2 template (line {error.lineno}: {error.message}). "
            fault += "Fix it, and put literal braces inside {% raw %}...{% endraw %}."
        except jinja2.TemplateNotFound as error:
            fault = f"includes {error.name}, which is not in {self._folder}."
        except jinja2.TemplateError as error:
            fault = f"cannot be rendered: {error.message}. Check what render() is given."
        message = f"The prompt {self._name} {fault}"
        if listener := intercept.current():
            listener.fail(message)
        raise PromptoptError(message)


@lru_cache(maxsize=512)
def _compile(text: str, folder: Path | None) -> "jinja2.Template":
    import jinja2

    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        loader=jinja2.FileSystemLoader(folder or [], encoding="utf-8-sig"),
    )
    return environment.from_string(text)
