"""The two files that a pod needs to restart in place, as text, and the command that starts them."""

import ast
import functools
from importlib import resources

_LAUNCHER = """\
case ${1##*/} in python*) _trainop=$1 ;; *) _trainop=python3 ;; esac
for _trainop in "$_trainop" python3 python; do
  if "$_trainop" -IS "$0" </dev/null >/dev/null 2>&1; then exec "$_trainop" -IS "$0" "$@"; fi
done
exec "$@"
"""


def launcher(folder: str) -> list[str]:
    """Return what goes before a command to run it under the supervisor in `folder`.

    The command runs by itself if the image has no fit Python. The script has no `$(` or `$$`,
    which the kubelet would rewrite.
    """
    return ["sh", "-c", _LAUNCHER, f"{folder}/supervisor.py"]


def supervisor_source() -> str:
    return _compact("supervisor.py")


def hook_source() -> str:
    return _compact("sitecustomize.py")


@functools.cache
def _compact(name: str) -> str:
    """Return a file's code without docstrings or types, since every pod stores a copy."""
    tree = ast.parse(resources.files(__name__).joinpath(name).read_text("utf-8"))
    return ast.unparse(_Stripper().visit(tree)).replace("    ", "\t") + "\n"


class _Stripper(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)
