"""A training loop of your own with accelerate, which resumes after a gang restart."""

import argparse
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, required=True, help="a folder that all ranks share")
parser.add_argument("--steps", type=int, default=3000)
options = parser.parse_args()

# Without cpu=True, accelerate would run each rank alone on a machine that has no GPU.
accelerator = Accelerator(cpu=not torch.cuda.is_available())
rank, ranks = accelerator.process_index, accelerator.num_processes
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1))
model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters(), lr=0.01))

done = max((int(each.parent.name) for each in options.out.glob("*/complete")), default=0)
if done:
    accelerator.load_state(options.out / str(done))
print(f"rank {rank} of {ranks} starts from {done or None}")

for step in range(done + 1, options.steps + 1):
    data = torch.Generator().manual_seed(step * ranks + rank)  # the same batch after a restart
    x = torch.randn(64, 4, generator=data).to(accelerator.device)
    loss = nn.functional.mse_loss(model(x), x.sin().sum(1, keepdim=True))
    optimizer.zero_grad()
    accelerator.backward(loss)
    optimizer.step()
    if step % 500 == 0:
        accelerator.save_state(options.out / str(step))
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            (options.out / str(step) / "complete").touch()
            print(f"step {step} loss {loss.item():.4f}")

total = sum(each.detach().double().sum().item() for each in model.parameters())
print(f"finished step {options.steps} with weights {total:.6f}")
accelerator.end_training()
