"""What `run --dry-run` says could be repaired."""

import textwrap

import pytest

from babysit.launch.outlook import RESUME_CODE, in_brief, in_full, outlook
from babysit.model.config import RunConfig

PLAIN = """
    import argparse, os, torch
    parser = argparse.ArgumentParser()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
"""
LOOP = "for epoch in range(epochs):\n    loss.backward()\n    optimizer.step()"
BATCH = "parser.add_argument('--batch_size', type=int, default=32)\nargs = parser.parse_args()"
RESUMES = RESUME_CODE.replace("...  # train as before", "loss.backward()")
TRAINER = """
    from transformers import Trainer, TrainingArguments
    Trainer(model=model, args=TrainingArguments("out", save_steps=10)).train()
"""


def answers(project, command="python train.py", **config):
    """For NaN, out of memory, a kill and a hang."""
    prospects = outlook(project.recipe(command, **config), RunConfig(**config), "train")
    return " ".join(prospect.answer for prospect in prospects.values())


@pytest.mark.parametrize(
    ("source", "config", "expected"),
    [
        ((PLAIN, LOOP), {}, "yes no no no"),
        ((PLAIN, BATCH, LOOP), {}, "yes maybe no no"),
        ((PLAIN, BATCH, LOOP), {"allow": ("restart", "batch", "from-scratch")}, "yes yes yes yes"),
        ((PLAIN, LOOP), {"hook": False}, "no no no no"),
        ((PLAIN, "model = FSDP(model)", LOOP), {}, "no no no no"),
        (("import jax", LOOP), {}, "no no no no"),
        ((PLAIN, RESUMES), {}, "yes no yes yes"),
        ((PLAIN, BATCH, RESUMES), {}, "yes yes yes yes"),
        ((PLAIN, BATCH, RESUMES), {"allow": ("restart",)}, "yes no yes yes"),
        ((PLAIN, BATCH, RESUMES), {"allow": ()}, "no no no no"),
        ((TRAINER,), {}, "yes yes yes yes"),
        (("import keras", "model.fit(x, y)"), {}, "maybe maybe maybe maybe"),
        (("import keras", "model.fit(x, y, callbacks=[ModelCheckpoint('m.keras')])"), {}, "yes yes yes yes"),
        ((TRAINER,), {"hook": False}, "no no no no"),
    ],
)
def test_answers(project, source, config, expected):
    project.script(*source)
    assert answers(project, **config) == expected


def test_a_script_that_cannot_resume_is_shown_code_and_no_flag(project):
    project.script(PLAIN, LOOP)
    page = in_full(project.recipe(), RunConfig(), "train")
    assert textwrap.indent(RESUME_CODE, "    ").rstrip() in page
    assert "--resume" not in page and "THE-FLAG" not in page


def test_a_program_that_cannot_be_read_is_shown_a_config_line(project):
    page = in_full(project.recipe("./trainer"), RunConfig(), "go")
    assert '`runs: {go: {resume: "--THE-FLAG {{ checkpoint }}"}}`' in page
    assert "`runs: {go: {knobs: {batch_size: --THE-FLAG}}}`" in page


def test_the_brief_form_gives_the_first_reason(project):
    project.script(PLAIN, RESUMES)
    assert in_brief(project.recipe(), RunConfig(), "train").startswith(
        "can repair NaN, a kill, a hang; cannot repair out of memory: no flag sets its batch size."
    )
