r"""A framework file: what babysit knows of one trainer or tracker. This is the reference of its keys.

Read from `Framework`, at the end. Every key of a section is a list, or a mapping to lists, so that all the files can be
merged into one. A process that watches several projects applies each project's files to all of them.

The markers, each with the groups that its patterns may have:

    finished, done        Training is over. `done` counts only where the counters agree.
    launched, resumed     A new launch; it went on from a checkpoint.
    run_dir, checkpoint   Where the run writes; what it saved. Group `path`.
    batch_size            The batch size in force. Group `size`, as `(?P<size>\d+)`.
    evaluating            An evaluation begins.
    carrying_on           An error was caught.
    stop_acknowledged     The STOP file was seen.
    cancelled, exited     A scheduler ends the job; a launcher says that a process died, with group `status` where
                          that is an exception's.
    study                 A sweep begins. Groups `storage` (`memory` if it is not stored) and `name`.
    trial                 One of the groups in TRIAL_EVENTS, and `number`. Without a number, a trial must have begun
                          in order to end.
    tracker, tracker_closing   A tracker is in use; it is shutting down.

In a pattern, `^` also matches after a timestamp or a rank's label. One that takes over a second on a line is dropped,
and `babysit snapshot` shows that line as the marker `slow_pattern`.
"""

from dataclasses import field
from typing import Any, Literal

from babysit.frozen import frozen

# A tracker is in use, and it is shutting down. W&B has markers of its own, since users' rules read them.
TRACKER_MARKERS, CLOSING_MARKERS = ("wandb", "tracker"), ("wandb_closing", "tracker_closing")
MARKER_NAMES = (
    "finished", "done", "resumed", "carrying_on", "launched", "run_dir", "checkpoint", "stop_acknowledged",
    "batch_size", "evaluating", *TRACKER_MARKERS, *CLOSING_MARKERS, "study", "trial", "cancelled", "exited",
    "tuned",  # a search for a rate or a batch size is over, so an ending before it was only the search's
)  # fmt: skip
# The group that takes part in a match of the marker `trial` says what happened.
TRIAL_EVENTS = ("complete", "pruned", "failed", "began", "spawned", "reaped", "gave_up", "stamp")
# The sizes in a report of an allocation that failed. `unused` is reserved, but holds no tensor.
MEMORY_SIZES = ("asked", "total", "free", "tensors", "reserved", "unused", "own", "process", "allowed")
# Where the batch size has no part in running out of memory. The first that fits is taken.
MEMORY_PHASES = ("wake-up", "engine", "loading", "acting")

Names = tuple[str, ...]


@frozen
class LogFacts:
    """What it prints."""

    markers: dict[str, Names] = field(default_factory=dict)  # regular expressions, by marker
    asides: Names = ()  # regular expressions of lines whose numbers are not the state of training
    rewards: Names = ()  # its names for the mean reward, where the words do not say so
    inner_loops: Names = ()  # regular expressions of the labels of bars that count passes over one rollout
    tags: Names = ()  # a tracker's own lines begin `TAG: `, and go on in a hang
    heartbeats: Names = ()  # words of other lines that go on in a hang
    trial_starts: Names = ()  # words of a `study` line that begins a trial whose end will be announced too
    sweep_exits: Names = ()  # words of a `finished` line that cuts such a trial short


@frozen
class CommandLine:
    """A command line that the framework gives to a script."""

    calls: Names = ()  # the script calls one of these, by the last part of its name
    package: str | None = None  # that the script must import for its calls to count
    programs: Names = ()  # or the command runs one of these
    installed: Names = ()  # or one of these installed programs or modules, whose code is not read
    words: Names = ()  # with `installed`: each matches an argument; glob patterns, with `|` between alternatives
    config: str | None = None  # with `installed`: the option that names its config file; empty for a positional
    # Where further options come from: the dataclasses that the call is given, or its model and data classes.
    # With `overrides` the options are given as `key=value`, over a config file that is left as it is.
    style: Literal["plain", "dataclasses", "classes", "overrides"] = "plain"
    option_classes: Names = ()  # with `dataclasses`: regular expressions of the classes that hold `options`
    subcommand: str | None = None  # that takes `resume`
    options: dict[str, Any] = field(default_factory=dict)  # that it adds as `--name value`, with their defaults
    resume: str | None = None  # the arguments that make it resume, as in babysit.yaml
    trains: bool = True  # having this command line shows that a script trains and saves
    resume_ignores: Names = ()  # knobs that a resumed run takes from elsewhere
    keeps_effective_batch: bool = False  # it accumulates more for a smaller batch by itself
    mends_nan: bool = False  # it goes back to its last checkpoint by itself, at the end of the epoch
    never_overwrites: Names = ()  # files that it writes in its log folder as it starts, and aborts on finding there


@frozen
class SweepRunner:
    """How a script or a command runs a sweep."""

    tool: str
    command: str | None = None  # a program and its subcommand
    calls: Names = ()  # `name`, or `receiver.name`
    package: str | None = None  # that the script must import for its calls to count
    storage: str | None = None  # the keyword that says where trials are stored; without one they always are


@frozen
class ScriptFacts:
    """How a script uses it."""

    mentions: Names = ()  # words that make an imported file worth reading
    objects: Names = ()  # usual names of its objects, whose `save` takes the path second
    training_calls: Names = ()  # that show a script to train
    tools: Names = ()  # programs that never train
    chores: Names = ()  # how the names of programs begin that a shell script runs beside the training
    variables: Names = ()  # environment variables that it reads, and that make one command two experiments
    resume_keywords: Names = ()  # under which its `train`, `fit` or `Trainer` takes a checkpoint
    self_resuming_calls: Names = ()  # that make a script go on from its last checkpoint, unasked
    checkpoint_finders: Names = ()  # calls that give the newest checkpoint in a folder
    state_loaders: Names = ()  # calls that restore the optimizer too
    own_settings: Names = ()  # a setting with one of these words is about the tracker, not about checkpoints
    sweeps: tuple[SweepRunner, ...] = ()


@frozen
class KnobFacts:
    """What it calls the settings that a repair may change. Each is by knob."""

    keywords: dict[str, Names] = field(default_factory=dict)  # of keyword arguments
    names: dict[str, Names] = field(default_factory=dict)  # of settings, in snake case
    # By the flag that names a config file: the keys in it that fix a knob unless they say `auto`.
    pinned_by: dict[str, dict[str, Names]] = field(default_factory=dict)


@frozen
class CallArgument:
    call: str  # a glob pattern
    keyword: str = ""
    at: int | None = None  # its position


@frozen
class LoggedTrainer:
    """A trainer that saves below its first logger's folder, unless it is told a checkpoint folder."""

    packages: Names
    call: str
    callback: str  # its `filename` and `save_last` name the checkpoints
    logger_folders: tuple[CallArgument, ...] = ()
    root_keyword: str = ""
    logger_flag: str = ""
    default_folder: str
    folder_without_logger: str
    last_save: str = ""  # a glob pattern of the name that the hook has it save under before a stop


@frozen
class SaveFacts:
    """Whether and where a script saves through it."""

    calls: Names = ()  # that save in a place of their own
    folder_arguments: tuple[CallArgument, ...] = ()  # that name the checkpoint folder
    folder_settings: Names = ()  # that do
    off_arguments: tuple[CallArgument, ...] = ()  # False or "no" here turns saving off
    off_flags: Names = ()  # and here
    beside_logs: tuple[LoggedTrainer, ...] = ()


@frozen
class FileFacts:
    """What it leaves on disk."""

    output_folders: Names = ()  # to look in first
    own_folders: Names = ()  # hold neither logs nor checkpoints
    latest_metrics: Names = ()  # glob patterns, below an own folder
    record_suffixes: Names = ()  # of files in an own folder that grow in a hang
    own_logs: Names = ()  # words in the paths of its text logs, which are not the job's
    metric_files: Names = ()  # glob patterns of names
    metric_words: Names = ()  # in lower case; a metric file with one in its name is surely no other table
    history_files: Names = ()  # names of metric files that each checkpoint has anew, with all the history so far
    summary_columns: Names = ()  # a row with one of these sums up the whole run
    checkpoint_files: Names = ()  # glob patterns of names that a suffix does not give away
    checkpoint_folders: tuple[Names, ...] = ()  # a folder with all the files of one list is one checkpoint
    state_files: Names = ()  # a numbered folder with one of these holds parts, not alternatives
    launch_files: Names = ()  # written once, when a launch begins
    unfinished: Names = ()  # glob patterns of the names of folders that are still being saved
    # By the name of a file that says which checkpoint beside it to load: files that show a folder to be loaded so.
    pointers: dict[str, Names] = field(default_factory=dict)


@frozen
class ProcessFacts:
    """What it runs beside the training."""

    launchers: Names = ()  # which, like the rest, may be busy even in a hang
    services: Names = ()  # glob patterns of process names
    service_commands: Names = ()  # the words after the interpreter
    packages: Names = ()  # whose threads are busy in a hang
    helpers: Names = ()  # regular expressions of the commands of processes that are of no use without the job


@frozen
class MemoryPhase:
    """Regular expressions, any of which shows that an error came in this phase."""

    says: Names = ()  # of its message
    calls: Names = ()  # of its functions' names, outermost first and joined by spaces
    files: Names = ()  # of a frame's file


@frozen
class MemoryFacts:
    """How it reports that the GPU's memory ran out."""

    sizes: dict[str, Names] = field(default_factory=dict)  # regular expressions with SIZE, by one of MEMORY_SIZES
    phases: dict[str, MemoryPhase] = field(default_factory=dict)  # by one of MEMORY_PHASES


@frozen
class SignsOfUse:
    """Regular expressions, any of which makes `run is using(NAME)` hold in a rule."""

    name: str
    flags: Names = ()  # of a knob's flag
    loss_lines: Names = ()  # of the latest line with a training loss
    files: Names = ()  # of a frame's file, in any traceback


@frozen
class Tracker:
    """An experiment tracker: how a script turns it on, where it keeps a run, and how that run is continued.

    Rules see W&B in `run.wandb` and `run.recipe.uses_wandb`, and the rest in `other_trackers` of both.
    """

    name: str  # also the word for it in a script's settings
    marker: str = "tracker"  # of the lines that show it to be in use
    start_calls: Names = ()  # `name`, or `receiver.name`
    mode_keyword: str | None = None  # of those calls
    off_mode: str | None = None  # the value, of that keyword or of a setting, that turns it off
    off_env: dict[str, Names] = field(default_factory=dict)  # the values that turn it off, by variable
    folders: Names = ()  # hold a folder for each run
    run_folder: str | None = None  # a regular expression of such a folder's name; groups `id`, `offline` and `order`
    live_files: Names = ()  # glob patterns, below a run's folder, of what is written while the process lives
    id_variable: str | None = None  # set to the run's id when a repair resumes from a checkpoint
    resume_env: dict[str, str] = field(default_factory=dict)  # set with it, unless they are set already
    # A continued run would not take what such a script logs, so that gets a new run in the same group.
    step_calls: Names = ()  # that drop a row whose `step` is below the run's last
    settings_object: str | None = None  # that refuses a new value for a setting
    change_keyword: str | None = None  # unless its `update` is given this
    group_variable: str | None = None


@frozen
class HookedTrainer:
    """A trainer that one of the hook's adapters can resume and resize, where the script has no flag."""

    name: str
    adapter: str  # as the file in babysit/hook/ calls itself
    packages: Names  # the script imports one of these
    call: str  # the method that trains
    objects: Names = ()  # regular expressions of the name or the class of what that is called on
    knobs: Names = ()
    uneven_pieces: bool = False  # a batch can be split by a size that does not divide it
    checkpoints: Names = ()  # glob patterns of the names of those that it can resume from


@frozen
class FrameworkTest:
    """A sample `line` with what it means, or a `script` and `command` with what babysit should make of them.

    The script is saved as train.py. Each marker pattern must match one of its file's lines, and none of another's.
    """

    line: str | None = None
    markers: Names = ()
    groups: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, str] = field(default_factory=dict)  # that `memory.sizes` finds in the line, as they are written
    phase: str | None = None  # that `memory.phases` finds in the line
    script: str | None = None
    command: str = "python train.py"
    trains: bool | None = None
    resume: str | None = None
    knobs: dict[str, str] = field(default_factory=dict)
    saves_in: Names = ()


@frozen
class Framework:
    version: int = 1
    id: str
    description: str = ""
    log: LogFacts = LogFacts()
    command_lines: tuple[CommandLine, ...] = ()
    script: ScriptFacts = ScriptFacts()
    knobs: KnobFacts = KnobFacts()
    saves: SaveFacts = SaveFacts()
    files: FileFacts = FileFacts()
    processes: ProcessFacts = ProcessFacts()
    memory: MemoryFacts = MemoryFacts()
    signs: tuple[SignsOfUse, ...] = ()
    trackers: tuple[Tracker, ...] = ()
    hooked_trainers: tuple[HookedTrainer, ...] = ()
    tests: tuple[FrameworkTest, ...] = ()
