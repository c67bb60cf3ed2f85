"""An ordinary LightningCLI script. SGD on its problem is stable below a rate of about 0.9."""

import json
import os
import time

import lightning
import torch
from lightning.pytorch.cli import LightningCLI


class Regression(lightning.LightningModule):
    def __init__(self, lr: float = 0.1):
        super().__init__()
        self.save_hyperparameters()
        self.linear = torch.nn.Linear(4, 1)

    def training_step(self, batch, index):
        while os.path.exists(f"hold-{self.global_step}"):
            time.sleep(0.02)
        loss = torch.nn.functional.mse_loss(self.linear(batch), batch.sum(1, keepdim=True))
        self.log("train_loss", loss, prog_bar=True)
        error = (self.linear.weight - 1).abs().max().item()
        used = {"pid": os.getpid(), "step": self.global_step, "lr": self.optimizers().param_groups[0]["lr"]}
        with open("used.jsonl", "a") as record:
            record.write(json.dumps({**used, "error": error}) + "\n")
        return loss

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=self.hparams.lr)
        warm_up = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.005 if epoch < 3 else 1.0)
        return [optimizer], [warm_up]

    def train_dataloader(self):
        return torch.utils.data.DataLoader(torch.randn(1280, 4), batch_size=64)


if __name__ == "__main__":
    LightningCLI(Regression, seed_everything_default=0)
