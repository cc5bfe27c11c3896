"""`crd`: print the CustomResourceDefinitions."""

import argparse
import sys
from collections.abc import Sequence

import kubeloop
from trainop.cli.parsing import add_connection_options, command_parser
from trainop.cli.register import register
from trainop.cli.session import execute
from trainop.crds import definition, models_of, placeholders
from trainop.errors import UserError
from trainop.files import yaml_text
from trainop.jobs import Kind
from trainop.kinds import select_kinds


def main(arguments: Sequence[str]) -> int:
    parser = command_parser(
        "crd",
        "Print the CustomResourceDefinitions, ready for `kubectl apply -f -`.",
        "--enable-scheme=pytorchjob | kubectl apply -f -",
        "--enable-scheme=trainjob --apply",
    )
    parser.add_argument(
        "--enable-scheme",
        action="append",
        default=[],
        metavar="KIND",
        help="print only this kind; may be repeated (default: those that are on by default)",
    )
    parser.add_argument(
        "--apply",
        action="store_true",
        help="install or update them, in a safe order, and print none",
    )
    add_connection_options(parser)
    options = parser.parse_args(arguments)
    kinds = select_kinds(options.enable_scheme)
    if options.apply:
        return execute(_apply(kinds, options))
    for kind in filter(placeholders, kinds):
        raise UserError(
            f"the CRD of {kind.name} alone would make Kueue exit, so it is not printed: add "
            "--apply, which first creates the CRD of JobSet if the cluster has none"
        )
    try:
        definitions = [definition(model) for kind in kinds for model in models_of(kind)]
    except kubeloop.SchemaError as error:
        raise UserError(str(error)) from None
    yaml_text.write(definitions, sys.stdout, compact=True)
    return 0


async def _apply(kinds: Sequence[Kind], options: argparse.Namespace) -> int:
    async with kubeloop.Client.connect(options.kubeconfig, options.context) as client:
        await register(client, kinds)
    print(f"The CRDs for {', '.join(kind.name for kind in kinds)} are up to date")
    return 0
