"""Follows a path through a script, to see what is done with it: loaded, saved to, searched, or built upon."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from babysit.config.frameworks import known
from babysit.frozen import replace
from babysit.launch.script.invocation import Invocation, Setting
from babysit.launch.script.source import Function, Source, initialisers, last_name, parameters, receiver

_UNCHANGED = (
    r"Path|PurePath|str|fspath|abspath|realpath|normpath|expanduser|expandvars|to_absolute_path|resolve|absolute"
    r"|as_posix|r?strip|lower|sorted|list|max|min|next|reversed|pop|cast|BytesIO|check_file"
)
_SEARCHES = r"i?glob|rglob|iterdir|listdir|scandir|walk|get_last_checkpoint|latest_checkpoint"
_LOADS = r"_?(load|restore|resume)\w*|read(line|_text|_bytes)?|\w+_(load|restore)"
_SAVES = r"_?save\w*|dump|write(_text|_bytes)?|ModelCheckpoint|\w+_save"
_PROGRESS = r"(?i).*(optim|epoch|step|iter).*|opt(_state\w*)?"
_POSITION = r"start(_(step|epoch|iter))?|(global_|last_)?(step|epoch)"
_SAME_CONTENTS = ("load", "loads", "int", "strip", "split", "item")
_MOST_STEPS = 400


@dataclass(frozen=True)
class Form:
    """How a value relates to the path that is followed."""

    below: str = ""  # a glob pattern: it lies inside that path
    relation: str = "same"  # or: parent, name (its last part), nested (under another folder), contents


@dataclass(frozen=True)
class Use:
    """One thing that the script does with the path that is followed."""

    # load, trainer (handed to a library's loop), save, derive, progress (a step or optimizer is taken from
    # its contents), key (of its contents), compare, isfile, isdir, or pass (to code that was not read)
    kind: str
    form: Form
    node: ast.AST
    word: str = ""


def reads_of(invocation: Invocation, setting: Setting) -> list[ast.AST]:
    """Returns the expressions in which the script reads a setting."""
    source, name = invocation.source, setting.key.rpartition(".")[2]
    holder = setting.option.holder if setting.option else None
    if isinstance(holder, ast.Call | ast.Compare | ast.Subscript):
        return [holder]
    lookups = [source.parent[text] for text in source.strings.get(name, ())]
    nodes = [*source.attributes.get(name, ()), *lookups]
    found = [node for node in nodes if invocation.read_by(node) is setting]
    return [*found, *(_reads_of_variable(source, name, holder) if holder else ())]


def _reads_of_variable(source: Source, name: str, binding: ast.AST) -> list[ast.Name]:
    """The reads that one assignment or parameter can reach."""
    scope = source.scope(binding)
    statement = next((up for up in source.ancestors(binding) if isinstance(up, ast.stmt)), None)
    block = statement if isinstance(binding, ast.arg) else statement and source.parent.get(statement)
    line = getattr(binding, "lineno", 0)
    siblings: list[ast.stmt] = next(
        (body for _, body in ast.iter_fields(block or binding) if _holds(body, statement, binding)), []
    )
    replaced = [source.parent[target] for target, _ in source.assignments.get(name, ()) if target.lineno > line]
    until = min((node.end_lineno or 0 for node in siblings if node in replaced), default=1 << 30)
    ends = (statement.end_lineno or 0, statement.end_col_offset or 0) if isinstance(statement, ast.Assign) else (0, 0)
    found = []
    for read in source.names.get(name, ()):
        inner = source.scope(read)
        if inner is scope:
            found += [read] if ends < (read.lineno, read.col_offset) and line <= read.lineno <= until else []
        elif (
            isinstance(inner, Function)
            and scope
            and (isinstance(scope, ast.Module) or scope in source.ancestors(inner))
        ):
            shadowed = name in (arg.arg for arg in parameters(inner)) or any(
                source.scope(value) is inner for value in source.values_of(read)
            )
            found += [] if shadowed else [read]
    return found


def _holds(body: object, statement: ast.AST | None, binding: ast.AST) -> bool:
    if not isinstance(body, list) or not body:
        return False
    return isinstance(body[0], ast.stmt) if isinstance(binding, ast.arg) else statement in body


class Flow:
    """The uses of a value, followed from `starts` through assignments, calls and returns."""

    def __init__(self, source: Source, starts: Iterable[ast.AST], form: Form = Form()) -> None:
        self.uses: list[Use] = []
        self._source = source
        self._queue: list[tuple[ast.AST, Form]] = []
        self._seen: set[tuple[ast.AST, Form]] = set()
        self._go(starts, form)
        for node, shape in islice(self._queue, _MOST_STEPS):
            self._follow(node, shape)

    def of_kind(self, *kinds: str) -> list[Use]:
        """Returns the uses of any of these kinds."""
        return [use for use in self.uses if use.kind in kinds]

    def _go(self, nodes: Iterable[ast.AST], form: Form) -> None:
        for node in nodes if form.below.count("/") < 4 else ():
            if (node, form) not in self._seen:
                self._seen.add((node, form))
                self._queue.append((node, form))

    def _note(self, kind: str, form: Form, node: ast.AST, word: str = "") -> None:
        self.uses.append(Use(kind, form, node, word))

    def _follow(self, node: ast.AST, form: Form) -> None:
        up = self._source.parent.get(node)
        if isinstance(up, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            for target in up.targets if isinstance(up, ast.Assign) else [up.target]:
                self._bind(target, form)
        elif isinstance(up, ast.withitem) and up.optional_vars:
            reads = self._source.names.get(last_name(up.optional_vars), ())
            self._go([read for read in reads if self._source.entered_as(read) is node], form)
        elif isinstance(up, ast.Return) and isinstance(function := self._source.scope(up), Function):
            self._go(self._source.callers(function), form)
        elif isinstance(up, ast.BoolOp) or (isinstance(up, ast.IfExp) and node is not up.test):
            self._go([up], form)
        elif isinstance(up, ast.Call | ast.keyword):
            self._passed(node, up, form)
        elif form.relation == "contents":
            self._unpacked(node, up, form)
        elif isinstance(up, ast.Attribute):
            self._member(up, form)
        elif isinstance(up, ast.Compare):
            for word in (part.value for part in ast.walk(up) if isinstance(part, ast.Constant)):
                if isinstance(word, str):
                    self._note("compare", form, up, word)
        elif isinstance(up, ast.BinOp) and isinstance(up.op, ast.Div):
            self._joined(up, form, [up.left, up.right], node)
        elif isinstance(up, ast.BinOp) and isinstance(up.op, ast.Add) and node is up.left:
            self._appended(up, form, self._pattern(up.right))
        elif isinstance(up, ast.FormattedValue) and isinstance(text := self._source.parent[up], ast.JoinedStr):
            self._formatted(text, text.values.index(up), form)
        elif isinstance(up, ast.Subscript) and node is up.value:
            self._go([up], form)
        elif isinstance(up, ast.comprehension) and node is up.iter:
            self._go([self._source.parent[up]], form)
        elif isinstance(up, ast.For) and node is up.iter:
            self._bind(up.target, form)

    def _bind(self, target: ast.AST, form: Form) -> None:
        if isinstance(target, ast.Name | ast.arg):
            name = target.id if isinstance(target, ast.Name) else target.arg
            self._go(_reads_of_variable(self._source, name, target), form)
            if form.relation == "contents" and re.fullmatch(_POSITION, name):
                self._note("progress", form, target)
        elif isinstance(target, ast.Attribute):
            self._go(self._source.attributes.get(target.attr, ()), form)
        elif isinstance(target, ast.Tuple) and form.relation == "contents":
            for name in map(last_name, target.elts):
                if re.fullmatch(f"{_PROGRESS}|start", name):
                    self._note("progress", form, target)

    def _unpacked(self, node: ast.AST, up: ast.AST | None, form: Form) -> None:
        if isinstance(up, ast.Attribute) and isinstance(call := self._source.parent[up], ast.Call) and call.args:
            up, key = call, str(self._source.constant(call.args[0]))
        else:
            key = last_name(up) if isinstance(up, ast.Subscript) else ""
        if up and key:
            self._note("key", form, up, key)
        if isinstance(up, ast.Attribute) and up.attr in _SAME_CONTENTS:
            self._go([self._source.parent[up]], form)
        elif up and (re.fullmatch(_PROGRESS, key) or (key and self._starts_the_count(up))):
            self._note("progress", form, up)
        elif isinstance(up, ast.Tuple) or (isinstance(up, ast.BinOp) and isinstance(up.right, ast.Constant)):
            self._go([up], form)

    def _starts_the_count(self, node: ast.AST) -> bool:
        """As in `start = state["n"] + 1` and `range(state["n"], steps)`."""
        up = self._source.parent.get(node)
        if isinstance(up, ast.BinOp):
            return self._starts_the_count(up)
        if isinstance(up, ast.Assign):
            return re.fullmatch(_POSITION, last_name(up.targets[0])) is not None
        return isinstance(up, ast.Call) and last_name(up) == "range" and len(up.args) > 1 and node is up.args[0]

    def _member(self, member: ast.Attribute, form: Form) -> None:
        call = self._source.parent[member]
        if member.attr in ("parent", "parents", "with_name", "with_suffix", "replace"):
            self._leave(member, form)
        elif member.attr == "name" and not form.below:
            self._go([member], Form(relation="name"))
        elif isinstance(call, ast.Call) and call.func is member:
            if member.attr == "joinpath":
                self._joined(call, form, [member, *call.args], member)
            else:
                self._called(call, form, self._pattern(call.args[0]) if call.args else "*")

    def _leave(self, node: ast.AST, form: Form) -> None:
        if form.below:
            self._go([node], replace(form, below=form.below.rpartition("/")[0]))
        else:
            self._note("derive", form, node)
            self._go([node], Form(relation="parent"))

    def _passed(self, node: ast.AST, up: ast.Call | ast.keyword, form: Form) -> None:
        call = up if isinstance(up, ast.Call) else self._source.parent[up]
        if not isinstance(call, ast.Call) or node is call.func:
            return
        name, keyword = last_name(call), up.arg if isinstance(up, ast.keyword) else None
        at = next((at for at, word in enumerate(call.args) if word is node), None)
        local = [
            function for function in self._source.functions.get(name, []) if call in self._source.callers(function)
        ]
        resumes = keyword in known().script.resume_keywords
        if resumes and receiver(call) == "trainer" and "Trainer" not in self._source.classes:
            local = []
        if cls := self._source.classes.get(name):
            local = initialisers(cls)
            if not local:  # a dataclass
                self._go(self._source.attributes.get(keyword or "", ()), form)
        if local:
            for function in local:
                bound = (arg for place, arg in enumerate(parameters(function)) if place == at or arg.arg == keyword)
                for parameter in bound:
                    self._bind(parameter, form)
        elif form.relation == "contents":
            if name == "load_state_dict" and re.fullmatch(_PROGRESS, receiver(call)):
                self._note("progress", form, call)
            if name in _SAME_CONTENTS:
                self._go([call], form)
        elif name in ("train", "fit", "Trainer") and (resumes or (name, at) == ("train", 0)):
            self._note("trainer", form, call)
        elif name in ("join", "Path") and len(call.args) > 1:
            self._joined(call, form, call.args, node)
        elif name in ("replace", "rename", "move") and call.args and node is call.args[-1]:
            self._note("save", form, call)
        elif name in ("dirname", "splitext"):
            self._leave(call, form)
        elif name == "basename" and not form.below:
            self._go([call], Form(relation="name"))
        else:
            self._called(call, form, "" if "glob" in name else "*")

    def _called(self, call: ast.Call, form: Form, searched: str) -> None:
        name = last_name(call)
        if name == "open":
            modes = [self._source.constant(word) for word in (*call.args, *(k.value for k in call.keywords))]
            if any(isinstance(mode, str) and re.fullmatch(r"[wax][bt+]*", mode) for mode in modes):
                self._note("save", form, call)
            else:
                self._go([call], form)
        elif re.fullmatch(_UNCHANGED, name):
            self._go([call], form)
        elif re.fullmatch(_SEARCHES, name):
            self._go([call], _inside(form, searched))
        elif name in ("isfile", "is_file", "isdir", "is_dir"):
            self._note(name.replace("_", ""), form, call)
        elif re.fullmatch(_LOADS, name):
            self._note("load", form, call, name)
            self._go([call], replace(form, relation="contents"))
        elif re.fullmatch(_SAVES, name):
            self._note("save", form, call)
        elif not re.fullmatch(r"print|exists|len|bool|isinstance|info|debug|warning|format|\w+with|\w*Error", name):
            self._note("pass", form, call, name)

    def _joined(self, whole: ast.AST, form: Form, parts: list[ast.expr], node: ast.AST) -> None:
        if parts[0] is node:
            self._go([whole], _inside(form, "/".join(map(self._pattern, parts[1:]))))
        elif form.relation == "name":
            # The script looks for that name in a folder of its own choosing.
            self._note("derive", form, whole)
            self._go([whole], Form())
        elif not form.below:
            self._go([whole], Form(relation="nested"))

    def _formatted(self, text: ast.JoinedStr, at: int, form: Form) -> None:
        if at == 0:
            self._appended(text, form, "".join(map(self._pattern, text.values[1:])))
        elif " " not in self._pattern(text) and not form.below:
            self._go([text], Form(relation="nested"))

    def _appended(self, whole: ast.AST, form: Form, tail: str) -> None:
        if tail.startswith("/"):
            self._go([whole], _inside(form, tail.strip("/") or "*"))
        elif form.below or not tail:
            self._go([whole], replace(form, below=form.below + tail))

    def _pattern(self, node: ast.expr) -> str:
        if isinstance(node, ast.JoinedStr):
            return "".join(map(self._pattern, node.values))
        text = self._source.constant(node)
        return text if isinstance(text, str) else "*"


def _inside(form: Form, pattern: str) -> Form:
    return replace(form, below="/".join(filter(None, [form.below, pattern])))
