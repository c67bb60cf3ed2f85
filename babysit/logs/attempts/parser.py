"""Parses one file's lines, in order, and splits them into attempts."""

import re
from dataclasses import field

from babysit.config.frameworks import known
from babysit.frozen import mutable, replace
from babysit.logs.attempts.attempt import AttemptState
from babysit.logs.attempts.caught import is_actor
from babysit.logs.attempts.deaths import OF_A_MISHAP, by_abort, by_exception, by_launcher, by_scheduler
from babysit.logs.attempts.echoes import Echoes
from babysit.logs.attempts.progress import BarFrame
from babysit.logs.attempts.tracebacks import OPENING
from babysit.logs.attempts.training import (
    ParsedLine,
    counts_of,
    frame_of,
    integer_at,
    is_stray_nan,
    is_training,
    take_line,
    without_side_number,
)
from babysit.logs.attempts.trials import Trials
from babysit.logs.line.fields import UNNAMED_LOSS
from babysit.logs.line.languages import in_english
from babysit.logs.line.layout import Layout, Layouts
from babysit.logs.line.literals import letters_of
from babysit.logs.line.markers import MARKERS, SLOW_PATTERN
from babysit.logs.line.outline import Outline
from babysit.logs.line.prefilter import Patterns
from babysit.logs.line.prefixes import seconds_of
from babysit.logs.line.tables import Tables
from babysit.logs.line.wording import is_running_text
from babysit.model.log import ATTEMPT_MARKER, CHAINED, Digest, EarlierAttempt, Evidence
from babysit.regexes import TOO_SLOW

Matches = dict[str, dict[str, str | None]]  # the groups, by key

LONGEST_LINE = 4000

_OVERLAP = 500  # of the windows in which a longer line is searched
_MOST_EARLIER = 20
_BANNER_LINES = 6
_HEADING_LINES = 4
_MOST_GLUED = 50
_MOST_LABELS = 64
_TASK_LABEL = re.compile(r" {0,3}\d{1,4}: ")
_SURE_LABEL = "[default:0]:"  # one that nothing else can be taken for
_OWN_NOTE = "[babysit] "  # how the hook's lines begin; they speak of NaN and steps, but are not the job's
_REPEATED = r" \[repeated \d+x across cluster\].*"  # Ray's note on a line that several workers printed
_WRAPPED = " " * 20  # how the rest of a bar begins, where rich has wrapped it


@mutable
class ParsedLog:
    """What has been read of one file: its current attempt, the earlier ones, and what the next line needs."""

    attempt: AttemptState = field(default_factory=AttemptState)
    earlier: list[EarlierAttempt] = field(default_factory=list)
    trials: Trials = field(default_factory=Trials)
    tables: Tables = field(default_factory=Tables)
    outline: Outline = field(default_factory=Outline)
    echoes: Echoes = field(default_factory=Echoes)
    banner: list[str] = field(default_factory=list)  # the letters of the file's first lines
    banner_again: list[str] = field(default_factory=list)  # those that have come again since an error
    before: str = ""  # the latest message that was not blank
    latest: Evidence | None = None
    lines_seen: int = 0
    ranked: bool = False  # its lines have not all had the same rank's label
    first_rank: str | None = None
    task_labels: list[str] = field(default_factory=list)  # such as srun's `0: `
    under_bar: bool = False  # the latest line was a bar, or was wrapped from one
    skipped: bool = False  # lines were passed over since the latest one of training

    def begin(self, attempt: AttemptState) -> None:
        """Makes `attempt` the current one, and keeps a summary of the one before."""
        self.earlier = [*self.earlier[1 - _MOST_EARLIER :], self.attempt.summarise()]
        self.attempt, self.banner_again = attempt, []

    def digest(self, last_line: int) -> Digest:
        """All that was read up to this line, as frozen data."""
        attempt = self.attempt.freeze(last_line)
        if self.latest and (self.latest.line or 0) >= attempt.first_line:
            attempt = replace(attempt, last_words=self.latest)
        return Digest(attempt=attempt, earlier=tuple(self.earlier), trials=tuple(self.trials.ended))


class LogParser:
    """Adds lines to a `ParsedLog`."""

    def __init__(self, parsed: ParsedLog, file: str, patterns: Patterns, layouts: Layouts) -> None:
        self._parsed = parsed
        self._file = file
        self._patterns = patterns
        self._layouts = layouts

    def skip(self) -> None:
        """Notes that lines are being passed over."""
        self._parsed.skipped, self._parsed.under_bar = True, False
        self._parsed.attempt.death = None

    def take(self, text: str, number: int, readable: int | None = None) -> None:
        """Parses one line. Its numbers are read from the first `readable` characters only."""
        if text.startswith(_OWN_NOTE) or (ATTEMPT_MARKER in text and self._launch(text, number)):
            return
        if "x across cluster]" in text:
            text = re.sub(_REPEATED, "", text)
        evidence = Evidence(file=self._file, line=number, text=text[:LONGEST_LINE])
        rest = _without_bar_art(text[:LONGEST_LINE][:readable])
        layout = self._layouts.of(rest)
        rank = _rank(rest, layout)
        if label := self._hidden_label(rest, layout):
            rank, rest = label.strip(" :"), _SURE_LABEL + rest[len(label) :]
            layout = self._layouts.of(rest)
        message = rest[layout.prefix.starts[-1] :]
        attempt = self._parsed.attempt
        if attempt.death and not attempt.death.take(
            text, attempt.advances, bool(attempt.tracebacks.open) or is_actor(rank)
        ):
            attempt.death = None
        self._parsed.lines_seen += 1
        self._parsed.latest = evidence
        advances = self._parsed.attempt.advances
        pieces = [(rest, layout)]
        while layout.end < len(rest) < LONGEST_LINE and len(pieces) < _MOST_GLUED and rest[layout.end :].strip():
            rest = rest[layout.end :]
            layout = self._layouts.of(rest)
            pieces.append((rest, layout))
        said = evidence.text
        if not (layout.values or layout.bar) and (notice := in_english(rest)) != rest:
            said = notice
        candidates = self._patterns.candidates(said)
        matches = self._patterns.matches(candidates, said, pieces) if candidates else {}
        for key in [key for key, groups in matches.items() if TOO_SLOW in groups and key in MARKERS]:
            del matches[key]
            matches[SLOW_PATTERN] = {"marker": key}
        if matches and not attempt.tracebacks.open:
            generated = is_running_text(text) if readable == 0 else self._parsed.echoes.is_a_models_text(*pieces[-1])
            matches = _of_rules(matches) if generated else matches
        relaunched = matches.pop("launched", None) is not None and self._parsed.attempt.alarmed
        if relaunched or ("resumed" in matches and advances and _starts_again(self._parsed.attempt, text)):
            self._parsed.begin(self._parsed.attempt.successor(number))
        for piece, layout in pieces:
            if len(pieces) > 1:
                rank = rank if piece.startswith(_SURE_LABEL) else _rank(piece, layout) or rank
            self._take_piece(piece[: layout.end], layout, rank, evidence)
            if piece[layout.prefix.starts[-1] : layout.end].strip():
                self._parsed.before = piece[: layout.end]
        if self._parsed.attempt.following:
            self._parsed.attempt.follow(message, rank)
        if matches:
            self._take_matches(matches, *pieces[-1], rank, evidence, self._parsed.attempt.advances != advances)
        if len(text) > LONGEST_LINE:
            self._search_long_line(text, number)

    def _hidden_label(self, text: str, layout: Layout) -> str | None:
        """`0: loss 0.5` may be step 0, but not in a log where srun has put `0: ` before other lines."""
        label, labels = _TASK_LABEL.match(text), self._parsed.task_labels
        if label is None:
            return None
        if layout.prefix.rank is None:
            return label[0] if label[0] in labels else None
        if label[0] not in labels and len(labels) < _MOST_LABELS:
            labels.append(label[0])
        return None

    def _launch(self, text: str, number: int) -> bool:
        before, _, after = text.partition(ATTEMPT_MARKER)
        if before.strip() or not after.split():
            return False
        parsed, launch_id = self._parsed, after.split()[0]
        if launch_id != parsed.attempt.launch_id:
            if parsed.lines_seen or parsed.attempt.launch_id:
                parsed.begin(AttemptState(parsed.attempt.number + 1, number))
            parsed.attempt.launch_id, parsed.trials, parsed.tables = launch_id, Trials(), Tables()
            parsed.echoes = Echoes()
        return True

    def _take_piece(self, text: str, layout: Layout, rank: str | None, evidence: Evidence) -> None:
        parsed = self._parsed
        attempt = parsed.attempt
        if parsed.lines_seen == 1:
            parsed.first_rank = rank
        parsed.ranked = parsed.ranked or rank != parsed.first_rank
        if self._take_traceback(text, layout, rank, evidence):
            return
        clock = text[slice(*layout.prefix.clock)] if layout.prefix.clock else None
        if layout.header:
            parsed.tables.remember(layout.header)
        elif layout.may_be_row and parsed.tables.headers and not layout.trains:
            begin, end = layout.prefix.starts[-1], layout.bar.start if layout.bar else len(text)
            if row := parsed.tables.spell_out(text[begin:end]):
                text = f"{row} {text[end:]}"
                layout = self._layouts.of(text)
        if (parsed.outline.parents or text.endswith(":")) and (
            entry := parsed.outline.spell_out(text[layout.prefix.after_rank :])
        ):
            text, layout = entry, self._layouts.of(entry)
        if not layout.values and _is_value_of(parsed.before, text):
            text = f"{parsed.before} {text.strip()}"
            layout = self._layouts.of(text)
        under_bar = parsed.under_bar and text.startswith(_WRAPPED) and not layout.bar
        parsed.under_bar = under_bar or layout.bar is not None
        # PyTorch labels a traceback with its rank only if it is fatal; a launcher labels training lines too.
        if attempt.flushing and (rank is not None) == layout.trains and layout.bar is None:
            attempt.flushing = 0
        attempt.under_heading = _HEADING_LINES if layout.heads_evaluation else max(attempt.under_heading - 1, 0)
        if layout.values or layout.counters or layout.bar:
            counts, frame = counts_of(text, layout), frame_of(text, layout)
            if attempt.tracker.epoch_is_named:
                counts = [count for count in counts if count.name or count.unit != "epoch"]
            if not parsed.echoes.hides(attempt, text, layout, counts, parsed.before):
                self._take_numbers(
                    ParsedLine(text, layout, counts, frame, rank, clock, evidence, under_bar, parsed.skipped)
                )
            return
        parsed.echoes.take(text, layout)
        if layout.evaluates and attempt.training_kinds:
            attempt.evaluated_at = attempt.advances
        if parsed.lines_seen <= _BANNER_LINES or (attempt.alarmed and not parsed.ranked):
            self._take_banner(text, evidence)
        for of_epochs, span in layout.totals:
            if of_epochs:
                parsed.attempt.tracker.planned_epochs = integer_at(text, span)
            else:
                parsed.attempt.tracker.planned_steps = integer_at(text, span)

    def _take_traceback(self, text: str, layout: Layout, rank: str | None, evidence: Evidence) -> bool:
        """Whether the line is part of a traceback."""
        attempt = self._parsed.attempt
        tracebacks = attempt.tracebacks
        if rank and CHAINED in text:
            tracebacks.join(rank, text)
        if not (tracebacks.open or tracebacks.continues or OPENING in text or '  File "' in text or "ray::" in text):
            tracebacks.explain_graph_error(text, self._parsed.before)
            return False
        tracebacks.caught.rewarded = attempt.readings.has_reward
        # A traceback that was cut short must not swallow the training that follows it.
        training = bool(layout.trains and layout.counters)
        training = training and not tracebacks.quotes_source(text, layout.prefix, rank)
        if training or not tracebacks.take(text, layout.prefix, rank, evidence, attempt.advances, self._parsed.before):
            tracebacks.continues = False
            return False
        attempt.alarm(traceback=True, ranked=rank is not None and not is_actor(rank))
        if tracebacks.found and (ended := tracebacks.found[-1][0]).evidence is evidence:
            attempt.death = by_exception(attempt.death, ended, attempt.advances, attempt.training_kinds)
            if tracebacks.caught.all_routine:
                attempt.failed, attempt.stragglers, attempt.flushing = False, 0, 0
        return True

    def _take_numbers(self, line: ParsedLine) -> None:
        parsed = self._parsed
        attempt = parsed.attempt
        if line.layout.trains and line.layout.values[0].name == UNNAMED_LOSS:
            line = without_side_number(attempt, line)
        trains = is_training(attempt, line)
        if trains and is_stray_nan(attempt, line):
            return
        if trains or (line.frame and line.frame.purpose == "training" and not line.layout.evaluates):
            stopped = attempt.failed or (attempt.alarmed and not parsed.ranked) or attempt.just_said("finished")
            interrupted = stopped or attempt.just_said("resumed")
            move = attempt.tracker.goes_back(line.counts, line.layout.kind, interrupted, line.skipped)
            if move == "stale" or (move == "back" and attempt.flushing):
                attempt.flushing = max(attempt.flushing - 1, 0)
                return
            # Lines of a kind that the log has yet to show were in a buffer, while a bar ran ahead of them.
            death = attempt.sure_death
            flushed = death and not line.frame and line.layout.kind not in death.kinds
            if move == "back" and not flushed:
                announced = attempt.tracker.announced
                parsed.begin(attempt.successor(line.evidence.line or 0))
                if announced is not None and not any(count.unit == "epoch" for count in line.counts):
                    tracker = parsed.attempt.tracker
                    tracker.epoch = tracker.first_epoch = announced
                    tracker.max_epochs = attempt.tracker.max_epochs
            parsed.skipped = parsed.skipped and not trains and bool(attempt.training_kinds)
        elif line.frame and _bar_starts_over(attempt, line.frame):
            parsed.begin(attempt.successor(line.evidence.line or 0))
        elif line.frame and not attempt.training_kinds:
            parsed.skipped = False
        attempt, advances = parsed.attempt, parsed.attempt.advances
        take_line(attempt, line, trains)
        # tqdm draws at once, unlike Keras. Ray relays even that late.
        unbuffered = line.frame is not None and line.frame.elapsed is not None and not is_actor(line.rank)
        if attempt.death and attempt.advances > advances and not attempt.death.explains(line.clock, unbuffered):
            attempt.death = None

    def _take_banner(self, text: str, evidence: Evidence) -> None:
        """A script that prints its first lines again after an error has been started again."""
        parsed, letters = self._parsed, letters_of(text).decode()[:80]
        noise = ("warn", "error", "exception", "nohup", *known().log.tags)
        opens = len(letters) >= 10 and not parsed.attempt.advances and not any(word in letters for word in noise)
        if (
            opens
            and parsed.attempt.death
            and parsed.attempt.death.may_be_caught
            and not parsed.banner
            and parsed.attempt.number == 1
        ):
            # The script's first words stand below its exception, and only there. So they waited in a buffer.
            parsed.attempt.death.sure = parsed.attempt.death.sure or not re.search(OF_A_MISHAP, text)
        if parsed.lines_seen <= _BANNER_LINES and not parsed.attempt.failed:
            if opens:
                parsed.banner.append(letters)
        elif letters in parsed.banner and letters not in parsed.banner_again:
            parsed.banner_again.append(letters)
            if parsed.attempt.death and letters == parsed.banner[0]:
                parsed.attempt.death.started_again = True
            # A rank that starts late repeats much of the banner too, but not the launcher's first line.
            sure = (parsed.attempt.failed and parsed.attempt.advances) or parsed.banner_again[0] == parsed.banner[0]
            if len(parsed.banner_again) >= 2 and sure:
                parsed.begin(parsed.attempt.successor(evidence.line or 0))

    def _take_matches(
        self,
        matches: Matches,
        text: str,
        layout: Layout,
        rank: str | None,
        evidence: Evidence,
        advanced: bool,
    ) -> None:
        attempt = self._parsed.attempt
        if trial := matches.pop("trial", None):
            clock = seconds_of(text[slice(*layout.prefix.clock)]) if layout.prefix.clock else None
            turn = self._parsed.trials.take(trial, clock, evidence, attempt)
            if turn == "ended soundly":
                attempt.advance(evidence, on_bar=False)
                attempt.death = None
            elif turn == "began" and (attempt.advances or attempt.alarmed):
                self._parsed.begin(attempt := attempt.successor(evidence.line or 0))
        if (cancelled := matches.pop("cancelled", None)) is not None and not attempt.sure_death:
            last_clock = attempt.paces["any"].clock if "any" in attempt.paces else None
            attempt.death = by_scheduler(cancelled.get("time"), attempt.advances, attempt.training_kinds, last_clock)
        if (exited := matches.pop("exited", None)) is not None:
            if exited.get("abort") is None:
                of_an_error = exited.get("status") is not None
                attempt.death = by_launcher(attempt.death, attempt.advances, attempt.training_kinds, of_an_error)
            first_words = exited.get("abort") is not None or "libc++abi" in text
            if first_words and not attempt.death:
                attempt.death = by_abort(attempt.advances, attempt.training_kinds, silent=not self._parsed.banner)
        if matches.pop("tuned", None) is not None:
            attempt.hits.pop("finished", None)
        if "carrying_on" in matches and attempt.death and attempt.death.may_be_caught:
            attempt.death = None
        for key, groups in matches.items():
            if key in ("finished", "done") and self._parsed.echoes.only_quotes(attempt, layout):
                continue
            if key == "finished" and groups.get("count") != groups.get("limit"):
                continue
            attempt.take_hit(key, groups, evidence, rank)
            if key == "finished":
                attempt.redraws = 1
            elif key not in MARKERS and (not layout.values or not advanced):
                attempt.alarm(traceback=False, ranked=rank is not None)

    def _search_long_line(self, text: str, number: int) -> None:
        for start in range(LONGEST_LINE - _OVERLAP, len(text) - _OVERLAP, LONGEST_LINE - _OVERLAP):
            window = text[start : start + LONGEST_LINE]
            matches = self._patterns.matches(self._patterns.candidates(window), window, [])
            for key, groups in (_of_rules(matches) if matches and is_running_text(window) else matches).items():
                if key not in MARKERS:
                    self._parsed.attempt.take_hit(key, groups, Evidence(file=self._file, line=number, text=window))


def _of_rules(matches: Matches) -> Matches:
    """Without clues and markers, whose words any text may hold. A rule's own match may be an error glued to it."""
    return {key: groups for key, groups in matches.items() if "/" not in key and key not in MARKERS}


def _is_value_of(before: str, text: str) -> bool:
    """Whether a loss was named on one line, and its value printed on the next."""
    if not before.endswith((":", "=", "oss")) or not re.search(r"(?i)loss( is)? ?[:=]?$", before[-12:]):
        return False
    return bool(re.fullmatch(r"\s*(tensor\()?-?(\d+\.\d+(e[-+]\d+)?|nan)(,.*\)|\))?", text))


def _starts_again(attempt: AttemptState, resumed: str) -> bool:
    """A checkpoint is also loaded for a last test, so without an error before it the script must say "resume"."""
    return attempt.alarmed or (bool(attempt.training_kinds) and "resum" in resumed.lower())


def _bar_starts_over(attempt: AttemptState, frame: BarFrame) -> bool:
    """A bar that counts the whole run's steps is drawn from 0 again only by another launch."""
    bar = attempt.tracker.bar
    if bar is None or not (attempt.tracker.fractional and bar.trusted and frame.purpose == "unnamed"):
        return False
    return frame.at == 0 < bar.at != bar.total and frame.total == bar.total and attempt.failed and not attempt.flushing


def _rank(text: str, layout: Layout) -> str | None:
    span = layout.prefix.rank
    return text[span[0] : span[1]].strip(" :|") if span else None


def _without_bar_art(text: str) -> str:
    """The drawn part of a tqdm bar would give every frame a layout of its own."""
    start = text.find("%|")
    end = text.find("|", start + 2) if start > 0 else -1
    return text[: start + 2] + text[end:] if end > 0 else text
