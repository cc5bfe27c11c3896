"""The one error of this package."""


class EnvtestError(Exception):
    """A part of the control plane could not be installed, started or used."""
