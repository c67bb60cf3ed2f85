"""Where things stand on a line. Lines that differ only in their digits share one layout, worked out once."""

import re
import zlib
from typing import NamedTuple

from babysit.config.frameworks import any_found, known
from babysit.frozen import frozen, replace
from babysit.logs.line.bars import Bar, find_bar
from babysit.logs.line.counters import Counter, find_counters
from babysit.logs.line.fields import (
    EVALUATION,
    OTHERWISE_NAMED,
    STAND_IN,
    TRAINING,
    WHOLE,
    describes_policy,
    loss_rank,
    rises,
    role_of,
    word_set,
    words_of,
)
from babysit.logs.line.pairs import Pair, find_pairs, is_evaluation, unnamed_loss
from babysit.logs.line.prefixes import Prefix, Span, read_prefix
from babysit.logs.line.tables import header_of, may_be_row
from babysit.logs.line.wording import Wording, is_running_text, without_quoted_text, wording_of
from babysit.model.config import Reading
from babysit.model.log import Role
from babysit.scheduler_conventions import or_of_a_scheduler

_LONGEST = 4000
_MOST_LAYOUTS = 2000
_MOST_VALUES = 40
ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
# Where a second message begins on the line of an unfinished one.
_GLUED = or_of_a_scheduler(
    r"(?<!─ )(?<!Original )(?<!  )(?<!  \| )(?<!Group )(?<!traceback : )Traceback \(most|"
    r"\[rank\d+\]:|[IWE]\d{4} \d\d:|"
    r"(?<=\d)(?:Killed|Terminated)",
    lambda scheduler: scheduler.notices,
)
# Lines whose numbers are not the state of training: notices, summaries, settings, source code and complaints.
_ASIDE = (
    r"Namespace\(|^\s*File \"|\w(Error|Warning): |Exception: "
    r"|^\++ (export )?[A-Za-z_]\w*=|^\s*(\+ )?\S*python[\d.]* |\s--[a-z][\w-]+[ =]|(?i:did not improve|improved from"
    r"|was not in top|at the end of training|\bresum(ed|ing)\b|^\W*start(ing)? from\b"
    r"|\b(loaded|loading|restored|restoring)\b.*(checkpoint|model|weights|state)"
    r"|^\W*(new )?best\b(?!.*train\w*.loss)|^\W*(saving|(model |checkpoint )?saved)\b"
    r"|^\W*loss\b.*\b(better|improved|best)\b.*\bsav|(nan|inf)\b.*\bskip(ping)?\b(?!\W+\d))|OVERFLOW!|overflow detected"
)
_SETTINGS = (
    r"(?i)\b(batch_size|seed|weight_decay|num_workers|optimizer|dropout|\w+_(?:dir|path)|warmup\w*"
    r"|\w*epochs)['\"]?\s*[:=]"
)
_TOTALS = (
    r"(?i)(?<![\w/-])(?:(?P<epochs>(?:(?:num|max|n|total|num_train)[_ ])?epochs)|max_(?:train_)?(?:steps|iters)"
    r"|total[ _](?:optimization|training)[ _]steps|train_iters|(?<=\.\.\., )iters|cfg\.steps)"
    r"['\"]?\s*(?:[:=]|\.{3,})\s*(?P<total>\d[\d,]*)(?:\.0)?(?![\d./])"
)
_EVALUATION_HEADING = (
    r"(?i)\W*((start\w*|running) )?(val|valid\w*|eval\w*|test|testing|dev)\b(?!.*(done|finish"
    r"|complet))"
)
_BEFORE_A_TEST = r"held.out|(?i:\b(?:load|restor)\w* (?:the )?best\b|^\W*(?:final )?results\W*$)"
_TIMESTEPS_SO_FAR = r"\|    total_timesteps +\|"  # set in under a table's section, as no setting is
_SUMMING_UP = word_set("summary result results stats status progress log info debug done finished update")
# All that may stand before the counter of a heading, as in `Starting epoch 3`.
_HEADING_START = (
    r"(?i)[\W_]*((start(ing|ed)?|begin(ning)?|running|train(ing)?|finished|completed|end|of|on|for|at|now"
    r"|current|display|progress|report|status|learning|time: [\d :-]*\d)\W+){0,4}"
)


class Value(NamedTuple):
    """A named number on a line: what it stands for, and where it is."""

    name: str
    role: Role
    rises: bool | None
    at: Span


@frozen
class Layout:
    """Where a line's prefix, bar, counters and values stand, and what kind of line it is."""

    prefix: Prefix
    end: int  # where another message, glued to this one, begins
    bar: Bar | None = None
    counters: tuple[Counter, ...] = ()
    values: tuple[Value, ...] = ()
    spelled: tuple[tuple[Span, str], ...] = ()  # names with digits, which another line of this layout may not share
    totals: tuple[tuple[bool, Span], ...] = ()  # among the settings: whether of epochs, and where
    kind: str = ""  # the same for all lines that one print statement wrote
    trains: bool = False  # it holds a training loss
    says_training: bool = False
    evaluates: bool = False
    may_be_setting: bool = False  # such as a lone `epoch: 100`
    heads_evaluation: bool = False
    header: tuple[str, ...] = ()  # the columns, if it heads a table
    may_be_row: bool = False
    wording: Wording = ""
    running_text: bool = False


class Layouts:
    """Works out the layouts of lines, and caches them."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._known: dict[bytes, Layout] = {}
        facts = known().log
        self._glued = "|".join([_GLUED, *(re.escape(f"{tag}: ") for tag in facts.tags)])
        self._tags, self._asides = tuple(f"{tag}:" for tag in facts.tags), facts.asides
        self._rewards, self._inner_loops = frozenset(facts.rewards), facts.inner_loops
        used = facts.tags, facts.asides, facts.rewards, facts.inner_loops
        self.fingerprint = f"{reading!r} {zlib.crc32(repr(used).encode()):08x}"

    def of(self, line: str) -> Layout:
        """Returns a line's layout, from the cache if one that differs only in its digits was seen."""
        key = line[:_LONGEST].encode().translate(ZEROS)
        layout = self._known.get(key)
        if layout is None or (layout.spelled and any(line[a:b] != name for (a, b), name in layout.spelled)):
            if len(self._known) > _MOST_LAYOUTS:
                self._known.clear()
            layout = self._known[key] = self._work_out(_plain(line[:_LONGEST]))
        return layout

    def _work_out(self, line: str) -> Layout:
        prefix = read_prefix(line)
        begin = prefix.starts[-1]
        glued = re.compile(self._glued).search(line, begin + 1)
        end = glued.start() if glued else len(line)
        if bar := find_bar(line[:end], begin):
            end = bar.end
            if any_found(self._inner_loops, line[begin:end]):
                bar = bar._replace(purpose="inner")
        if len(line) == _LONGEST and end == _LONGEST:
            line = line[: line.rfind(" ") + 1]
        line = line[:end]
        body = line[begin:]
        cells = line[begin : bar.start if bar else end]
        wording = "" if bar else wording_of(body, line[prefix.after_rank : begin])
        layout = Layout(
            prefix=prefix, end=end, bar=bar, header=header_of(cells), may_be_row=may_be_row(cells), wording=wording
        )
        if not bar and is_running_text(body):
            return replace(layout, running_text=True)
        if not re.search(r"\d|(?i:(?:nan|inf(?:inity)?)(?![a-z]))", body):
            if len(body) >= 80:
                return layout
            evaluates = is_evaluation(line, begin, end) or bool(re.search(_BEFORE_A_TEST, body))
            return replace(layout, evaluates=evaluates, heads_evaluation=bool(re.match(_EVALUATION_HEADING, body)))
        if not bar and (wording == "code" or self._is_aside(body) or _lists_settings(body)):
            return replace(layout, totals=_totals(line, begin))
        return self._with_numbers(layout, without_quoted_text(line, begin), begin)

    def _is_aside(self, body: str) -> bool:
        return body.startswith(self._tags) or bool(re.search(_ASIDE, body)) or any_found(self._asides, body)

    def _with_numbers(self, layout: Layout, line: str, begin: int) -> Layout:
        bar, rank = layout.bar, layout.prefix.rank
        found = unnamed_loss(line, begin) or [_of_its_epoch(pair, line) for pair in find_pairs(line, begin)]
        pairs = [pair for pair in found if self._is_wanted(pair) and not (bar and pair.value[0] == bar.start)][
            :_MOST_VALUES
        ]
        measured = any(self._role(pair.name) not in ("lr", "other") for pair in pairs)
        label_end = bar.start if bar else len(line)
        counters = find_counters(line, begin, label_end, self._reading, measured and not bar)
        if measured and not counters and rank and re.fullmatch(r" *\d+: (?!.*[{\[])[^{]*", line[rank[0] :]):
            # In `100: loss 0.5` the number is the step, not a task's label.
            counters = find_counters(line, rank[0], label_end, self._reading, has_values=True)
            layout = replace(layout, prefix=layout.prefix._replace(rank=None))
        if not bar and not measured and counters and not _is_heading(line, begin, counters[0]):
            fields = [counter for counter in counters if _is_a_field(line, counter)]
            counters = fields and [counter for counter in counters if counter in fields or counter.unit == "epoch"]
        if bar and bar.purpose == "inner":
            counters = []
        counted = bool(counters or bar)
        pairs = [pair for pair in pairs if _is_plausible(pair, line, counted)]
        if pairs and not counted and not self._reading.train_loss:
            pairs = _of_their_class(pairs, line, begin)
        values = self._values(pairs, bar)
        if any(counter.name in ("episode", "ep") for counter in counters):
            values = [_in_an_episode(value) for value in values]
        trains = any(value.role == "train_loss" for value in values)
        rewarded = any(value.role == "reward" for value in values)
        if rewarded or (trains and (bar or [counter.unit for counter in counters] != ["epoch"] or "{" in line)):
            values = [self._beside_training_loss(value) for value in values]
        if trains and any(value.role == "eval_loss" for value in values):
            counters = [_beside_both_losses(counter) for counter in counters]
        scored = any(value.role in ("eval_loss", "metric") for value in values)
        return replace(
            layout,
            counters=tuple(counters),
            values=tuple(values),
            spelled=tuple((p.name_at, line[slice(*p.name_at)]) for p in pairs if re.search(r"\d", p.name)),
            totals=() if measured or counted else _totals(line, begin),
            kind=" ".join([*(counter.unit for counter in counters), *(value.name for value in values[:2])]),
            trains=trains,
            says_training=bool(TRAINING.intersection(words_of(line[begin : begin + 200]))),
            evaluates=not trains and (is_evaluation(line, begin, label_end) or (scored and not (bar or rewarded))),
            heads_evaluation=bool(counters) and not (values or bar) and is_evaluation(line, begin, label_end),
            may_be_setting=bool(re.fullmatch(r"\W*([a-z_]+|[A-Z_]+)['\"]?\s*[:=|]\s*[\d.]+\W*", line[begin:]))
            and not re.match(_TIMESTEPS_SO_FAR, line[begin:]),
        )

    def _values(self, pairs: list[Pair], bar: Bar | None) -> list[Value]:
        """Of a name that is printed twice, the first value counts."""
        values = [Value(p.name, self._role(p.name), self._rises(p.name), p.value) for p in pairs]
        if bar and bar.purpose == "evaluation":
            values = [as_evaluation(value) for value in values]
        return list({value.name: value for value in reversed(values)}.values())[::-1]

    def _is_wanted(self, pair: Pair) -> bool:
        if _is_among(pair.name, self._reading.ignore):
            return False
        if self._role(pair.name) != "other" or describes_policy(pair.name):
            return True
        return rises(pair.name) is not None and _is_current(pair.name)

    def _role(self, name: str) -> Role:
        reading, role = self._reading, role_of(name)
        if name == reading.train_loss:
            return "train_loss"
        if name == reading.eval_loss:
            return "eval_loss"
        if _is_among(name, reading.higher_is_better + reading.lower_is_better):
            return "metric"
        if name in self._rewards:
            return "reward"
        overruled = (role == "train_loss" and reading.train_loss) or (role == "eval_loss" and reading.eval_loss)
        return "other" if overruled else role

    def _rises(self, name: str) -> bool | None:
        reading = self._reading
        if _is_among(name, reading.higher_is_better) or name in self._rewards:
            return True
        lower = _is_among(name, reading.lower_is_better) or name in (reading.train_loss, reading.eval_loss)
        return False if lower else rises(name)

    def _beside_training_loss(self, value: Value) -> Value:
        """An accuracy printed with every batch's loss is of that batch, and no evaluation."""
        chosen = _is_among(value.name, self._reading.higher_is_better + self._reading.lower_is_better)
        if value.role == "metric" and not chosen and not EVALUATION.intersection(words_of(value.name)):
            return value._replace(role="other")
        return value


def _in_an_episode(value: Value) -> Value:
    """There a score is the reward."""
    return value._replace(role="reward") if set(words_of(value.name)) - WHOLE == {"score"} else value


def _beside_both_losses(counter: Counter) -> Counter:
    """There a bare `[2/10]` counts epochs, unless its total has five digits or more."""
    few = counter.total is not None and counter.total[1] - counter.total[0] < 5
    return counter._replace(unit="epoch") if few and counter.unit == "step" and not counter.name else counter


def _of_its_epoch(pair: Pair, line: str) -> Pair:
    """In `Epoch 3 | final loss 0.5` the loss is final only for that epoch."""
    if pair.name[:6].lower() in ("final ", "final_") and re.search(r"(?i)epoch\W{1,4}\d", line[: pair.name_at[0]]):
        return pair._replace(name=pair.name[6:])
    return pair


def _of_their_class(pairs: list[Pair], line: str, begin: int) -> list[Pair]:
    """In `cat: loss 0.4`, with no counter, the loss is that of one class or task."""
    label = re.fullmatch(r"[\s*-]*([A-Za-z][\w '-]{0,30}?) ?[:|-] +", line[begin : pairs[0].name_at[0]])
    words = words_of(label[1]) if label else ()
    if not words or (TRAINING | EVALUATION | WHOLE | _SUMMING_UP).intersection(words):
        return pairs
    return [p._replace(name=f"{' '.join(words)} {p.name}") if p.name.lower() == "loss" else p for p in pairs]


def _plain(line: str) -> str:
    """With ordinary punctuation, and everything in its place. Python 2 prints its arguments as a tuple."""
    if line.startswith("('"):
        line = re.sub(r"'?, '?|^\('", lambda found: " " * len(found[0]), line)
    return with_plain_signs(line)


def with_plain_signs(text: str) -> str:
    """Replaces typographic dashes, minus signs and full-width commas with ASCII, one for one."""
    return text.replace("—", "-").replace("\N{EN DASH}", "-").replace("\N{MINUS SIGN}", "-").replace("，", ",")


def as_evaluation(value: Value) -> Value:
    """Turns a training loss or score into an evaluation's, named `eval ...`. Other values stay as they are."""
    if value.role == "train_loss":
        return value._replace(name=f"eval {value.name}", role="eval_loss")
    if value.role == "reward" or (
        value.role == "other" and value.rises is not None and role_of(value.name) == "metric"
    ):
        return value._replace(name=f"eval {value.name}", role="metric")
    return value


def _lists_settings(body: str) -> bool:
    titled = re.match(r"(?i)((hyper)?param(eter)?s|config\w*|arg(ument)?s|options|settings):", body)
    many = body.count("=") + body.count(":") > 2 and bool(titled or len(set(re.findall(_SETTINGS, body))) > 2)
    return many and not re.search(r"(?i)(?<![a-z_])(train.)?loss\W{1,4}(\d+\.\d|nan)", body)


def _is_heading(line: str, begin: int, counter: Counter) -> bool:
    """Whether a counter with no measurement beside it says where training stands, unlike `Step 2: load the data`."""
    after = re.sub(r"^(st|nd|rd|th)\b", "", line[(counter.total or counter.at)[1] :])
    prose = counter.unit != "epoch" and re.match(r"[\W_]*[A-Za-z]+ [A-Za-z]+\b(?!\W+\d)", after)
    return not prose and bool(re.fullmatch(_HEADING_START, line[begin : counter.start]))


def _is_a_field(line: str, counter: Counter) -> bool:
    """Whether it counts towards a total among other fields, as in `fps: 910 epoch: 3/100`, or counts frames."""
    assigned = line[: counter.at[0]].rstrip().endswith((":", "="))
    counts = (counter.total is not None and counter.unit != "batch") or "frames" in counter.name
    return assigned and counts and len(re.findall(r"[a-z][:=] ?\d", line)) > 1


def _is_among(name: str, chosen: tuple[str, ...]) -> bool:
    """Whether the user named it, with or without the word that says of which phase it is."""
    return name in chosen or name.partition(" ")[2] in chosen


def _is_current(name: str) -> bool:
    """True of `train_acc`, but not of `best_acc` or `acc_threshold`."""
    bare = " ".join(word for word in words_of(name) if word not in TRAINING)
    return role_of(bare) != "other"


def _is_plausible(pair: Pair, line: str, counted: bool) -> bool:
    """Prose is full of whole numbers after words, as in `loss 2 of 3` or `top 5`; and `time cost 3.2s` is no loss."""
    start, end = pair.value
    if re.match(r" ?(m?s|secs?|seconds?|min|[GM]i?B)\b(?![:=/])", line[end:]):
        return False
    if re.match(r" ?\*+ ?[\w(]| [+/] [a-z(]", line[end:]) and not counted:
        return False  # source code, which warnings quote
    if loss_rank(pair.name) in (OTHERWISE_NAMED, STAND_IN) and not (counted and not line[start:end].isdigit()):
        return False
    if not line[start:end].lstrip("-").isdigit():
        return True
    if role_of(pair.name) == "reward" and pair.assigned and (len(words_of(pair.name)) > 1 or "|" in line[:start][-9:]):
        return True
    return (counted and (pair.assigned or pair.name.lower() == "loss")) or role_of(pair.name) == "loss_scale"


def _totals(line: str, begin: int) -> tuple[tuple[bool, Span], ...]:
    if "epochs" not in line.lower() and not re.search(r"max_|steps|iters", line):
        return ()
    found = re.compile(_TOTALS).finditer(line, begin)
    return tuple(
        (bool(total["epochs"]), total.span("total"))
        for total in found
        if not re.search(r"[A-Za-z] $", line[begin : total.start()])
    )
