"""Fine-tunes a language model with Hugging Face's Trainer, and resumes after a gang restart."""

import argparse
import re
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments, set_seed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, required=True, help="a folder that all ranks share")
parser.add_argument("--model", default="distilbert/distilgpt2")
parser.add_argument("--steps", type=int, default=12)
options = parser.parse_args()


def last_whole_checkpoint() -> str | None:
    """Skip a checkpoint that a failure cut short. The Trainer writes its state last."""
    states = options.out.glob("checkpoint-*/trainer_state.json")
    whole = [str(each.parent) for each in states if each.read_text().rstrip().endswith("}")]
    return max(whole, key=lambda path: int(re.findall(r"\d+", path)[-1]), default=None)


set_seed(0)
tokenizer = AutoTokenizer.from_pretrained(options.model)
sentences = [f"{a} plus {b} is {a + b}." for a in range(10) for b in range(10)]
examples = [{"input_ids": ids, "labels": ids} for ids in tokenizer(sentences)["input_ids"]]

trainer = Trainer(
    model=AutoModelForCausalLM.from_pretrained(options.model),
    train_dataset=examples,
    args=TrainingArguments(
        output_dir=str(options.out),
        max_steps=options.steps,
        per_device_train_batch_size=4,
        save_steps=4,
        save_total_limit=2,
        logging_steps=1,
        disable_tqdm=True,
        report_to="none",
        use_cpu=not torch.cuda.is_available(),
        ddp_backend="nccl" if torch.cuda.is_available() else "gloo",
        ddp_find_unused_parameters=False,
    ),
)
checkpoint = last_whole_checkpoint()
print(f"rank {trainer.args.process_index} of {trainer.args.world_size} starts from {checkpoint}")
trainer.train(resume_from_checkpoint=checkpoint)
total = sum(each.detach().double().sum().item() for each in trainer.model.parameters())
print(f"finished step {trainer.state.global_step} with weights {total:.6f}")
