"""The files that `record.py` writes, in a folder for each release."""

from pathlib import Path

import yaml

FOLDER = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in FOLDER.glob("*/python-api.yaml"))


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data):
        return True


class _OneKeyALine(_Dumper):
    def represent_mapping(self, tag, mapping, flow_style=None):
        return super().represent_mapping(tag, mapping, flow_style=False)


def read(release, name):
    return yaml.safe_load((FOLDER / release / f"{name}.yaml").read_text())


def write(release, name, data):
    path = FOLDER / release / f"{name}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    dumper = _Dumper if name.startswith("jobs/") else _OneKeyALine
    text = yaml.dump(data, Dumper=dumper, sort_keys=False, default_flow_style=None, width=100)
    header = f"# Recorded from release {release} by record.py. Never edit it.\n"
    path.write_text(header + text)


def job_names(release):
    return sorted(path.stem for path in (FOLDER / release / "jobs").glob("*.yaml"))


def lost(released, current, path=""):
    """List what `current` lacks or has changed. It may have more keys, but no more list items."""
    if isinstance(released, dict) and isinstance(current, dict):
        pairs = [(key, value, current.get(key)) for key, value in released.items()]
    elif isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        pairs = zip(range(len(released)), released, current, strict=True)
    else:
        return [] if released == current else [f"{path} was {released!r}, and is {current!r}"]
    return [line for key, old, new in pairs for line in lost(old, new, f"{path}/{key}")]
