"""Reads from a container's command line how it starts PyTorch.

It understands `sh -c`, but cannot look inside a script or an image's ENTRYPOINT.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

_WORD = re.compile(r"""(?:\$\([\w.-]+\)|[^\s;&|()'"\\=])+""")
_VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")
_TORCHRUN = {"torchrun", "torch.distributed.run", "torch.distributed.launch"}
_OTHER_LAUNCHERS = re.compile(r"accelerate|deepspeed|mpirun|torchx|tune|[\w.]+\.launch(er)?")


@dataclass(frozen=True)
class TorchCommand:
    words: tuple[str, ...]
    """The command and its arguments, with `--name=value` as two words and variables filled in."""

    @classmethod
    def of(cls, container: Mapping[str, Any]) -> Self:
        parts = [*(container.get("command") or ()), *(container.get("args") or ())]
        if parts[:1] == ["torchrun"] and "--" in parts:  # The rest are the script's own options.
            parts = parts[: parts.index("--") + 2]
        line = " ".join(parts)
        values = {each.get("name"): each.get("value") for each in container.get("env") or ()}
        return cls(
            tuple(
                (values.get(found[1]) if (found := _VARIABLE.fullmatch(word)) else None) or word
                for word in _WORD.findall(line)
            )
        )

    @property
    def is_torchrun(self) -> bool:
        return any(program in _TORCHRUN for program in self._programs)

    @property
    def is_plain_python(self) -> bool:
        """Whether it runs Python with no launcher that would start several processes."""
        programs = self._programs
        launches = self.is_torchrun or any(map(_OTHER_LAUNCHERS.fullmatch, programs))
        return not launches and any(re.fullmatch(r"python[\d.]*", each) for each in programs)

    @property
    def is_single_node(self) -> bool:
        """Whether it tells torchrun that this pod is the only node."""
        return self.option("--nnodes") in ("1", "1:1") or "--standalone" in self.words

    def option(self, name: str) -> str | None:
        """Return the value of an option, spelt with hyphens or with underscores."""
        pairs = zip(self.words, self.words[1:], strict=False)
        return next((value for word, value in pairs if word.replace("_", "-") == name), None)

    @property
    def _programs(self) -> list[str]:
        return [word.rpartition("/")[2] for word in self.words if not word.startswith("-")]
