"""The jobs that test_table.py runs, and the faults that each must get over. The README's table is made from this."""

from dataclasses import dataclass, field

# A fault of jobs/faults.py -> its column.
FAULTS = {"kill": "Killed", "nan": "One NaN batch", "oom": "Out of memory"}


@dataclass(frozen=True)
class Row:
    title: str
    job: str  # a file of jobs/, which is installed as train.py, or a folder
    faults: tuple[str, ...] = tuple(FAULTS)  # those that babysit repairs
    command: tuple[str, ...] = ("python", "train.py")
    ranks: int = 1
    mends_nan: bool = False  # by itself, and must be left to
    compared: bool = True  # a healthy run's weights, with those that it has alone
    vision: bool = False  # it runs in .venv-vision
    env: dict[str, str] = field(default_factory=dict)


def _plugged_into(program):
    """See jobs/sitecustomize.py."""
    return {"TRAINER": program, "PYTHONPATH": "."}


ROWS = {
    "transformers": Row("Transformers' Trainer", "transformers_trainer"),
    "trl": Row("TRL with LoRA", "trl_lora"),
    "lightning": Row("Lightning", "lightning_module"),
    "keras": Row("Keras on torch", "keras_fit"),
    "sb3": Row("Stable-Baselines3 PPO", "sb3_ppo"),
    "accelerate": Row("Accelerate with a resume flag", "accelerate_loop"),
    "make": Row("A script with `--resume`, started by `make train`", "made", command=("make", "train")),
    "yolo": Row(
        "`yolo classify train`",
        "yolo_classify",
        ("kill", "oom"),
        (
            *("yolo", "classify", "train", "model=tiny-cls.yaml", "data=colours", "epochs=6", "imgsz=32"),
            *("nbs=16", "warmup_epochs=0", "plots=False", "auto_augment=None"),
        ),
        mends_nan=True,
        vision=True,
        env=_plugged_into("yolo") | {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": "."},
    ),
    "trl-sft": Row(
        "`trl sft`",
        "trl_sft",
        command=("trl", "sft", "--config", "sft.yaml"),
        compared=False,
        env=_plugged_into("sft.py") | {"HF_HOME": ".cache"},
    ),
    "mmengine": Row(
        "MMEngine",
        "mmengine_runner",
        command=("python", "train.py", "points.py"),
        compared=False,
        vision=True,
        env={"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"},  # or it cannot read its own checkpoints
    ),
    "plain": Row("A plain loop that cannot resume", "plain_loop", ("nan",)),
    "ddp": Row(
        "The same under DDP",
        "plain_loop",
        ("nan",),
        ("torchrun", "--nproc-per-node", "2", "--master-addr", "127.0.0.1", "train.py"),
        ranks=2,
    ),
}
