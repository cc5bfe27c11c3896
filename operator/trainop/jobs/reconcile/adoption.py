"""Decides what to do about an object that already has a replica's name."""

from collections.abc import Mapping
from enum import Enum, auto

from kubeloop import ObjectMeta


class Claim(Enum):
    OURS = auto()
    RELABEL = auto()
    """It is the job's, but has lost a label that makes it visible."""
    ADOPT = auto()
    """It has the job's labels and no owner, as after a deletion that orphaned it."""
    TAKEN = auto()


def claim(existing: ObjectMeta, job_uid: str, labels: Mapping[str, str]) -> Claim:
    owner, labelled = existing.controller, labels.items() <= existing.labels.items()
    if owner is None:
        return Claim.ADOPT if labelled and not existing.deletion_timestamp else Claim.TAKEN
    if owner.uid != job_uid:
        return Claim.TAKEN
    return Claim.OURS if labelled else Claim.RELABEL
