"""Rescues in place, by the hook alone, judged by each job's own truth."""

import json
import math
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from babysit.model.job import Launch
from babysit.state.hookfolder import HookFolder
from tests.support.hooked import JOBS, OFFLINE

SETTINGS = {"rescue": {"most": 100, "times": 5, "factor": 0.3, "memory_share": 0.25}}


def run_all(folder, *names, settings=SETTINGS, script="rescues.py"):
    """Each scenario's truth, with the hook's record of it."""
    for name in (script, "rescues.py", "simulated_gpu.py"):
        shutil.copy(JOBS / name, folder)
    copy = HookFolder(folder / "launches" / "1")
    copy.install((), 0, settings)
    launch = copy.loaded_by(Launch(argv=(), cwd="", env={**os.environ, **OFFLINE, "OMP_NUM_THREADS": "1"}))
    done = subprocess.run([sys.executable, script, *names], cwd=folder, env=launch.env, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    records = {process.pid: process for process in copy.processes()}
    assert not [process.problem for process in records.values() if process.problem]
    truths = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    return {name: SimpleNamespace(**truth, hook=records[truth["pid"]]) for name, truth in truths.items()}, done.stderr


def dropped(job):
    return [(rescue.back_to_step + 1, rescue.step) for rescue in job.hook.rescues]


def test_bad_batches_cost_themselves_and_leave_the_rate_alone(tmp_path):
    exact = ["bad_batch", "bad_batch_in_a_closure", "bad_gradient_of_a_finite_loss", "two_optimizers"]
    exact += ["large_bad_batch", "quick_bad_batch", "quick_bad_batch_in_a_closure"]
    exact += ["large_bad_batch_in_a_closure", "bad_batch_before_an_idle_closure", "large_wrapped_optimizer"]
    exact += ["closure_that_is_passed_on", "large_closure_that_steps_another_optimizer"]
    exact += ["large_with_step_hooks", "large_with_step_hooks_and_a_closure"]
    others = ["bad_first_batch", "bad_shard", "bad_batch_each_epoch", "bad_batch_seen_late", "outlier"]
    exact += ["quick_bad_gradient_of_a_finite_loss"]
    others += ["average_in_a_step_hook", "wrapper_that_blends"]
    others += ["post_hook_that_only_looks", "bad_batch_after_a_hard_one"]
    exact += ["loop_that_averages_while_finite", "large_subclass", "large_subclass_with_step_hooks"]
    jobs, log = run_all(tmp_path, "without_batch_50", *exact, *others, "ddp_bad_batch")
    for name in exact:
        assert (jobs[name].weights, len(dropped(jobs[name]))) == (jobs["without_batch_50"].weights, 1), name
    for name, job in jobs.items():  # the loss is taken with BatchNorm's statistics
        assert (job.loss < 0.1, job.hook.lr_scale, job.hook.weights_finite) == (True, 1, True), (name, job.hook.rescues)
    assert (
        dropped(jobs["bad_batch"]) == dropped(jobs["ddp_bad_batch-0"]) == dropped(jobs["ddp_bad_batch-1"]) == [(50, 50)]
    )
    assert {jobs[name].hook.rescues[0].parameters[0] for name in ("bad_batch", "large_bad_batch")} == {"0.weight"}
    assert {(job.hook.steps, job.hook.passes) for job in map(jobs.get, ("bad_batch", "quick_bad_batch"))} == {
        (200, 200)
    }
    assert jobs["ddp_bad_batch-0"].weights == jobs["ddp_bad_batch-1"].weights
    assert len(dropped(jobs["bad_batch_each_epoch"])) == 9
    assert dropped(jobs["bad_batch_after_a_hard_one"]) == [(150, 150)]
    assert dropped(jobs["bad_batch_seen_late"])[0][1] == 51
    assert not jobs["without_batch_50"].hook.rescues
    assert [name for name in exact if jobs[name].hook.gradients_finite is False] == []
    assert "dropped step 50 and carried on; the learning rate is unchanged" in log


@pytest.mark.trainers
def test_a_finite_loss_that_spoils_only_one_branch_or_only_the_matrices_costs_its_own_step(tmp_path):
    towers = ["towers", "quick_towers", "gpu_towers"]
    jobs, _ = run_all(
        tmp_path, *towers, "ddp_towers", "towers_without_batch_50", "masked_nan_row", "masked_without_batch_50"
    )
    for name in [*towers, "ddp_towers-0", "ddp_towers-1", "masked_nan_row"]:
        assert dropped(jobs[name]) == [(50, 50)], name
    assert [jobs[name].weights for name in towers] == [jobs["towers_without_batch_50"].weights] * len(towers)
    assert jobs["masked_nan_row"].weights == jobs["masked_without_batch_50"].weights
    assert jobs["ddp_towers-0"].weights == jobs["ddp_towers-1"].weights


@pytest.mark.trainers
def test_an_optimizer_that_counts_steps_in_its_groups_begins_anew_after_a_bad_first_batch(tmp_path):
    jobs, _ = run_all(tmp_path, "counted_bad_first_batch", "counted_without_first_batch")
    assert jobs["counted_bad_first_batch"].weights == jobs["counted_without_first_batch"].weights


@pytest.mark.trainers
def test_a_bad_row_of_a_table_goes_back_alone(tmp_path):
    jobs, log = run_all(tmp_path, "bad_row", "large_bad_row", "bad_row_that_is_not_used_again", "ddp_bad_row")
    for name, job in jobs.items():
        assert (dropped(job), job.hook.rescues[0].rows_reset) == ([(120, 120)], 1), name
        assert (all(map(math.isfinite, job.weights)), job.loss < 0.1, job.hook.lr_scale) == (True, True, 1), name
    assert (len(jobs), jobs["ddp_bad_row-0"].weights) == (5, jobs["ddp_bad_row-1"].weights)
    assert "had spoilt 1 of the weights' rows, and those went back 110 steps" in log
    sparse = run_all(tmp_path, "sparse_bad_row")[0]["sparse_bad_row"]
    assert (dropped(sparse), sparse.hook.rescues[0].rows_reset) == ([(50, 50)], 0)


def test_optimizers_that_share_a_step_drop_it_once(tmp_path):
    jobs, log = run_all(tmp_path, "layers_split")
    assert (dropped(jobs["layers_split"]), log.count("dropped")) == ([(50, 50)], 1)
    jobs, _ = run_all(tmp_path, "layers_split_with_a_bad_shard", "layers_split_climb")
    assert dropped(jobs["layers_split_with_a_bad_shard"]) == [(50, 56)]
    assert (jobs["layers_split_climb"].loss < 0.01, jobs["layers_split_climb"].hook.rescues[-1].held) == (True, True)


def test_several_optimizers_take_routine_steps_and_are_still_counted_watched_and_put_back(tmp_path):
    late = "quick_layers_split_with_an_unprobed_bad_gradient"
    jobs, log = run_all(tmp_path, "without_batch_50", "quick_layers_split", late, "critic_and_generator")
    exact, gan = jobs["quick_layers_split"], jobs["critic_and_generator"]
    assert (exact.weights, dropped(exact), exact.hook.steps) == (jobs["without_batch_50"].weights, [(50, 50)], 200)
    assert (jobs[late].loss < 0.1, [first > 40 for first, _ in dropped(jobs[late])]) == (True, [True])
    assert log.count("dropped") == 2  # it claims no rescue of the first optimizer while the second's weights are bad
    assert (gan.hook.steps, gan.hook.passes, gan.hook.weights_finite, gan.attended < 200) == (1000, 1200, False, True)


def test_an_optimizer_that_steps_seldom_stays_in_the_snapshots(tmp_path):
    (job,) = run_all(tmp_path, "generator_with_an_unprobed_bad_gradient")[0].values()
    assert (job.loss < 0.1, [first > 935 for first, _ in dropped(job)]) == (True, [True])


def test_networks_that_take_turns_are_put_back_together_and_judged_by_the_sum_of_their_losses(tmp_path):
    jobs, _ = run_all(tmp_path, "toggled_climb", "small_losses_and_a_growing_one")
    toggled, agent = jobs["toggled_climb"], jobs["small_losses_and_a_growing_one"]
    assert (toggled.loss < 0.1, toggled.hook.lr_scale < 1, toggled.hook.rescues[-1].held) == (True, True, True)
    assert {rescue.lr for rescue in toggled.hook.rescues} == {None}  # neither optimizer's rate is named for both
    assert (dropped(agent), agent.hook.lr_scale) == ([(150, 150)], 1)


def test_an_earlier_optimizer_may_be_freed_at_any_moment(tmp_path):
    jobs, _ = run_all(tmp_path, "optimizers_freed_at_any_moment", "earlier_optimizer_freed")
    assert [(job.loss < 0.1, bool(job.hook.rescues)) for job in jobs.values()] == [(True, True)] * 2


def test_on_a_simulated_gpu_a_bad_batch_costs_itself_unless_waiting_would_slow_the_job(tmp_path):
    exact = {"gpu_tutorial": "loss", "large_gpu_tutorial": "loss", "gpu_never_read": "loss"}
    exact |= {"gpu_read_before_the_step": "gradient", "gpu_faster_than_its_host": "gradient"}
    exact |= {"gpu_two_optimizers": "loss", "gpu_tutorial_with_slow_loading": "loss", "gpu_with_slow_workers": "loss"}
    late = {"gpu_with_slow_loading": "nothing", "gpu_bad_gradient_of_a_finite_loss": "loss"}
    others = ["without_batch_50", "gpu_accumulating", "gpu_accumulating_without_batch_50", "gpu_outlier", "gpu_climb"]
    jobs, _ = run_all(tmp_path, *exact, *late, *others, again := "gpu_with_slow_loading_and_more_bad_batches")
    assert {name: jobs[name].waits_for for name in exact | late} == exact | late
    for name in exact:
        assert (jobs[name].weights, dropped(jobs[name])) == (jobs["without_batch_50"].weights, [(50, 50)]), name
    assert jobs["gpu_accumulating"].weights == jobs["gpu_accumulating_without_batch_50"].weights
    assert [[last for _, last in dropped(jobs[name])] for name in late] == [[51], [51]]
    assert (dropped(jobs[again])[1], dropped(jobs[again])[2][1]) == ((54, 54), 191)  # it waits, but only for a while
    assert {name for name, job in jobs.items() if not job.loss < 0.1} == set()
    assert {name for name, job in jobs.items() if job.hook.lr_scale != 1} == {"gpu_climb"}


def test_a_simulated_gpu_skips_a_fused_step_whose_gradient_was_not_waited_for(tmp_path):
    exact = {f"gpu_fused_{name}": f"fused_{name}_without_batch_50" for name in ("adamw", "sgd", "adagrad", "two")}
    others = ["and_other", "bad_shard", "bad_last_step", "bad_from_50_on", "step_that_raises", "rolls_back_itself"]
    jobs, log = run_all(tmp_path, *exact, *exact.values(), *(f"gpu_fused_{name}" for name in others))
    for name, skipping in exact.items():
        job = jobs[name]
        assert (job.weights, dropped(job), job.waits_for) == (jobs[skipping].weights, [(50, 50)], "loss"), name
        assert (job.hook.rescues[0].held, job.hook.gradients_finite is False) == (True, False), name
    mixed, shard, last, lasting, _, own = (jobs[f"gpu_fused_{name}"] for name in others)
    assert ([end for _, end in dropped(mixed)], dropped(shard), dropped(last)) == ([51], [(50, 55)], [(200, 200)])
    assert ("rescued 100 times" in lasting.hook.no_rescue, lasting.hook.weights_finite) == (True, False)
    assert (dropped(own), {name for name, job in jobs.items() if not job.loss < 0.1}) == (
        [],
        {"gpu_fused_bad_from_50_on"},
    )
    assert "dropped step 200 and carried on" in log


@pytest.mark.trainers
def test_waiting_for_a_simulated_gpu_slows_no_healthy_job(tmp_path):
    shapes = run_all(tmp_path, "gpu_shapes")[0]["gpu_shapes"].shapes
    assert [shape for shape in shapes if shape["slowdown"] >= 1.003] == []
    assert {shape["waits_for"] for shape in shapes} == {"gradient", "loss", "nothing"}
    # The estimate may be cautious only where the backward pass is far shorter than the forward one.
    unwaited = [shape for shape in shapes if shape["waits_for"] == "nothing" and shape["ratio"] >= 1]
    assert [shape for shape in unwaited if shape["if_it_waited"] < 1.003] == []


@pytest.mark.trainers
def test_ranks_on_simulated_gpus_act_at_the_same_step(tmp_path):
    names = {"ddp_gpu": [50], "ddp_gpu_bad_gradient": [51], "ddp_gpu_with_a_hook_off": []}
    names |= {"ddp_gpu_late": [50], "ddp_gpu_late_bad_gradient": [51], "ddp_gpu_fused": [50]}
    jobs, _ = run_all(tmp_path, "ddp_bad_batch", *names)
    for name, steps in names.items():
        first, second = jobs[f"{name}-0"], jobs[f"{name}-1"]
        assert (first.weights, dropped(first), first.loss < 0.1) == (second.weights, dropped(second), True), name
        assert [last for _, last in dropped(first)] == steps, name
    assert (jobs["ddp_gpu-0"].weights, jobs["ddp_gpu-0"].waits_for) == (jobs["ddp_bad_batch-0"].weights, "loss")
    assert jobs["ddp_gpu_with_a_hook_off-0"].waits_for == "nothing"


def test_a_step_is_held_back_only_if_it_would_spoil_the_weights(tmp_path):
    rescued = ["large_own_optimizer", "large_own_optimizer_that_needs_gradients"]
    mended = ["large_own_optimizer_that_mends", "large_closure_that_mends", "large_step_hook_that_mends"]
    mended += ["large_subclass_that_mends"]
    jobs, _ = run_all(tmp_path, "own_optimizer_without_batch_50", *rescued, *mended)
    for name in rescued:
        assert (jobs[name].weights, dropped(jobs[name])) == (jobs["own_optimizer_without_batch_50"].weights, [(50, 50)])
    assert [dropped(jobs[name]) for name in mended] == [[], [], [], []]
    (tmp_path / "off").mkdir()
    alone, _ = run_all(tmp_path / "off", "own_optimizer_that_mends", "step_hook_that_mends", settings={})
    assert {name: jobs[f"large_{name}"].weights == job.weights for name, job in alone.items()} == {
        "own_optimizer_that_mends": True,
        "step_hook_that_mends": True,
    }


def test_a_step_hook_or_a_loop_that_mends_the_weights_is_left_to(tmp_path):
    own = ["post_hook_that_overwrites", "post_hook_that_goes_back", "large_post_hook_that_goes_back"]
    own += ["global_post_hook_that_copies", "loop_that_copies_back"]
    jobs, _ = run_all(tmp_path, *own)
    (tmp_path / "off").mkdir()
    alone, _ = run_all(tmp_path / "off", *own, settings={})
    for name in own:
        assert (jobs[name].weights, jobs[name].loss < 0.1, dropped(jobs[name])) == (alone[name].weights, True, []), name


def test_optimizer_state_of_any_form_is_put_back(tmp_path):
    exact = ["nested_state", "large_nested_state"]
    jobs, _ = run_all(tmp_path, "nested_state_without_batch_50", *exact, "nested_state_seen_late")
    for name in exact:
        assert (jobs[name].weights, dropped(jobs[name])) == (jobs["nested_state_without_batch_50"].weights, [(50, 50)])
    assert (jobs["nested_state_seen_late"].loss < 0.1, len(dropped(jobs["nested_state_seen_late"]))) == (True, 1)


def test_holding_a_step_back_comes_to_the_same_as_undoing_it(tmp_path):
    copied = ["keras_lion", "keras_accumulating", "keras_own", "sparse_gradients"]
    jobs, _ = run_all(tmp_path, *copied, *(f"large_{name}" for name in copied), "large_keras_that_mends")
    for name in copied:
        small, large = jobs[name], jobs[f"large_{name}"]
        assert (large.weights, dropped(large), large.hook.steps) == (small.weights, dropped(small), small.hook.steps)
        assert (large.loss < 0.2, len(dropped(large))) == (True, 1), name
    assert (jobs["large_keras_that_mends"].loss < 0.2, dropped(jobs["large_keras_that_mends"])) == (True, [])


def test_a_trial_step_never_calls_other_ranks(tmp_path):
    jobs, _ = run_all(tmp_path, "ddp_large_own", "ddp_talking")
    assert [dropped(job) for job in jobs.values()] == [[(50, 50)]] * 4
    assert len({tuple(job.weights) for job in jobs.values()}) == 1


def test_a_bad_batch_that_spoils_only_the_momentum_is_undone(tmp_path):
    exact = ["signs", "large_signs"]
    jobs, _ = run_all(tmp_path, "signs_without_batch_50", *exact, "signs_seen_late", "ddp_signs", "keras_lion")
    for name in exact:
        assert (jobs[name].weights, dropped(jobs[name])) == (jobs["signs_without_batch_50"].weights, [(50, 50)]), name
    assert dropped(jobs["ddp_signs-0"]) == dropped(jobs["ddp_signs-1"]) == [(50, 50)]
    assert jobs["ddp_signs-0"].weights == jobs["ddp_signs-1"].weights
    assert [step for _, step in dropped(jobs["signs_seen_late"])] == [51]
    assert dropped(jobs["keras_lion"]) == [(5, 5)]
    assert {name for name, job in jobs.items() if not job.loss < 0.2} == set()


def test_a_climb_is_undone_with_a_lower_rate_until_the_script_loads(tmp_path):
    climbs = ["rate_warms_up_too_far", "rate_too_high_from_the_start", "moving_average", "idle_memory_is_reclaimed"]
    climbs += ["slow_weights", "averages_in_a_list_and_a_dict", "idle_watched_memory_is_reclaimed"]
    others = ["ddp_climb", "loads_afterwards", "as_if_only_loaded", "climb_before_a_noisier_stage"]
    jobs, log = run_all(tmp_path, *climbs, *others)
    for name in (*climbs, "ddp_climb-0", "ddp_climb-1"):
        job = jobs[name]
        assert (job.loss < 0.01, job.hook.lr_scale < 1, job.hook.rescues[-1].held) == (True,) * 3, (
            name,
            job.hook.rescues,
        )
    assert jobs["rate_too_high_from_the_start"].lr == 2
    assert len(dropped(jobs["slow_weights"])) == 1
    assert jobs["climb_before_a_noisier_stage"].hook.rescues[-1].loss_is_usual
    firsts = {name: jobs[name].hook.rescues[0] for name in ("moving_average", "averages_in_a_list_and_a_dict")}
    copies = {name: (rescue.averages_reset, rescue.left_spoilt) for name, rescue in firsts.items()}
    assert copies == {"moving_average": (1, 0), "averages_in_a_list_and_a_dict": (2, 1)}
    assert jobs["ddp_climb-0"].weights == jobs["ddp_climb-1"].weights
    assert dropped(jobs["ddp_climb-0"]) == dropped(jobs["ddp_climb-1"])
    assert jobs["loads_afterwards"].weights == jobs["as_if_only_loaded"].weights
    assert "the learning rate is now 0.3 times the script's" in log


def test_a_large_models_first_snapshots_hold_its_optimizers_state_with_no_idle_core(tmp_path):
    exact = {"early_bad_batch_seen_late": "without_batches_45_to_51"}
    exact |= {"bad_batch_before_there_is_room_for_the_state": "without_batches_1_to_51"}
    others = ["early_bad_batch_with_state_from_the_start", "early_climb", "ddp_unequal_hosts"]
    jobs, _ = run_all(tmp_path, *exact, *exact.values(), *others)
    for name, skipping in exact.items():
        assert jobs[name].weights == jobs[skipping].weights, name
    assert [jobs[name].hook.rescues[0].back_to_step for name in others[:2]] == [44, 104]
    assert jobs["early_climb"].loss < 0.1
    first, second = jobs["ddp_unequal_hosts-0"], jobs["ddp_unequal_hosts-1"]
    assert (first.weights, dropped(first), first.loss < 0.1) == (second.weights, dropped(second), True)


def test_rescues_are_bounded_and_leave_to_the_script_what_is_its_own(tmp_path):
    reasons = {
        "bad_from_50_on": "rescued 100 times",
        "large_bad_from_50_on": "rescued 100 times",
        "rate_beyond_help": "5 times did not help",
        "too_large": "do not fit",
        "state_that_cannot_be_pickled": "a form of its own",
        "large_state_outside_tensors": "a form of its own",
        "snapshots_taken_back": "taken back",
        "ranks_without_ddp-0": "DistributedDataParallel",
    }
    own = ["rolls_back_itself", "large_rolls_back_itself", "grid_of_rates", "fused_under_a_scaler"]
    own += ["large_subclass_that_rolls_back_itself"]
    jobs, _ = run_all(tmp_path, *(name.removesuffix("-0") for name in reasons), *own)
    for name, reason in reasons.items():
        assert (math.isfinite(jobs[name].loss), reason in (jobs[name].hook.no_rescue or "")) == (False, True), name
    assert jobs["bad_from_50_on"].hook.lr_scale == 1
    for name in own:
        assert (math.isfinite(jobs[name].loss), jobs[name].hook.rescues) == (True, ()), name
    assert jobs["rolls_back_itself"].hook.rolls_back_itself
    assert len({tuple(jobs[name].weights) for name in own if "rolls_back" in name}) == 1
