"""An extension of Griffe, which reads the docstrings, so that it shows what users may rely on."""

import importlib

import griffe

_MODULES = ("kubeloop", "kubeloop.kinds", "kubeloop.envtest", "trainop.client", "trainop.jobs")


class PublicNames(griffe.Extension):
    """Keeps a package's exports, which may be lazy, and drops the members marked "Internal"."""

    def on_package(self, *, pkg: griffe.Module, **_: object) -> None:
        for name in (name for name in _MODULES if name.split(".")[0] == pkg.name):
            module = pkg.modules_collection[name]
            module.exports = list(importlib.import_module(name).__all__)
            for member in module.members.values():
                member.public = member.name in module.exports

    def on_class_members(self, *, cls: griffe.Class, **_: object) -> None:
        for member in list(cls.members.values()):
            docstring = None if member.is_alias else member.docstring
            if docstring and docstring.value.startswith("Internal."):
                cls.del_member(member.name)
