"""Makes the copy of a checkpoint that a job will resume from. The original is only read."""

import os
import shutil
from pathlib import Path

from babysit.checkpoints.inspect import inspect
from babysit.checkpoints.torchzip import copy_with_scaled_lr
from babysit.model.errors import Refusal


def stage(source: Path, target: Path, *, lr_factor: float = 1, batch_size: int | None = None) -> None:
    """`target` appears whole and sound, or not at all. Raises Refusal if that cannot be done."""
    if target.exists():
        return
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if lr_factor != 1 and inspect(source).lrs:
            copy_with_scaled_lr(source, draft, lr_factor)
        else:
            shutil.copyfile(source, draft)
        if problem := inspect(draft).problem:
            raise Refusal(f"{source} changed while it was being copied: {problem}")
        os.rename(draft, target)
    except (OSError, ValueError) as error:
        raise Refusal(f"{source} could not be copied: {error}") from None
    finally:
        draft.unlink(missing_ok=True)
