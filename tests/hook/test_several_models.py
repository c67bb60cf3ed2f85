"""One process trains several models. A fold that blows up is rescued, a sweep's trial is not, and neither is hidden."""

import math

import pytest

from babysit.hook.model_loops import COUNT, EPOCHS, FOLDS, SETTINGS, kinds_of_loops
from tests.hook import test_rescue


def run_all(folder, *names, **options):
    return test_rescue.run_all(folder, *names, script="several_models.py", **options)


def bad(job):
    return [number for number, truth in enumerate(job.each, 1) if not math.isfinite(truth["loss"])]


def test_a_fold_is_rescued_and_the_others_are_as_they_would_be(tmp_path):
    blown_up = {"folds": [2], "first_fold": [1], "last_fold": [3], "every_fold": [1, 2, 3]}
    blown_up |= {"folds_in_a_comprehension": [2], "folds_that_are_kept": [2], "counted_folds": [2]}
    blown_up |= {"one_model_that_is_reset": [2], "many_folds_that_blow_up": list(range(1, 8))}
    blown_up |= {"rescued_teacher_then_student": [1], "probes_between_epochs": [1], "folds_made_beforehand": [2]}
    jobs, log = run_all(tmp_path, "healthy", "teacher_then_student", "fold_that_stops_at_nan", "ddp_folds", *blown_up)
    (healthy,) = jobs["healthy"].each
    for name, numbers in blown_up.items():
        job, last_rescues = jobs[name], {rescue.model: rescue for rescue in jobs[name].hook.rescues}
        assert (list(last_rescues), job.hook.bad_models, job.hook.unrecovered) == (numbers, (), ()), name
        assert all(rescue.held and rescue.lr_scale < 1 for rescue in last_rescues.values()), name
        for number, truth in enumerate(job.each, 1):
            assert truth["loss"] < 0.01 if number in numbers else truth == healthy, (name, number)
    assert [rescue.steps_after + rescue.step for rescue in jobs["folds"].hook.rescues[-1:]] == [400]
    assert f"dropped {jobs['folds'].hook.rescues[0].dropped_steps()} and" in log and " of model 2 " in log
    assert (jobs["folds"].hook.lr_scale, jobs["last_fold"].hook.lr_scale < 1) == (1, True)
    assert len(jobs["probes_between_epochs"].hook.rescues) == len(jobs["first_fold"].hook.rescues)
    first, second = ([truth["weights"] for truth in jobs[f"ddp_folds-{rank}"].each] for rank in (0, 1))
    assert first == second
    assert bad(jobs["ddp_folds-0"]) == bad(jobs["teacher_then_student"]) == []
    assert [(rescue.model, rescue.steps_after) for rescue in jobs["fold_that_stops_at_nan"].hook.unrecovered] == [
        (2, 0)
    ]


def test_a_trial_is_left_alone_and_recorded(tmp_path):
    seen = {"rates": [1, 2], "folds_of_each_rate": [1, 2], "rates_from_seeds": [2], "reloaded_for_each_rate": [2]}
    unseen = {"unseen_setting": [2], "unseen_setting_by_index": [2], "trials_spelt_out": [2]}
    unseen |= {"trials_by_a_library": [2], "trials_made_beforehand": [2], "wider_trial_from_the_same_lines": [2]}
    unseen |= {"reloaded": [1, 2]}
    others = ["bad_batch_after_a_trial_that_is_kept", "without_batch_50", "reloaded_from_its_latest_save"]
    jobs, _ = run_all(tmp_path, *seen, *unseen, *others)
    for name, numbers in (seen | unseen).items():
        hook = jobs[name].hook
        assert bad(jobs[name]) == [model.number for model in hook.bad_models] == numbers, name
        assert all(0 < model.step <= 200 for model in hook.bad_models), name
        assert (hook.rescues, hook.settings_vary, hook.weights_finite) == ((), name in seen, True), name
    assert jobs["bad_batch_after_a_trial_that_is_kept"].each[1:] == jobs["without_batch_50"].each
    assert [jobs[name].hook.models for name in ("reloaded", "reloaded_from_its_latest_save")] == [3, 1]


def test_one_model_with_several_optimizers_is_one_model(tmp_path):
    jobs, _ = run_all(tmp_path, "optimizer_for_each_epoch", "actor_and_critic", "nan_from_an_earlier_model")
    for job in (jobs["optimizer_for_each_epoch"], jobs["actor_and_critic"]):
        assert (job.hook.models, job.hook.lr_scale < 1, job.hook.rescues[-1].held) == (1, True, True)
        assert all(truth["loss"] < 0.01 for truth in job.each) and len(job.hook.rescues) <= 2
    hook = jobs["nan_from_an_earlier_model"].hook
    assert (hook.weights_finite, hook.rescues, hook.bad_model_count) == (False, (), 2)


def test_a_rescue_has_to_get_back_to_the_loss_that_was_reached_after_its_snapshot(tmp_path):
    jobs, _ = run_all(tmp_path, "stuck_after_an_old_snapshot")
    (rescue,) = jobs["stuck_after_an_old_snapshot"].hook.rescues
    assert (rescue.back_to_step, rescue.held, rescue.loss_is_usual) == (0, True, False)
    assert rescue.loss_reached < rescue.loss_before / 100


def test_with_rescues_off_each_bad_fold_is_recorded(tmp_path):
    names = "folds", "every_fold", "folds_that_are_kept", "fold_that_stops_at_nan", "one_model_that_is_reset"
    names += "kept_after_a_bad_last_step", "made_beforehand_with_a_bad_last_step", "reset_after_an_overflow"
    jobs, _ = run_all(tmp_path, *names, settings={})
    last = {name: [3] * (job.hook.weights_finite is False) for name, job in jobs.items()}
    recorded = {name: [model.number for model in job.hook.bad_models] + last[name] for name, job in jobs.items()}
    assert recorded == {name: bad(job) for name, job in jobs.items()}
    assert all(recorded.values())


@pytest.mark.parametrize(
    ("source", "kinds"),
    [
        ("for fold in range(5):\n    train()", [FOLDS]),
        ("for i in range(args.n_folds):\n    train(parts[i])", [FOLDS]),
        ("for i, (a, b) in enumerate(kf.split(x, y)):\n    train()", [FOLDS]),
        ("for a, b in tqdm(make_splits(data)):\n    train()", [FOLDS]),
        ("for s in SEEDS:\n    train()", [FOLDS]),
        ("for run in range(args.runs):\n    train()", [FOLDS]),
        ("while fold < 5:\n    train()", [FOLDS]),
        ("for epoch in range(5):\n    train()", [EPOCHS]),
        ("for k in range(5):\n    scores[k] = train(folds[k])", [FOLDS]),
        ("for k in range(5):\n    print(f'Fold {k + 1}'); train()", [FOLDS]),
        ("for k in range(5):\n    scores[k] = train(seed=k)", [COUNT]),
        ("for rate in rates:\n    for fold in folds:\n        train()", [FOLDS, SETTINGS]),
        ("scores = [train() for rate in rates for fold in folds]", [FOLDS, SETTINGS]),
        ("for rate in args.rates.split(','):\n    train()", [SETTINGS]),
        ("for seed, rate in product(seeds, rates):\n    train()", [SETTINGS]),
        ("for folder in folders:\n    train()", [SETTINGS]),
        ("for run in runs:\n    train()", [SETTINGS]),
        ("for run in range(9):\n    train(random.uniform(0, 1))", [SETTINGS]),
        ("for i in range(9):\n    train(10 ** -i)", [SETTINGS]),
        ("for i in range(len(clips)):\n    train(clips[i])", [SETTINGS]),
        ("while True:\n    train()", [SETTINGS]),
        ("train([load(name) for name in names])", []),
        ("for result in train(): pass", []),
    ],
)
def test_what_a_loop_goes_over(tmp_path, source, kinds):
    script = tmp_path / "train.py"
    script.write_text(f"def train():\n    make_optimizer()\n{source}\n")
    places = [(str(script), 2), (str(script), 3 + source.count("\n"))]
    assert kinds_of_loops(places, places) == kinds


def test_reading_a_script_repeats_none_of_its_warnings(tmp_path, recwarn):
    script = tmp_path / "train.py"
    script.write_text('for fold in folds:\n    train("\\d")\n')
    assert (kinds_of_loops([(str(script), 2)], []), recwarn.list) == ([FOLDS], [])
