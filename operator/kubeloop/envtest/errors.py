"""The error that envtest raises."""


class EnvtestError(Exception):
    """A part of the control plane could not be installed, started or used."""
