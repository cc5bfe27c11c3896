"""Describes the exported names as plain data, and finds the changes that would break a caller.

A name is looked up by the path that users import, so it does not matter where it is defined.
Annotations are left out, since no call depends on them.
"""

import ast
import enum
import functools
import importlib
import inspect
import pkgutil
import textwrap
from inspect import Parameter, Signature

import pydantic

PACKAGES = ("kubeloop", "trainop", "trainop_api")
EXPORTING_MODULES = (
    "kubeloop",
    "kubeloop.envtest",
    "kubeloop.kinds",
    "trainop.client",
    "trainop_api",
    "trainop.jobs",
    "trainop.local",
    "trainop.scheduling",
)
OTHER_NAMES = {
    "trainop.cli": "main",
    "trainop.kinds": "ENTRY_POINTS all_kinds select_kinds",
    "trainop_api.rules": "ANY_ROLES main_container required_role roles single_replica",
}
"""What the manual or an entry point names in the modules that have no `__all__`."""

_PROTOCOLS = ("__aenter__", "__aexit__", "__call__", "__getitem__", "__init_subclass__")
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def describe_exports():
    """Describe every exported name, by its import path."""
    names = {module: importlib.import_module(module).__all__ for module in EXPORTING_MODULES}
    names |= {module: listed.split() for module, listed in OTHER_NAMES.items()}
    paths = [f"{module}.{name}" for module in names for name in sorted(names[module])]
    exported = {path: look_up(path) for path in paths}
    described = {path: describe(value, exported) for path, value in exported.items()}
    return {path: _without_inherited(each, described) for path, each in described.items()}


def look_up(path):
    module, _, name = path.rpartition(".")
    return pkgutil.resolve_name(f"{module}:{name}")


def describe(value, exported=None):
    """Describe one value. A class's bases are those in `exported` and the built-in ones."""
    if inspect.isfunction(value):
        return {"call": _definition(value)}
    if not inspect.isclass(value):
        return {"value": value} if isinstance(value, str | int) else {}
    methods, attributes = _members(value)
    description = {"bases": _bases(value, exported or {})}
    if issubclass(value, enum.Enum):
        description["members"] = {name: each.value for name, each in value.__members__.items()}
    elif constructor := _constructor(value):
        description["call"] = f"def {_text(constructor)}"
    description |= {"attributes": sorted(attributes), "methods": methods}
    return {key: part for key, part in description.items() if part}


def breaks(released, value):
    """List the ways in which `value` would fail a program written for its released description."""
    current = describe(value)
    problems = [
        f"it is no longer a subclass of {base}"
        for base in released.get("bases", ())
        if not (inspect.isclass(value) and issubclass(value, look_up(base)))
    ]
    if "value" in released and released["value"] != value:
        problems.append(f"it was {released['value']!r}, and is {value!r}")
    if "call" in released:
        problems += _call_breaks(released["call"], current.get("call"))
    for name in sorted({*released.get("attributes", ())} - {*current.get("attributes", ())}):
        problems.append(f"{name}: it is gone")
    for name, member in released.get("members", {}).items():
        if current.get("members", {}).get(name) != member:
            problems.append(f"{name}: it is no longer {member!r}")
    for name, definition in released.get("methods", {}).items():
        found = _call_breaks(definition, current.get("methods", {}).get(name))
        problems += [f"{name}: {problem}" for problem in found]
    return problems


def _without_inherited(description, described):
    """Leave out, for brevity, the members that the nearest exported base has too."""
    base = described.get(description.get("bases", [None])[0], {})
    own = dict(description)
    if base:
        methods, inherited = own.get("methods", {}).items(), base.get("methods", {}).items()
        own["methods"] = dict(each for each in methods if each not in inherited)
        own["attributes"] = sorted({*own.get("attributes", ())} - {*base.get("attributes", ())})
    return {key: part for key, part in own.items() if part or key == "value"}


def _is_ours(cls):
    return cls.__module__.partition(".")[0] in (*PACKAGES, "tests")


def _bases(cls, exported):
    paths = {id(value): path for path, value in reversed(exported.items())}
    paths |= {id(base): f"builtins.{base.__name__}" for base in (Exception, str, tuple)}
    return [paths[id(base)] for base in cls.__mro__[1:] if id(base) in paths]


def _members(cls):
    """Return the public methods and attribute names, without those that libraries define."""
    methods, attributes = {}, set()
    for base in filter(_is_ours, reversed(cls.__mro__)):
        attributes |= {*inspect.get_annotations(base), *vars(base), *_assigned_to_self(base)}
    for name in sorted(attributes):
        member = inspect.getattr_static(cls, name, None)
        is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
        if is_method and (name in _PROTOCOLS or not name.startswith("_")):
            methods[name] = _definition(getattr(cls, name), unbound=inspect.isfunction(member))
    if issubclass(cls, enum.Enum):
        attributes -= cls.__members__.keys()
    public = {name for name in attributes if not name.startswith(("_", "model_config"))}
    return methods, public - methods.keys()


@functools.cache
def _assigned_to_self(cls):
    if not any(inspect.isfunction(member) for member in vars(cls).values()):
        return set()
    tree = ast.parse(textwrap.dedent(inspect.getsource(cls)))
    stores = (n for n in ast.walk(tree) if isinstance(getattr(n, "ctx", None), ast.Store))
    return {
        n.attr for n in stores if isinstance(n, ast.Attribute) and ast.unparse(n.value) == "self"
    }


def _constructor(cls):
    """A model is built with its fields' Python names, which pydantic's own signature hides."""
    if issubclass(cls, pydantic.BaseModel) or pydantic.dataclasses.is_pydantic_dataclass(cls):
        return [
            Parameter(name, Parameter.KEYWORD_ONLY, default=_default(field))
            for name, field in cls.__pydantic_fields__.items()
        ]
    if issubclass(cls, Exception) and not inspect.isfunction(cls.__init__):
        return [Parameter("args", Parameter.VAR_POSITIONAL)]
    return list(inspect.signature(cls).parameters.values())


def _default(field):
    return (
        Parameter.empty if field.is_required() else ... if field.default_factory else field.default
    )


def _definition(function, unbound=False):
    parameters = list(inspect.signature(function).parameters.values())[unbound:]
    if function.__name__ == "__init_subclass__":  # Its defaults only mark what a class left out.
        parameters = [p if p.default is p.empty else p.replace(default=...) for p in parameters]
    return f"{'async ' * inspect.iscoroutinefunction(function)}def {_text(parameters)}"


def _text(parameters):
    """Write parameters as Python does, with `...` for a default that is not a plain literal."""

    def plain(parameter):
        default = parameter.default
        is_literal = type(default) in (type(None), bool, int, float, str) or default == ()
        keep = is_literal or default is Parameter.empty
        return Parameter(parameter.name, parameter.kind, default=default if keep else ...)

    return str(Signature([plain(each) for each in parameters])).replace("=Ellipsis", "=...")


def _parse(definition):
    scope = {}
    exec(definition.replace("def ", "def function", 1) + ": pass", scope)
    return inspect.signature(scope["function"]).parameters


def _call_breaks(released, current):
    """List why some call that fits the released definition would not fit the current one."""
    if current is None:
        return ["it can no longer be called"]
    if released.startswith("async") != current.startswith("async"):
        return [f"it was {released}, and is {current}"]
    old, new = _parse(released), _parse(current)
    positions = [each for each in new.values() if each.kind in _POSITIONAL]
    problems, passed = [], set()
    for position, was in enumerate(old.values()):
        if was.kind in _VARIADIC:
            if was.kind not in [each.kind for each in new.values()]:
                problems.append(f"{was} is gone")
            continue
        at_position = positions[position] if position < len(positions) else None
        now = at_position if was.kind is Parameter.POSITIONAL_ONLY else new.get(was.name)
        if now is None:
            problems.append(f"{was.name} is gone")
            continue
        passed.add(now.name)
        if was.kind in _POSITIONAL and now is not at_position:
            problems.append(f"{was.name} has left position {position + 1}")
        if now.kind not in (was.kind, Parameter.POSITIONAL_OR_KEYWORD) and now is at_position:
            problems.append(f"{was.name} can no longer be passed by name")
        if was.default is not was.empty and now.default is now.empty:
            problems.append(f"{was.name} is required now")
        elif was.default not in (was.empty, ..., now.default):
            problems.append(
                f"the default of {was.name} was {was.default!r}, and is {now.default!r}"
            )
    added = (each for each in new.values() if each.name not in passed)
    required = (each for each in added if each.default is each.empty and each.kind not in _VARIADIC)
    return problems + [f"{each.name} is new and required" for each in required]
