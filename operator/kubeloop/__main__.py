"""Runs `python -m kubeloop`."""

import sys

from kubeloop._scaffold.command import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
