"""YAML as kubectl reads it.

Go's parser and PyYAML disagree on some plain scalars: to Go, `1:30` and a date are strings, `1e3`
is a number and `n` is false. A file must mean here what it will mean to the cluster.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import yaml

_TAG = "tag:yaml.org,2002:"
_GO_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE|n|N|no|No|NO|off|Off|OFF|false|False|FALSE",
    "int": r"[-+]?(0b[01_]+|0o?[0-7_]+|0x[0-9a-fA-F_]+|0|[1-9][0-9_]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}
_MOST_VALUES = 500_000  # far more than fit in a request; aliases can multiply without end


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                if key.value in seen:
                    problem = f"the key {key.value} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _bool(_: yaml.SafeLoader, node: yaml.Node) -> bool:
    return str(node.value).lower() in ("y", "yes", "on", "true")


_Loader.add_constructor(f"{_TAG}bool", _bool)
for _name, _pattern in _GO_SCALARS.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(_TAG + _name, re.compile(f"^(?:{_pattern})$"), None)


def parse(content: bytes) -> list[Any]:
    """Return a file's documents as JSON values with no nulls. Raises `ValueError` with a reason."""
    utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    try:
        # Files that were joined together may each have begun with a byte order mark.
        text = re.sub("(?m)^\ufeff", "", content.decode("utf-16" if utf16 else "utf-8"))
        if _is_json(text):
            text = json.dumps(json.loads(text), ensure_ascii=False)  # YAML allows no tabs
        budget = iter(range(_MOST_VALUES))
        documents = yaml.load_all(text, _Loader)
        return [_plain(document, budget) for document in documents if document is not None]
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not UTF-8 text (at byte {error.start})") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise ValueError(f"{place}not valid YAML: {error.problem}{_odd_space(text)}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply, or an alias refers to itself") from None


def write(documents: Iterable[Any], stream: TextIO, *, compact: bool = False) -> None:
    """Write documents one by one. `compact` puts each innermost list or mapping on one line."""
    style = None if compact else False
    yaml.dump_all(documents, stream, _Dumper, sort_keys=False, default_flow_style=style, width=100)


def _odd_space(text: str) -> str:
    """Point at a character that looks like a space in an editor, and is none to YAML."""
    if not (found := re.search(r"(?m)^ *\t|\xa0", text)):
        return ""
    name = "a tab" if found[0].endswith("\t") else "a no-break space"
    line = text.count("\n", 0, found.start()) + 1
    return f" (line {line} has {name}: use plain spaces)"


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _plain(value: Any, budget: Iterator[int]) -> Any:
    if next(budget, None) is None:
        raise ValueError(f"it expands to more than {_MOST_VALUES} values")
    if isinstance(value, dict):
        return {_key(key): _plain(item, budget) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_plain(item, budget) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"a tagged {type(value).__name__} has no JSON form: write it as a string")


def _key(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)
