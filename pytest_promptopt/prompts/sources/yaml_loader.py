"""YAML in which `007`, `NO`, `12:30` and dates stay text: only JSON's spellings have a type."""

import re
from typing import TYPE_CHECKING, Any

import yaml

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeLoader
else:
    from yaml import CSafeLoader as SafeLoader

_TYPES = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]*",
    "float": r"-?(?:0|[1-9][0-9]*)\.[0-9]+",
    "merge": "<<",
}


class _Loader(SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [
            (f"tag:yaml.org,2002:{name}", re.compile(rf"(?:{pattern})\Z"))
            for name, pattern in _TYPES.items()
        ]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: '{key.value}' is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class _AppLoader(_Loader):
    """An app's own tag, such as `!include`, is no reason to refuse the other values."""


_AppLoader.add_multi_constructor("!", lambda loader, suffix, node: node)


def load(document: str, *, cases: bool = False) -> tuple[Any, Any]:
    """The value and its node, which knows line numbers. Cases may be a document each."""
    try:
        nodes = list(yaml.compose_all(document, _Loader))
        if len(nodes) > 1 and not cases:
            raise ValueError(f"line {nodes[1].start_mark.line + 1}: a second document starts")
        root = nodes[0] if len(nodes) == 1 else yaml.SequenceNode("tag:yaml.org,2002:seq", nodes)
        return (_Loader if cases else _AppLoader)("").construct_document(root), root
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"line {line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error).partition("\n")[0]) from None
