import ast
import inspect
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

import kubeloop

PROGRAM = """
import gc, sys
import kubeloop._manager.manager
assert not [c for c in gc.get_objects() if isinstance(c, type) and c.__name__ == "CoreV1Api"]
assert not [name for name in sys.modules if name.startswith("kubernetes_asyncio")]
from kubernetes_asyncio import client, config
assert client.CoreV1Api and config.kube_config.ApiClient is client.ApiClient
"""


def test_the_generated_api_is_not_loaded_but_can_still_be_imported():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)


def has_docstring_below(name):
    for path in Path(kubeloop.__file__).parent.rglob("*.py"):
        body = ast.parse(path.read_text()).body
        for statement, following in pairwise(body):
            if ast.unparse(statement).startswith((f"{name} =", f"{name}:")):
                return isinstance(following, ast.Expr)
    return False


@pytest.mark.parametrize("name", kubeloop.__all__)
def test_each_public_name_is_documented(name):
    value = getattr(kubeloop, name)
    if not (inspect.isclass(value) or inspect.isfunction(value)):
        assert has_docstring_below(name)
        return
    assert value.__doc__
    for attribute, member in vars(value).items() if inspect.isclass(value) else ():
        if not attribute.startswith("_") and inspect.isfunction(member):
            assert inspect.getdoc(member), attribute


@pytest.mark.parametrize(
    ("program", "loaded"),
    [
        ("import kubeloop; kubeloop.Manager; import kubeloop.kinds", []),
        ("import trainop.cli.assembly", []),
        ("from kubeloop.kinds import Role", ["_base", "_rbac"]),
    ],
)
def test_built_in_kinds_are_loaded_only_on_demand(program, loaded):
    report = "import sys; print(*sorted(m[15:] for m in sys.modules if 'kubeloop.kinds.' in m))"
    output = subprocess.check_output([sys.executable, "-c", f"{program}; {report}"], text=True)
    assert output.split() == loaded
