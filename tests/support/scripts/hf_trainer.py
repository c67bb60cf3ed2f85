"""An ordinary Transformers Trainer script. SGD on its problem is stable below a rate of about 0.9."""

import json
import os
import time

import torch
from transformers import HfArgumentParser, Trainer, TrainerCallback, TrainingArguments


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 1)

    def forward(self, x, labels):
        if os.environ.get("FITS") and len(x) > int(os.environ["FITS"]) and trainer.state.global_step >= 25:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        self.batch = len(x)
        return {"loss": torch.nn.functional.mse_loss(self.linear(x), labels)}


class Witness(TrainerCallback):
    def on_step_begin(self, args, state, control, optimizer, **others):
        self.lr = optimizer.param_groups[0]["lr"]
        while os.path.exists(f"hold-{state.global_step}"):
            time.sleep(0.02)

    def on_step_end(self, args, state, control, model, **others):
        error = (model.linear.weight - 1).abs().max().item()
        used = {"pid": os.getpid(), "step": state.global_step, "lr": self.lr, "batch": model.batch, "error": error}
        with open("used.jsonl", "a") as record:
            record.write(json.dumps(used) + "\n")


(training_args,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
torch.manual_seed(0)
rows = [{"x": x, "labels": x.sum(0, keepdim=True)} for x in torch.randn(1280, 4)]
trainer = Trainer(model=Regression(), args=training_args, train_dataset=rows, callbacks=[Witness()])
trainer.train(resume_from_checkpoint=training_args.resume_from_checkpoint)
