"""Completes the command `tune run` with the recipe and the config that fit the job's shape."""

from collections.abc import Sequence

COMMAND = ("tune", "run")

_MODELS = {
    "torchtune-llama3.2-1b": "llama3_2/1B",
    "torchtune-llama3.2-3b": "llama3_2/3B",
    "torchtune-llama3.3-70b": "llama3_3/70B",
    "torchtune-qwen2.5-1.5b": "qwen2_5/1.5B",
}
_LARGEST = "llama3_3/70B"
_SET_BY_RUNTIME = (
    "output_dir",
    "tokenizer.path",
    "tokenizer.merges_file",
    "checkpointer.checkpoint_dir",
)


class NoRecipe(ValueError):
    """torchtune has no recipe or config for this job."""


def command(
    runtime: str,
    of_runtime: Sequence[str],
    arguments: Sequence[str],
    *,
    nodes: int,
    one_process: bool,
    endpoint: str,
) -> list[str]:
    """Return the whole command, given the runtime's name and command, and the job's `args`."""
    if (model := _MODELS.get(runtime)) is None:
        raise NoRecipe(
            f"tune run takes its model from the runtime's name: use {', '.join(_MODELS)}"
        )
    for taken in filter(_is_set_by_runtime, arguments):
        raise NoRecipe(f"args may not set {taken.partition('=')[0]}, which the runtime does")
    method, single = _method(arguments), nodes == 1 and one_process
    if nodes > 1 and (model != _LARGEST or method != "full"):
        raise NoRecipe(f"torchtune runs on several nodes only for a full fine-tuning of {_LARGEST}")
    if method == "qlora" and (model.startswith("qwen") if single else model != _LARGEST):
        where = "one device" if single else "several devices"
        raise NoRecipe(f"torchtune has no QLoRA config for {model} on {where}")
    recipe = f"{method.removeprefix('q')}_finetune_{'single_device' if single else 'distributed'}"
    shape = "_single_device" if single else "_multinode" if nodes > 1 else ""
    return [
        *COMMAND,
        *([] if single else [f"--rdzv_endpoint={endpoint}"]),
        *(recipe, "--config", f"{model}_{method}{shape}"),
        *filter(_is_set_by_runtime, of_runtime),
    ]


def _method(arguments: Sequence[str]) -> str:
    text = " ".join(arguments)
    if "model.quantize_base=True" in text and "model.use_dora=True" not in text:
        return "qlora"
    return "lora" if "model.lora_attn_modules" in text else "full"


def _is_set_by_runtime(word: str) -> bool:
    return word.partition("=")[0] in _SET_BY_RUNTIME
