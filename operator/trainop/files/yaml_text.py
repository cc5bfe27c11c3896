"""Parses YAML and JSON as kubectl does, and writes YAML.

Go's parser and PyYAML disagree on some plain scalars: to Go, `1:30` and a date are strings, `1e3`
is a number and `n` is false. A file must mean here what it will mean to the cluster.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, NoReturn, TextIO

import yaml

from trainop.files import limits

_TAG = "tag:yaml.org,2002:"
_GO_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE|n|N|no|No|NO|off|Off|OFF|false|False|FALSE",
    "int": r"[-+]?(0b_*[01][01_]*|0o?_*[0-7][0-7_]*|0x_*[0-9a-fA-F][0-9a-fA-F_]*|0|[1-9][0-9_]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}
_PATTERNS = {_TAG + name: re.compile(rf"(?:{text})\Z") for name, text in _GO_SCALARS.items()}
_LONGEST_NUMBER = 300
_JSON_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_PASTE_MISTAKES = {
    "^```": "a Markdown code fence: remove it",
    r"\A\s*(?:\{(?s:.*?)^[ \t]*)?/[/*]": "a comment, which JSON does not allow: remove it",
    r"^ *\t": "a tab: use plain spaces",
    "\xa0": "a no-break space: use plain spaces",
}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012
    yaml_constructors: ClassVar[dict[Any, Any]] = {}

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._flattened: set[yaml.Node] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Reject a repeated key, before `<<` merges in keys that the mapping may override."""
        if node in self._flattened:
            return
        self._flattened.add(node)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                if key.value in seen:
                    _reject(key, f"the key {key.value} is given twice")
                seen.add(key.value)
        super().flatten_mapping(node)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


class _BlockDumper(_Dumper):
    """Writes text of several lines, such as code, as a literal block."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _reject(node: yaml.Node, problem: str) -> NoReturn:
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _scalar(loader: _Loader, node: Any) -> Any:
    """Build a null, a boolean or a number. The text is checked, as in `!!int abc`."""
    text, name = loader.construct_scalar(node), node.tag.removeprefix(_TAG)
    if not _PATTERNS[node.tag].match(text):
        _reject(node, f"{text!r} is not a valid !!{name}")
    if name == "null":
        return None
    if name == "bool":
        return text.lower() in ("y", "yes", "on", "true")
    if len(text) <= _LONGEST_NUMBER:
        if name == "int":
            return loader.construct_yaml_int(node)
        if math.isfinite(number := loader.construct_yaml_float(node)):
            return number
    return text  # as in Go, where a number that overflows is a string, like the commit 123e4567


def _reject_tag(_: _Loader, node: yaml.Node) -> NoReturn:
    tag = node.tag.replace(_TAG, "!!")
    _reject(node, f"a value tagged {tag} has no JSON form: write it as a string in quotes")


for _tag, _pattern in _PATTERNS.items():
    _Loader.add_implicit_resolver(_tag, _pattern, None)
    _Dumper.add_implicit_resolver(_tag, _pattern, None)
for _name in ("null", "bool", "int", "float"):
    _Loader.add_constructor(_TAG + _name, _scalar)
for _name in ("str", "seq", "map"):
    _Loader.add_constructor(_TAG + _name, yaml.SafeLoader.yaml_constructors[_TAG + _name])
_Loader.yaml_constructors[None] = _reject_tag


def decode(content: bytes) -> str:
    """Return a file's text. Raises `ValueError` with a reason."""
    utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    try:
        # Files that were joined together may each have begun with a byte order mark.
        return re.sub("(?m)^\ufeff", "", content.decode("utf-16" if utf16 else "utf-8"))
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not UTF-8 text (at byte {error.start})") from None


def parse(content: bytes) -> list[Any]:
    """Return a file's documents as JSON values with no nulls. Raises `ValueError` with a reason."""
    text = decode(content)
    budget = iter(range(limits.MAX_VALUES))
    try:
        documents = _json_documents(text) or _yaml_documents(text)
        return [_to_json(document, budget) for document in documents if document is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise ValueError(f"{place}not valid YAML: {error.problem}{_likely_cause(text)}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise ValueError(limits.TOO_DEEP) from None


def write(
    documents: Iterable[Any], stream: TextIO, *, compact: bool = False, blocks: bool = False
) -> None:
    """Write documents one by one. `compact` puts each innermost list or mapping on one line."""
    style = None if compact else False
    dumper = _BlockDumper if blocks else _Dumper
    yaml.dump_all(documents, stream, dumper, sort_keys=False, default_flow_style=style, width=100)


def _yaml_documents(text: str) -> list[Any]:
    limits.check_expansion(yaml.parse(text, _Loader))
    return list(yaml.load_all(text, _Loader))


def _json_documents(text: str) -> list[Any]:
    """Return JSON objects that follow one another, or none if the text must be read as YAML."""
    values = iter(range(limits.MAX_VALUES))

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        _count_value(values)
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise ValueError(f"the key {key} is given twice in one JSON object")
            found[key] = value
        return found

    def integer(digits: str) -> float:
        _count_value(values)
        return int(digits) if len(digits) <= _LONGEST_NUMBER else float(digits)

    decoder = json.JSONDecoder(object_pairs_hook=mapping, parse_int=integer)
    documents: list[Any] = []
    position = 0
    while (space := _JSON_SPACE.match(text, position)) and space.end() < len(text):
        if text[space.end()] != "{":
            return []
        try:
            document, position = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            if not documents:
                return []
            place = f"line {error.lineno}, column {error.colno}"
            raise ValueError(f"{place}: not valid JSON: {error.msg}") from None
        documents.append(document)
    return documents


def _likely_cause(text: str) -> str:
    """Return a hint if the text has a common copy-and-paste mistake, which PyYAML does not name."""
    for pattern, advice in _PASTE_MISTAKES.items():
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, found.end()) + 1
            return f" (line {line} has {advice})"
    return ""


def _count_value(budget: Iterator[int]) -> None:
    if next(budget, None) is None:
        raise ValueError(limits.TOO_MANY_VALUES)


def _to_json(value: Any, budget: Iterator[int], depth: int = 0) -> Any:
    """Return `value` with string keys and no null fields. Each value uses one item of `budget`."""
    _count_value(budget)
    if depth > limits.MAX_DEPTH:
        raise ValueError(limits.TOO_DEEP)
    if isinstance(value, dict):
        return {
            _key(key): _to_json(item, budget, depth + 1)
            for key, item in value.items()
            if item is not None
        }
    if isinstance(value, list):
        return [_to_json(item, budget, depth + 1) for item in value]
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(f"the number {value} has no JSON form")
        return int(value) if value.is_integer() else value
    return _checked_string(value) if isinstance(value, str) else value


def _key(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else _checked_string(str(key))


def _checked_string(value: str) -> str:
    if found := _SURROGATE.search(value):
        near = value[max(found.start() - 20, 0) : found.end() + 20]
        raise ValueError(f"the string {near!r} has half of a surrogate pair, which is no character")
    return value
