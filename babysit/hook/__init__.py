"""What runs inside the job. Each launch gets a copy, as `_babysit_hook`, which `sitecustomize` starts.

It uses only the standard library of Python 3.8 and what the job has imported, and leaves a healthy job as it is.

Every Python process loads `record` (the file that babysit reads), `guard` (errors stay here), `imports`, `ending`
and `written` (the paths that it writes).
The adapters `pytorch`, `keras` and `checkpoint_files` are loaded along with their libraries. They feed `training`,
which counts steps by `step_sharing`, and has `tally` keep `history` and `batches`; `routine` is the short way there.
`weights` looks at the weights, through `graph` and `tensors`, and `resume` tells what was restored. `command` records
the Pythons that `make` and its like start.
`movement` tells whether steps move the weights, `data_wait` times the loader, and `collectives` where a rank hangs.

`rescue` undoes NaN weights. It decides by `gradient_probe`, `step_checks`, `loss_level`, `loss_sum` and `script_loop`,
keeps `snapshots` of `trained_parameters` and `models` in `spare_memory` within `free_memory`, has ranks act together
through `agreement`, and tells `rescue_history`.
`rescue_choice` picks the snapshot to go back to, and `rates` scales the learning rate. `snapshot_pace` spaces
snapshots, and `packed_state` takes nested state apart for them. Large ones lie in `watched_memory`, under
`memory_watcher`. `next_memory` gets room ready. `undoable_step` copies the state before a suspect step, unless
`held_step` spares that. `spoilt_rows` puts back a few bad rows of a table alone, and `keras_rescue` adapts Keras.
On a GPU, `device_probe` waits for what `wait_costs` allows, and `device_skip` has the device skip a step by itself.
`models_in_turn` numbers a process's models, and `trial_check` tells folds from a sweep, with `model_loops`.

The adapters `transformers`, `lightning` (with `loaders`), `keras_fit` and `stable_baselines` (with `agent_pieces`) give
a trainer what `supply` holds for it, in place of flags. Through `last_save`, the first two save when told to stop.
"""

import os

from . import ending, imports, record, written

# Library module -> the module and function here that adapt to it.
_ADAPTERS = {
    "torch": ("pytorch", "watch_torch"),
    "torch._dynamo": ("pytorch", "hide_from_compiler"),
    "keras.src.optimizers.base_optimizer": ("keras", "watch_optimizers"),
    "keras.src.saving.saving_api": ("keras", "watch_files"),
    "keras.src.callbacks.callback_list": ("keras_fit", "adapt"),
    "transformers.trainer": ("transformers", "adapt"),
    "lightning.pytorch.trainer.trainer": ("lightning", "adapt"),
    "pytorch_lightning.trainer.trainer": ("lightning", "adapt"),
    "stable_baselines3.common.base_class": ("stable_baselines", "adapt"),
    "safetensors.torch": ("checkpoint_files", "watch_safetensors"),
    "lightning.fabric.utilities.cloud_io": ("checkpoint_files", "watch_lightning"),
    "lightning_fabric.utilities.cloud_io": ("checkpoint_files", "watch_lightning"),
}


def start(folder: str) -> None:
    """Begins this process's record, and waits for the job's imports. `folder` is this launch's copy of the hook."""
    record.begin(folder)
    os.register_at_fork(after_in_child=record.begin_in_fork)
    ending.watch_exit()
    written.watch()
    imports.watch({"threading": ("ending", "watch_threading"), **_ADAPTERS})
