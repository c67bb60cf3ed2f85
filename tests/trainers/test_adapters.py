"""What the hook does inside each trainer when it is given a checkpoint or a batch size, or the job is told to stop."""

import json
import os
import signal
import socket
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from babysit.model.job import Job, Launch
from babysit.observe.inside import read_hook
from babysit.state.hookfolder import HookFolder
from tests.support.hooked import OFFLINE
from tests.trainers.harness import Truth, install

pytestmark = pytest.mark.trainers

ADAPTERS = {
    "transformers_trainer": "transformers",
    "lightning_module": "lightning",
    "keras_fit": "keras",
    "sb3_ppo": "stable_baselines",
    "sb3_agents": "stable_baselines",
}
HALVED = {"batch_size": (16, 8), "grad_accum": (1, 2)}
QUARTERED = {"batch_size": (16, 4), "grad_accum": (1, 4)}
RESCUE = {"most": 100, "times": 5, "factor": 0.3, "memory_share": 0.25}
NO_DROPOUT = ("BertConfig(", "BertConfig(hidden_dropout_prob=0, attention_probs_dropout_prob=0, ")
PLAIN_STEPS = ("learning_rate=1e-2", 'learning_rate=0.1, optim="sgd", max_grad_norm=0')  # Adam hides a gradient's scale
IN_BATCHES = ("L.Trainer(", "L.Trainer(limit_train_batches=10, ")
NO_REGULAR_LOOKS = '\nimport sys; sys.modules["_babysit_hook.looks"]._LOOK_INTERVAL_S = float("inf")'
STOPS = {
    "transformers_trainer": ("results/checkpoint-{}", -signal.SIGTERM),
    "lightning_module": ("lightning_logs/version_0/checkpoints/stopped-at-step={}.ckpt", 0),
}


@pytest.fixture(scope="module")
def warm():
    env = os.environ | OFFLINE | {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, Path(__file__).with_name("warm.py")]
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield server


class Runs:
    """The launches of one job in one folder."""

    def __init__(self, server, folder, job, edits):
        install(folder, job, *edits)
        self._server, self.folder, self._job, self._launches = server, folder, job, count()

    def launch(self, fault="", *steps, resume=None, knobs=None, hook=True, rescue=False):
        """Each rank has its fault at its own step. Returns their exit statuses."""
        copy = HookFolder(self.folder / ".babysit" / str(next(self._launches)))
        settings = {"stop": {"save": True}, "rescue": RESCUE if rescue else {}}
        if resume or knobs:
            path, memory = resume and str(self.folder / resume), self.hook.trainer.memory if resume else {}
            given = {"checkpoint": path, "origin": path, "knobs": knobs or {}, "memory": memory, "words": "supplied"}
            settings["supply"] = {"adapter": ADAPTERS[self._job], **given}
        copy.install((), 0, settings)
        ranks = [{"FAULT": fault, "FAULT_STEP": str(step)} for step in steps or [0]]
        if len(ranks) > 1:
            ranks = [env | group for env, group in zip(ranks, two_ranks(), strict=True)]
        request = {"folder": str(self.folder), "hook": hook and str(copy.path), "ranks": ranks}
        print(json.dumps(request), file=self._server.stdin, flush=True)
        statuses = json.loads(self._server.stdout.readline())
        print(self.output[-2500:])
        self.hook = read_hook(copy, Launch(argv=("python",), cwd="."), Job(state="gone"), wanted=True)
        assert self.hook.problem is None
        return statuses

    @property
    def output(self):
        return (self.folder / "output.txt").read_text()

    @property
    def truth(self):
        return Truth.of(self.folder)


def two_ranks():
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "GROUP_RANK": "0"}
    sizes = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    return [meeting | sizes | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]


@pytest.fixture
def prepare(warm, tmp_path):
    folders = count()
    return lambda job, *edits: Runs(warm, tmp_path / str(next(folders)), job, edits)


_unbroken = {}


def unbroken(prepare, job, *edits):
    """The truth of the job with no hook and no fault. Several tests compare with the same."""
    if (job, edits) not in _unbroken:
        runs = prepare(job, *edits)
        assert runs.launch(hook=False) == [0]
        _unbroken[job, edits] = runs.truth
    return _unbroken[job, edits]


@pytest.mark.parametrize("step", [23, 29], ids=["within an epoch", "at an epoch's end"])
@pytest.mark.parametrize("job", STOPS)
def test_a_preempted_job_loses_nothing(prepare, job, step):
    runs, (name, status) = prepare(job), STOPS[job]
    assert runs.launch("term", step) == [status]
    assert runs.launch(resume=name.format(step + 1)) == [0]
    assert runs.truth.spans == [(0, step), (step + 1, 59)]
    assert runs.truth.end["digest"] == unbroken(prepare, job).end["digest"]


@pytest.mark.parametrize("job", STOPS)
def test_a_job_ends_on_a_signal_as_it_would_alone(prepare, job):
    assert prepare(job).launch("term", 23, hook=False) == [STOPS[job][1]]


@pytest.mark.parametrize(
    ("job", "edit"),
    [
        (
            "transformers_trainer",
            ("use_cpu=True", "use_cpu=True, dataloader_num_workers=1, gradient_accumulation_steps=2"),
        ),
        ("lightning_module", ("batch_size=16", "batch_size=16, num_workers=1")),
    ],
)
def test_it_saves_though_the_signal_has_ended_its_loaders_workers(prepare, job, edit):
    runs = prepare(job, edit)
    runs.launch("term", 22)
    assert (runs.folder / STOPS[job][0].format(runs.truth.spans[0][1] + 1)).exists()


@pytest.mark.parametrize(
    ("job", "edits"),
    [("transformers_trainer", []), ("lightning_module", [("L.Trainer(", 'L.Trainer(devices=2, strategy="ddp", ')])],
)
def test_ranks_that_hear_at_different_steps_save_at_one(prepare, job, edits):
    runs, (name, status) = prepare(job, *edits), STOPS[job]
    assert runs.launch("term", 11, 15) == [status, status]
    assert [Truth.of(runs.folder, rank).spans for rank in (0, 1)] == [[(0, 16)], [(0, 16)]]
    assert runs.launch("", 0, 0, resume=name.format(17), knobs=HALVED) == [0, 0]
    first, second = (Truth.of(runs.folder, rank) for rank in (0, 1))
    assert first.spans == second.spans == [(0, 16), (17, 29)]
    assert first.end["digest"] == second.end["digest"]


@pytest.mark.parametrize(("handler", "status", "saves"), [("sys.exit(3)", 3, False), ("print('told')", 0, True)])
@pytest.mark.parametrize("job", STOPS)
def test_a_scripts_own_handler_comes_first(prepare, job, handler, status, saves):
    own = f"import faults, signal, sys\nsignal.signal(signal.SIGTERM, lambda *_: {handler})"
    runs = prepare(job, ("import faults", own))
    assert (runs.launch("term", 23), (runs.folder / STOPS[job][0].format(24)).exists()) == ([status], saves)


def test_lightning_goes_on_with_the_rest_of_a_shuffled_epoch(prepare):
    edit = "batch_size=16", "batch_size=16, shuffle=True, num_workers=1"
    runs = prepare("lightning_module", edit, ("max_epochs=6", "max_epochs=3"))
    runs.launch("term", 23)
    assert runs.launch(resume=STOPS["lightning_module"][0].format(24), knobs=HALVED) == [0]
    assert runs.truth.steps == unbroken(prepare, "lightning_module", edit, ("max_epochs=6", "max_epochs=3")).steps


def test_lightning_takes_a_step_again_if_its_loader_ended_halfway_through(prepare):
    # The worker stands still before the second piece of step 2, until the signal ends it.
    stalls = """
class Stalls(TensorDataset):
    def __getitem__(self, row):
        if row == 40 and faults.FAULTS.get("term"):
            __import__("time").sleep(3600)
        return super().__getitem__(row)


L.seed"""
    edits = ("L.seed", stalls), ("(TensorDataset(x", "(Stalls(x"), ("batch_size=16", "batch_size=16, num_workers=1")
    runs = prepare("lightning_module", *edits)
    runs.launch("term", 2, knobs=HALVED)
    assert [batch["step"] for batch in runs.truth.launches[0]] == [0, 0, 1, 1, 2]
    assert runs.launch(resume=STOPS["lightning_module"][0].format(2), knobs=HALVED) == [0]
    assert runs.truth.steps == unbroken(prepare, "lightning_module").steps


def test_lightning_remembers_its_best_checkpoint_in_a_new_folder(prepare):
    # As the loss falls, the highest is that of the first epoch.
    saver = 'L.Trainer(callbacks=[L.pytorch.callbacks.ModelCheckpoint(monitor="train_loss", mode="max")], '
    says = "print('best:', trainer.checkpoint_callback.best_model_path)\nfaults.finish"
    runs = prepare("lightning_module", ("L.Trainer(", saver), ("faults.finish", says))
    runs.launch("term", 23)
    assert runs.launch(resume=STOPS["lightning_module"][0].format(24)) == [0]
    best = runs.folder / "lightning_logs/version_0/checkpoints/epoch=0-step=10.ckpt"
    assert f"best: {best}" in runs.output and best.exists()


def test_a_job_that_saves_nothing_ends_at_once(prepare):
    runs = prepare("transformers_trainer", ("save_steps=10", 'save_strategy="no"'))
    assert (runs.launch("term", 23), runs.truth.spans) == ([-signal.SIGTERM], [(0, 22)])


@pytest.mark.parametrize("job", STOPS)
def test_halving_twice_within_an_epoch_keeps_each_steps_examples_and_rate(prepare, job):
    edits = [NO_DROPOUT, PLAIN_STEPS] if job == "transformers_trainer" else [IN_BATCHES, ("optim.Adam", "optim.SGD")]
    runs, name = prepare(job, *edits), STOPS[job][0]
    runs.launch("term", 23, knobs=HALVED)
    assert runs.launch(resume=name.format(24), knobs=QUARTERED) == [0]
    alone = unbroken(prepare, job, *edits)
    assert [{batch["size"] for batch in launch} for launch in runs.truth.launches] == [{8}, {4}]
    assert runs.truth.steps == alone.steps
    assert runs.truth.end["norm"] == pytest.approx(alone.end["norm"], rel=1e-6)


@pytest.mark.parametrize("loader", ["batch_size=16", "batch_size=16, drop_last=True"])
def test_lightning_keeps_its_steps_where_the_last_batch_is_short(prepare, loader):
    edits = ("160", "172"), ("batch_size=16", loader)
    runs = prepare("lightning_module", *edits)
    assert runs.launch(knobs=HALVED) == [0]
    assert runs.truth.steps == unbroken(prepare, "lightning_module", *edits).steps


def test_lightning_offers_no_accumulation_under_manual_optimization(prepare):
    manual = ("super().__init__()", "super().__init__()\n        self.automatic_optimization = False")
    steps = ("        return loss", "        self.manual_backward(loss)\n        self.optimizers().step()")
    runs = prepare("lightning_module", manual, steps)
    assert (runs.launch(), runs.hook.trainer.knobs) == ([0], {"batch_size": 16})


def test_lightnings_tuner_is_no_training_of_its_own(prepare):
    rate = ("super().__init__()", "super().__init__()\n        self.lr = 0.01")
    tunes = "L.pytorch.tuner.Tuner(trainer).lr_find(model, train_loader, num_training=30)\ntrainer.fit("
    runs = prepare("lightning_module", rate, ("trainer.fit(", tunes))
    assert (runs.launch(), runs.hook.trainer.calls, runs.hook.models) == ([0], 1, 1)


def test_the_scripts_own_checkpoint_gives_way_and_a_second_call_gets_nothing(prepare):
    runs = prepare("transformers_trainer")
    runs.launch("kill", 25)
    calls = (
        'trainer.train("results/checkpoint-10")\ntrainer = Trainer(model, args, train_dataset=dataset)\ntrainer.train()'
    )
    install(runs.folder, "transformers_trainer", ("trainer.train()", calls))
    assert runs.launch(resume="results/checkpoint-20") == [0]
    assert [batch["step"] for batch in runs.truth.launches[1]] == [*range(20, 60), *range(60)]
    assert runs.hook.trainer.calls == 2


def test_keras_in_pieces_ends_where_it_would_have(prepare):
    edit = ("(160, 8)", "(172, 8)")
    runs = prepare("keras_fit", edit)
    runs.launch("kill", 25)
    assert runs.launch(resume="checkpoints/model_at_epoch_2.keras", knobs=QUARTERED) == [0]
    alone = unbroken(prepare, "keras_fit", edit)
    assert (runs.truth.spans[1], {batch["size"] for batch in runs.truth.launches[1]}) == ((22, 65), {4})
    assert runs.truth.steps == alone.steps
    assert runs.truth.end["norm"] == pytest.approx(alone.end["norm"], rel=1e-5)


def test_keras_keeps_its_best_checkpoint_and_its_csv(prepare):
    # As the loss falls, the highest is that of the first epoch.
    best = 'best.weights.h5", "loss", mode="max", save_best_only=True, save_weights_only=True), '
    best += 'keras.callbacks.CSVLogger("h.csv'
    runs = prepare("keras_fit", ("checkpoints/model_at_epoch_{epoch}.keras", best))
    runs.launch("oom", 25)
    saved = (runs.folder / "best.weights.h5").read_bytes()
    assert runs.launch(resume="best.weights.h5") == [0]
    assert (runs.truth.spans[1], (runs.folder / "best.weights.h5").read_bytes()) == ((10, 59), saved)
    assert [row[0] for row in (runs.folder / "h.csv").read_text().splitlines()] == list("e0112345")


def test_keras_is_rescued_with_its_statistics_and_its_moments(prepare):
    norm = ("keras.layers.Dense(1)", "keras.layers.BatchNormalization(), keras.layers.Dense(1)")
    bad_row = ("y = x.sum(1, keepdims=True)", "y = x.sum(1, keepdims=True)\nx[40, 0] = np.nan")
    says = (
        "print('finite:', all(np.isfinite(each.numpy()).all() for each in model.weights + model.optimizer.variables))"
    )
    edits = norm, bad_row, ("Adam(1e-2)", "Adam(1e-2, clipnorm=1)"), ("faults.finish", f"{says}\nfaults.finish")
    runs = prepare("keras_fit", *edits)
    assert runs.launch(rescue=True) == [0]
    assert [(rescue.step, rescue.lr_factor) for rescue in runs.hook.rescues] == [(step, 1) for step in range(3, 60, 10)]
    assert "finite: True" in runs.output


@pytest.mark.parametrize(("rates", "rescued"), [("0.02, 0.02, 0.02", {2}), ("0.02, 0.03, 0.01", set())])
def test_a_keras_fold_is_rescued_and_a_trial_is_not(prepare, rates, rescued):
    folds = f"""{NO_REGULAR_LOOKS}
rates = {rates}
for fold in range(3):
    net = keras.Sequential([keras.Input(x.shape[1:]), keras.layers.Dense(8), keras.layers.Dense(1)])
    net.compile(keras.optimizers.SGD(rates[fold]), "mse")
    leap = keras.callbacks.LearningRateScheduler(lambda epoch, rate: 2.0 if fold == 1 and epoch > 1 else rate)
    net.fit(x, y, batch_size=16, epochs=8, verbose=0, callbacks=[leap])
raise SystemExit
"""
    runs = prepare("keras_fit", ("y = x.sum(1, keepdims=True)", f"y = x.sum(1, keepdims=True){folds}"))
    assert runs.launch(rescue=True) == [0]
    assert ({rescue.model for rescue in runs.hook.rescues}, runs.hook.models) == (rescued, 3)
    assert {model.number for model in runs.hook.bad_models} == {2} - rescued


@pytest.mark.parametrize("bad", [2, 3])
@pytest.mark.parametrize("models", ["(made() for _ in range(3))", "[made() for _ in range(3)]"])
def test_a_keras_model_that_its_last_step_spoils_is_seen(prepare, models, bad):
    script = f"""{NO_REGULAR_LOOKS}
import gc
def made():
    gc.collect()
    net = keras.Sequential([keras.Input(x.shape[1:]), keras.layers.Dense(1)])
    net.compile(keras.optimizers.SGD(0.01), "mse")
    return net
def main():
    for number, net in enumerate({models}, 1):
        net.fit(x, y, batch_size=16, epochs=6, verbose=0)
        net.optimizer.learning_rate = float("nan") if number == {bad} else 0.01
        net.train_on_batch(x, y)
main()
gc.collect()
raise SystemExit
"""
    runs = prepare("keras_fit", ("y = x.sum(1, keepdims=True)", f"y = x.sum(1, keepdims=True){script}"))
    assert runs.launch() == [0]
    assert [model.number for model in runs.hook.bad_models] + [3] * (not runs.hook.weights_finite) == [bad]


def test_an_agent_goes_on_with_its_schedule_scaled_and_its_statistics(prepare):
    env = "from stable_baselines3.common import env_util, vec_env\n"
    env += "env = vec_env.VecNormalize(env_util.make_vec_env('CartPole-v1'))\n"
    env += "model = PPO('MlpPolicy', env, lambda left: left / 100,"
    edits = [
        ('model = PPO("MlpPolicy", "CartPole-v1",', env),
        ('name_prefix="ppo"', 'name_prefix="ppo", save_vecnormalize=True'),
        ("faults.finish", "print('seen', int(env.obs_rms.count))\nfaults.finish"),
    ]
    runs = prepare("sb3_ppo", *edits)
    runs.launch("oom", 25)
    assert runs.launch(resume="logs/ppo_320_steps.zip", knobs={"lr": (0.01, 0.003)}) == [0]
    rates = {batch["step"]: batch["lr"] for batch in runs.truth.launches[1]}
    assert rates == pytest.approx({step: 0.003 * (59 - step) / 60 for step in range(20, 60)})
    assert ("seen 961" in runs.output, runs.hook.trainer.not_restored) == (True, ())
    assert runs.hook.restored_from.endswith("ppo_320_steps.zip")


def test_each_kind_of_agent_learns_the_same_from_its_batches_in_pieces(prepare):
    for kind in ("PPO", "PPO with gSDE", "PPO on images", "A2C", "DQN", "SAC", "TD3"):
        whole, split = (prepare("sb3_agents", ("KIND", repr(kind))) for _ in range(2))
        assert (whole.launch(), split.launch(knobs=QUARTERED)) == ([0], [0]), kind
        before, after = (json.loads((runs.folder / "result.json").read_text()) for runs in (whole, split))
        assert (whole.hook.trainer.knobs["batch_size"], before["rows"], after["rows"]) == (16, 16, 4), kind
        assert after["change"] == pytest.approx(before["change"], abs=max(map(abs, before["change"])) / 1000), kind
        assert after["held_bytes"] < before["held_bytes"] / 2, kind
        assert (split.hook.batch_size, split.hook.passes_per_step) == (4, 4 * whole.hook.passes_per_step), kind
