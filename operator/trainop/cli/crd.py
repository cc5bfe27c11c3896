"""`crd`: print the CustomResourceDefinitions."""

import sys
from collections.abc import Sequence

import kubeloop
from trainop.cli.parsing import command_parser
from trainop.crds import definition
from trainop.errors import UserError
from trainop.files import yaml_text
from trainop.kinds import select_kinds


def main(arguments: Sequence[str]) -> int:
    parser = command_parser(
        "crd",
        "Print the CustomResourceDefinitions, ready for `kubectl apply -f -`.",
        "--enable-scheme=pytorchjob | kubectl apply -f -",
    )
    parser.add_argument(
        "--enable-scheme",
        action="append",
        default=[],
        metavar="KIND",
        help="print only this kind; may be repeated (default: all but TrainingJob and MPIJob)",
    )
    options = parser.parse_args(arguments)
    try:
        definitions = [definition(kind.model) for kind in select_kinds(options.enable_scheme)]
    except kubeloop.SchemaError as error:
        raise UserError(str(error)) from None
    yaml_text.write(definitions, sys.stdout, compact=True)
    return 0
