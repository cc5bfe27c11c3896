"""kubeloop's check of an object against its rules, which this package exports too."""

from kubeloop import Violation, violations

__all__ = ["Violation", "violations"]
