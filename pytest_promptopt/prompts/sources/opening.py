"""From the arguments of `prompt(...)` to its source."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.prompts.sources import constants, documents, forms
from pytest_promptopt.prompts.sources.constants import Constant
from pytest_promptopt.prompts.sources.source import MAX_FILE, MAX_PROMPT, Place, Source, as_text
from pytest_promptopt.prompts.sources.syntax import Keys, Syntax
from pytest_promptopt.prompts.sources.text_file import TextFile


def open_source(
    owner: Path,
    name: str,
    *,
    text: object = None,
    file: str | os.PathLike[str] | None = None,
    attr: str | None = None,
) -> Source:
    """The source of the prompt that the Python file `owner` assigned to `name`."""
    if (text is None) == (file is None and attr is None):
        raise PromptoptError(
            f"The prompt '{name}' in {owner} needs one home: its text, or file= or attr=."
        )
    constant = None if attr is None else constants.find(attr)
    data = None
    if file is not None:
        place, data, value = _read_file(owner.parent / file)
        where, locate = place.path, lambda: place
    elif constant:
        value, where, locate = constant.value, constant.path, partial(_assignment, constant)
    else:
        value, where, locate = text, owner, partial(_declaration, owner, name)
    try:
        found = as_text(value)
        if len(found.encode()) > MAX_PROMPT:
            raise ValueError("it is over the limit of 1 MB; pass long documents as variables")
        if "\0" in found:
            raise ValueError("it holds a NUL character, so it is not text")
    except ValueError as error:
        raise PromptoptError(f"The prompt '{name}' in {where} cannot be used: {error}.") from None
    is_chat = not isinstance(value, str)
    source = Source(name, found, is_chat, where.parent, locate, data, constant)
    if constant and source.in_file:
        forms.find(source, constant)  # A constant that is not the file's would go untested.
    return source


def _declaration(owner: Path, name: str) -> Place:
    from pytest_promptopt.prompts.sources.python_file import PythonFile

    return Place(owner, PythonFile(name, declaration=True))


def _assignment(constant: Constant) -> Place:
    from pytest_promptopt.prompts.sources.origins import origin
    from pytest_promptopt.prompts.sources.python_file import PythonFile

    home = origin(constant)
    names = home.names
    depth = next(
        (
            n
            for n in range(1, len(names))
            if isinstance(Constant(home.module, names[:n]).value, dict)
        ),
        len(names),
    )
    return Place(home.path, PythonFile(".".join(names[:depth]), declaration=False), names[depth:])


def _read_file(named: Path) -> tuple[Place, bytes, Any]:
    path, key = Path(os.path.normpath(named)), ""
    if "#" in path.name and not path.exists():
        file_name, _, key = path.name.partition("#")
        path = path.with_name(file_name)
    syntax = _syntax_of(path)
    data = documents.read(path, MAX_FILE)
    try:
        root = syntax.load(documents.decode(data, path), ())
    except (ValueError, RecursionError) as error:
        raise PromptoptError(f"Could not read {path}: {error}. Repair the file.") from None
    if not key and not isinstance(root, Mapping):
        return Place(path, syntax), data, root
    if isinstance(syntax, TextFile):
        raise PromptoptError(f"'#{key}' needs a YAML, TOML or JSON file, which {path} is not.")
    for keys, value in _matches(root, key):
        if not isinstance(value, Mapping):
            return Place(path, syntax, keys), data, value
    known = ", ".join(list(dict.fromkeys(_text_keys(root)))[:12]) or "none"
    raise PromptoptError(
        f"{path} has no prompt at '#{key}'. Name one, as in file=\"{path.name}#key.subkey\". "
        f"Its texts: {known}."
    )


def _syntax_of(path: Path) -> Syntax:
    match path.suffix.lower():
        case ".yaml" | ".yml":
            from pytest_promptopt.prompts.sources.yaml_file import YamlFile

            return YamlFile()
        case ".toml":
            from pytest_promptopt.prompts.sources.toml_file import TomlFile

            return TomlFile()
        case ".json":
            from pytest_promptopt.prompts.sources.json_file import JsonFile

            return JsonFile()
    return TextFile()


def _children(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list) else []


def _matches(value: Any, dotted: str) -> Iterator[tuple[Keys, Any]]:
    """What a dotted key leads to. The file's own keys may hold dots too."""
    for key, child in _children(value):
        if dotted == str(key):
            yield (key,), child
        elif dotted.startswith(f"{key}."):
            for keys, found in _matches(child, dotted.removeprefix(f"{key}.")):
                yield (key, *keys), found


def _text_keys(value: Any, prefix: str = "", depth: int = 4) -> Iterator[str]:
    for key, child in value.items() if isinstance(value, Mapping) and depth else ():
        if isinstance(child, str | list):
            yield f"{prefix}{key}"
        yield from _text_keys(child, f"{prefix}{key}.", depth - 1)
