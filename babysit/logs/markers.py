"""Lines by which a script says where it stands. They are facts about a run, not failures."""

MARKERS: dict[str, tuple[str, ...]] = {
    "finished": (
        r"(?i)\b(training|fine-?tuning) (is |has )?(finished|completed?|done)\b(?! (for )?(epoch|step|fold|\d))",
        r"(?i)\b(finished|completed|done) training\b(?! (for )?(epoch|step|fold))",
        r"(?i)^\W*(all )?(done|finished)\W*$",
        r"(?i)^\W*(early stopping (at|after|triggered)|stopping early)",
        r"'train_runtime':",
        r"`Trainer\.fit` stopped:",
    ),
    "resumed": (r"(?i)\bresum(ed|ing) (training )?(from|at)\b", r"Restored all states from the checkpoint"),
    "run_dir": (
        r"(?i)\b(run|output|experiment|work|save|log)[ _](directory|dir|folder)\s*[:=]\s*(?P<path>[^,]+?)\s*$",
    ),
    "checkpoint": (r"(?i)\bsav(ed|ing)\b.*?(?P<path>[^\s'\"]+\.(pt|pth|ckpt|safetensors|keras|h5))\b",),
    "stop_acknowledged": (r"(?i)\bstop file (detected|found)",),
    "batch_size": (r"(?i)(?<![a-z_])(batch[ _-]?size|bs|batch)['\"]?\s*[:= ]\s*(?P<size>\d+)(?![\d/])",),
    "wandb": (r"^wandb: ",),
}
