import io
from dataclasses import replace

import pytest

from babysit.engine.evaluate import patterns_of
from babysit.engine.judge import judge
from babysit.logs.read.reader import LogReader, compile_patterns
from babysit.model.config import Reading
from babysit.model.job import Job
from babysit.model.rule import Rule
from babysit.model.snapshot import Run
from babysit.observe.text import run_from_text

ALIVE = Job(state="alive")


def rule(id, **keys):
    return Rule(**{"id": id, "severity": "critical", "message": id, **keys})


def judged(log, *rules, job=None):
    reader = LogReader(compile_patterns(patterns_of(list(rules))), Reading())
    digest = reader.read_stream("log", io.BytesIO(log.encode()))
    run = Run(log="log", job=job or Job(), attempt=digest.attempt, progress=digest.attempt.progress)
    return judge(run, list(rules), {}, 0)


def fired(verdict):
    return [finding.rule for finding in verdict.findings]


def test_the_highest_rank_wins_and_the_others_are_dropped():
    verdict = judged("smoke\nfire\n", rule("smoke", match=("smoke",), cause=1), rule("fire", match=("fire",), cause=2))
    assert (verdict.cause, fired(verdict), verdict.state) == ("fire", ["fire"], "failed")


@pytest.mark.parametrize(("log", "cause"), [("smoke\nfire\n", "smoke"), ("fire\nsmoke\n", "fire")])
def test_among_equal_ranks_the_first_in_the_log_wins(log, cause):
    assert judged(log, *(rule(word, match=(word,), cause=1) for word in ("smoke", "fire"))).cause == cause


@pytest.mark.parametrize(("heat", "cause"), [(1, "smoke"), (9, "fire")])
def test_a_rank_may_be_worked_out(heat, cause):
    rules = rule("smoke", match=("smoke",), cause=5), rule("fire", match=(r"fire (?P<heat>\d)",), cause="heat")
    assert judged(f"smoke\nfire {heat}\n", *rules).cause == cause


def test_an_excused_line_does_not_hide_the_real_one_before_it():
    fire = rule("fire", match=(r"fire in (?P<room>\w+)",), unless=("drill",), message="{{ room }}")
    assert judged("drill: fire in hall\n", fire).findings == ()
    (finding,) = judged("fire in attic\ndrill: fire in hall\n", fire).findings
    assert (finding.message, finding.evidence[0].line) == ("attic", 1)


@pytest.mark.parametrize(
    ("steps", "job", "cause"),
    [(2, Job(), "notice"), (3, Job(), None), (2, ALIVE, None), (2, Job(state="alive", being_ended=True), "notice")],
)
def test_grace_covers_the_last_steps_of_a_job_that_has_ended(steps, job, cause):
    log = "step 1 loss 0.5\nnotice\n" + "".join(f"step {at + 2} loss 0.5\n" for at in range(steps))
    assert judged(log, rule("notice", match=("notice",), cause=1, grace=2), job=job).cause == cause


@pytest.mark.parametrize(("heat", "cause"), [(2, "fire"), (8, "blaze")])
def test_a_refining_rule_sees_the_names_of_the_rule_that_it_replaces(heat, cause):
    blaze = rule("blaze", refines="fire", when="doubled > 10", cause=1)
    fire = rule("fire", match=(r"fire (?P<heat>\d)",), let={"doubled": "heat * 2"}, cause=1)
    (finding,) = judged(f"fire {heat}\n", blaze, fire).findings
    assert (finding.rule, finding.facts) == (cause, {"heat": heat, "doubled": heat * 2})


def test_only_if_guards_the_other_expressions():
    assert judged("", rule("a", only_if="false", let={"x": "1 / 0"}, when=True)).skipped == ()


def test_a_broken_rule_hides_no_other():
    verdict = judged("fire\n", rule("broken", when="1 / 0"), rule("fire", match=("fire",)))
    assert (verdict.cause, [skipped.broken for skipped in verdict.skipped]) == ("fire", [True])


@pytest.mark.parametrize(
    ("lines", "job", "severity"),
    [(1001, Job(), "warning"), (900, Job(), "critical"), (1001, Job(state="gone", exit_code=1), "critical")],
)
def test_an_error_long_before_the_end_is_a_warning_unless_the_job_failed(lines, job, severity):
    verdict = judged("fire\n" + "working\n" * lines, rule("fire", match=("fire",), cause=1), job=job)
    assert (verdict.findings[0].severity, verdict.cause) == (severity, "fire" if severity == "critical" else None)


def test_a_timer_starts_survives_missing_data_and_fires():
    slow = [rule("slow", when="run.log_age_s > 5", for_=60)]
    first = judge(Run(log_age_s=9), slow, {}, 100)
    blind = judge(Run(), slow, first.timers, 130)
    assert (fired(first), len(first.pending), len(blind.skipped)) == ([], 1, 1)
    assert fired(judge(Run(log_age_s=9), slow, blind.timers, 160)) == ["slow"]
    assert judge(Run(log_age_s=1), slow, blind.timers, 160).timers == {}


def bundled_verdict(project, log, job=None):
    return judge(replace(run_from_text(project, log), job=job or Job()), project.enabled_rules, {}, 0)


def test_a_crash_that_somebody_then_cancelled_is_still_meant(project):
    notice = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-01-01T10:00:00 ***\n"
    verdict = bundled_verdict(project, "RuntimeError: CUDA error: out of memory\n" + notice)
    assert (verdict.cause, verdict.meant) == ("gpu-oom", True)


def test_a_live_sweep_is_not_blamed_for_a_trial(project):
    log = "[I 2025-01-01 10:00:00,000] Trial 0 finished with value: 1.0\nRuntimeError: CUDA error: out of memory\n"
    assert bundled_verdict(project, log, ALIVE).cause is None
    assert bundled_verdict(project, log, Job(state="gone", exit_code=1)).cause == "gpu-oom"


def test_playbooks_get_the_numbers_of_an_oom(project):
    log = (
        "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 1.00 GiB. GPU 3 has a total capacity of 64.00 GiB"
        " of which 0 bytes is free. Process 4 has 60.00 GiB memory in use. Including non-PyTorch memory, this process"
        " has 4.00 GiB memory in use. Of the allocated memory 3.00 GiB is allocated by PyTorch, and 1.00 MiB is"
        " reserved by PyTorch but unallocated. Try setting PYTORCH_HIP_ALLOC_CONF=expandable_segments:True\n"
    )
    (finding,) = bundled_verdict(project, log).findings
    wanted = {"asked_bytes": 2**30, "total_bytes": 2**36, "own_bytes": 2**32, "gpu": 3}
    assert finding.rule == "gpu-oom-contention"
    assert finding.facts.items() >= (wanted | {"hip": True, "hints_expandable": True}).items()


@pytest.mark.parametrize(
    ("before", "facts"),
    [
        ("[auto_find_batch_size] rank=0 found batch size=48\n", (True, 48)),
        ("Running tokenizer on dataset (num_proc=8)\n", (True, None)),
        ("auto_find_batch_size=False,\n", (False, None)),
    ],
)
def test_playbooks_learn_whether_the_ranks_waited_for_rank_0(project, before, facts):
    (finding,) = bundled_verdict(project, before + "RuntimeError: Timed out waiting 10ms for recv operation\n").findings
    assert (finding.facts["rank0_work"], finding.facts["found_batch_size"]) == facts


def test_broken_evidence_is_told_and_missing_evidence_is_left_out():
    broken = rule("fire", match=("fire",), evidence=("1 / 0", "run.attempt.last_advance.text"))
    quotes = [quote.text for quote in judged("fire\n", broken).findings[0].evidence]
    assert quotes == ["(the evidence `1 / 0` could not be worked out: division by zero)", "fire"]


@pytest.mark.parametrize(
    ("job", "ending", "cause"),
    [
        (Job(state="gone", exit_code=1), "", "gpu-oom"),
        (Job(state="gone"), "", "gpu-oom"),
        (Job(state="gone"), "Killed\n", "killed"),
        (Job(state="gone", exit_code=-9), "", "killed"),
        (Job(state="gone", exit_code=0), "", None),
        (ALIVE, "", None),
    ],
)
def test_an_error_that_a_flat_loop_may_have_caught_is_settled_by_how_the_job_ends(project, job, ending, cause):
    error = (
        'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    loss.backward()\n'
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
    )
    log = f"step 1 loss 0.9\nstep 2 loss 0.8\n{error}step 3 loss 0.7\nstep 4 loss 0.6\n{ending}"
    assert bundled_verdict(project, log, job).cause == cause


def test_a_live_job_is_not_failed_by_an_abort_above_its_steps(project):
    log = "terminate called after throwing an instance of 'c10::Error'\nUsing one device\nstep 1 loss 0.9\n"
    assert bundled_verdict(project, log, ALIVE).cause is None


@pytest.mark.parametrize("sentences", [30, 300, 9000])
def test_endless_generated_text_neither_raises_nor_hides_an_error(project, sentences):
    text = "So the loss is nan and we stop, as the book gave a warning. " * sentences
    assert bundled_verdict(project, f"{text}\n").cause is None
    error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
    assert bundled_verdict(project, f"{text}{error}\n").cause == "gpu-oom"
    assert bundled_verdict(project, f"{text}WARNING: {error}\n").cause is None


@pytest.mark.parametrize(
    "glued",
    [
        "WARNING:root:the cache is cold",
        "[WARNING] the cache is cold",
        "Warning: the cache is cold",
        "wandb: WARNING the cache is cold",
        "/opt/lib/cache.py:12: UserWarning: the cache is cold",
        "2025-03-01 10:00:00,120 - cache - WARNING - the cache is cold",
    ],
)
@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.", "gpu-oom"),
        ("RuntimeError: CUDA error: an illegal memory access was encountered.", "cuda-error"),
        ("OSError: [Errno 28] No space left on device: 'out/last.pt'", "disk-full"),
    ],
)
def test_a_warning_glued_after_an_error_does_not_excuse_it(project, error, cause, glued):
    run = run_from_text(project, f"step 1 loss 0.9\n{error}{glued}\n")
    assert judge(run, project.enabled_rules, {}, 0).cause == cause


@pytest.mark.parametrize(
    "line",
    [
        "WARNING: CUDA out of memory.WARNING: the cache is cold",
        "CUDA out of memory. Tried to allocate 2.00 GiB. Warning: this batch runs on the CPU",
        "CUDA out of memory. Tried to allocate 2.00 GiB.WARNING: skipping this batch",
        "CUDA out of memory. Tried to allocate 2.00 GiB [WARNING]",
        '{"text": "CUDA out of memory. Tried to allocate 2.00 GiB", "time": "10:00:00", "level": "WARNING", "rank": 0}',
        "msg='CUDA out of memory. Tried to allocate 2.00 GiB' time=10:00:00 level=WARNING rank=0",
        "{'text': 'CUDA out of memory. Tried to allocate 2.00 GiB', 'at': '10:00:00', 'level': 'WARNING', 'rank': 0}",
    ],
)
def test_the_errors_own_warning_excuses_it_wherever_it_stands(project, line):
    run = run_from_text(project, f"step 1 loss 0.9\n{line}\n")
    assert judge(run, project.enabled_rules, {}, 0).cause is None
