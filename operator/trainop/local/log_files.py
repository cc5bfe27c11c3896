"""Keeps each rank's output in a file for each attempt, for `run --log-dir`."""

import contextlib
import itertools
from pathlib import Path
from typing import BinaryIO

from kubeloop import Resource
from trainop.jobs.diagnosis.supervisor_lines import attempt_started_by
from trainop.jobs.model.labels import ATTEMPT, ORDER


class LogFiles:
    """Writes `JOB/attempt-N/SOURCE.log` under a folder. An earlier run's files are left alone."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._root = folder
        self.folders: dict[str, Path] = {}
        """By the job's UID."""
        self._open: dict[tuple[str, str], tuple[Path, BinaryIO]] = {}
        self._attempts: dict[str, int] = {}

    def write(self, pod: Resource, source: str, line: bytes) -> None:
        """Append a line of a job's pod. `source` is like `rank-2`."""
        meta, owner = pod.metadata, pod.metadata.controller
        if owner is None:
            return
        if ORDER in meta.annotations and (started := attempt_started_by(line)) is not None:
            self._attempts[meta.uid] = started
        attempt = self._attempts.get(meta.uid, meta.labels.get(ATTEMPT, 0))
        if owner.uid not in self.folders:
            self.folders[owner.uid] = self._new_folder(owner.name)
        path = self.folders[owner.uid] / f"attempt-{attempt}" / f"{source}.log"
        current, file = self._open.get((owner.uid, source), (None, None))
        if file is None or current != path:
            if file:
                file.close()
            path.parent.mkdir(exist_ok=True)
            file = path.open("ab", buffering=0)
            self._open[owner.uid, source] = path, file
        file.write(line)

    def close(self) -> None:
        for _, file in self._open.values():
            file.close()

    def _new_folder(self, job: str) -> Path:
        for number in itertools.count(1):
            folder = self._root / (job if number == 1 else f"{job}.{number}")
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                break
        return folder
