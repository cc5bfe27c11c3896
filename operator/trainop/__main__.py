"""Entry point of `python -m trainop` and `python -m operator`."""

from trainop.cli import main

raise SystemExit(main())
