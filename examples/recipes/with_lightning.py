"""Trains with Lightning, which takes its ranks from torchrun, and resumes after a gang restart."""

import argparse
import os
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, required=True, help="a folder that all ranks share")
parser.add_argument("--epochs", type=int, default=30)
options = parser.parse_args()


class Regression(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        x, y = batch
        return nn.functional.mse_loss(self.layers(x), y)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.01)


lightning.seed_everything(0)
x = torch.randn(4096, 4)
data = DataLoader(TensorDataset(x, x.sin().sum(1, keepdim=True)), batch_size=64)
model = Regression()

# Lightning refuses to start unless these two agree with what torchrun has started.
per_node = int(os.environ["LOCAL_WORLD_SIZE"])
trainer = lightning.Trainer(
    devices=per_node,
    num_nodes=int(os.environ["WORLD_SIZE"]) // per_node,
    strategy="ddp",
    max_epochs=options.epochs,
    callbacks=[ModelCheckpoint(options.out, filename="last", enable_version_counter=False)],
    logger=False,
    enable_progress_bar=False,
)
last = options.out / "last.ckpt"
checkpoint = last if last.exists() else None
print(f"rank {trainer.global_rank} of {trainer.world_size} starts from {checkpoint}")
trainer.fit(model, data, ckpt_path=checkpoint)
total = sum(each.detach().double().sum().item() for each in model.parameters())
print(f"finished step {trainer.global_step} with weights {total:.6f}")
