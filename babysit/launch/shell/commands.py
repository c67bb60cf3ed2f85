"""Lists the commands of a shell script, each with its words, folder and environment. Nothing is executed."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from babysit.frozen import frozen, replace
from babysit.launch.shell.values import UNKNOWN, ShellScope, Value, plain, stand_in, text_of
from babysit.launch.shell.words import ShellSyntaxError, Token, tokenize

_LARGEST_SCRIPT = 200_000
_OPENS = {"if": "if", "case": "case", "for": "loop", "while": "loop", "until": "loop", "select": "loop", "{": "group"}
_DECLARATIONS = ("export", "local", "declare", "readonly", "typeset")
_TESTS = ("[", "[[", "test", "grep", "command", "which", "ls")


@dataclass(frozen=True)
class Word:
    """One word of a command, after expansion."""

    chars: Value
    token: Token  # what it was expanded from

    @property
    def text(self) -> str:
        return text_of(self.chars)


@frozen
class ShellCommand:
    """One simple command of a script, expanded, with the folder and environment in which it would run."""

    words: tuple[Word, ...]
    cwd: str
    env: dict[str, str]  # what the script adds to the environment
    redirects: tuple[tuple[Token, str], ...]  # the operator and its file
    piped: bool  # into the next command
    backgrounded: bool
    repeated: bool  # it stands in a loop
    function: str | None  # whose body it stands in

    @property
    def argv(self) -> tuple[str, ...]:
        return tuple(word.text for word in self.words)

    @property
    def spelled(self) -> str:
        """The command's words as the script has them, before expansion."""
        return " ".join(token.text for token in dict.fromkeys(word.token for word in self.words))


@dataclass
class _Block:
    kind: str
    before: ShellScope
    name: str | None = None
    changed: set[str] = field(default_factory=set)


def read_script(path: Path) -> str | None:
    """Returns a script's text. None if it is too large, is no regular file or cannot be read."""
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= _LARGEST_SCRIPT:
            return path.read_bytes().decode(errors="surrogateescape")
    return None


def commands_of(text: str, name: str, arguments: Sequence[str], cwd: str, env: Mapping[str, str]) -> list[ShellCommand]:
    """Returns the commands of shell text in the order written, without assignments and builtins such as `cd`.

    `name` is the script's $0. Raises ShellSyntaxError.
    """
    scope = ShellScope(cwd, name, tuple(map(plain, arguments)), {key: (plain(value),) for key, value in env.items()})
    reader = _Reader(scope, env)
    reader.read(text)
    return reader.commands


class _Reader:
    def __init__(self, scope: ShellScope, env: Mapping[str, str]) -> None:
        self.commands: list[ShellCommand] = []
        self._scope = scope
        self._inherited = env
        self._exported: set[str] = set()
        self._blocks: list[_Block] = []
        self._function: str | None = None  # its name was read, and its body comes next
        self._sourcing = False

    def read(self, text: str) -> None:
        tokens = [*tokenize(text), Token("\n", len(text))]
        pending: list[Token] = []
        uncertain = in_test = False  # whether the command at hand depends on how an earlier one went
        for at, token in enumerate(tokens):
            in_test = token.text == "[[" or (in_test and token.text not in ("]]", "\n"))
            if token.parts is not None or in_test or "<" in token.text or ">" in token.text:
                if pending or not self._keyword(token.text):
                    pending.append(token)
                if token.text == "{" and len(pending) == 3 and pending[0].text == "function":
                    self._function, pending = pending[1].text, []
                    self._keyword("{")
            elif token.text == "(" and pending and tokens[at + 1].text == ")":
                self._function, pending = pending[-1].text, []
            elif token.text == "(":
                self._open("subshell")
            elif token.text == ")" and (self._function or (self._blocks and self._blocks[-1].kind == "case")):
                pending = []  # a function's name or a pattern
            elif pending or token.text != "\n":
                tests = bool(pending) and (pending[0].text in _TESTS or pending[0].text.startswith("(("))
                if uncertain:
                    self._open("if")
                self._command(pending, ending=token.text)
                if uncertain:
                    self._close()
                uncertain = token.text == "||" or (token.text == "&&" and (tests or uncertain))
                pending = []
                if token.text == ")":
                    self._close()
                elif token.text.startswith(";;"):
                    self._next_branch()

    def _keyword(self, word: str) -> bool:
        """Whether the word is used up. `for` and `case` stay, since the words after them are no command."""
        if word in _OPENS:
            self._open(_OPENS[word])
        elif word in ("fi", "esac", "done", "}"):
            self._close()
        elif word in ("else", "elif"):
            self._next_branch()
        elif word not in ("then", "do", "!"):
            return False
        return word not in ("for", "select", "case")

    def _open(self, kind: str) -> None:
        before = replace(self._scope, variables=dict(self._scope.variables))
        self._blocks.append(_Block("function" if self._function else kind, before, self._function))
        if self._function:
            self._scope.arguments, self._function = None, None

    def _next_branch(self) -> None:
        if self._blocks:
            block, scope = self._blocks[-1], self._scope
            block.changed |= {name for name, now in scope.variables.items() if block.before.variables.get(name) != now}
            block.changed |= {"@"} if scope.arguments != block.before.arguments else set()
            self._scope = replace(block.before, variables=dict(block.before.variables))

    def _close(self) -> None:
        """What a block that may not have run has set is unknown after it."""
        if self._blocks and self._blocks[-1].kind != "group":
            self._next_branch()
        block = self._blocks.pop() if self._blocks else None
        if block and block.kind != "subshell":
            self._scope.variables |= dict.fromkeys(block.changed - {"@"})
            if "@" in block.changed and block.kind != "function":
                self._scope.arguments = None

    def _command(self, tokens: list[Token], *, ending: str) -> None:
        scope, redirects = self._scope, []
        words: list[Word] = []
        assigned: dict[str, tuple[Value, ...] | None] = {}
        rest = iter(tokens)
        for token in rest:
            declares = bool(words) and words[0].text in _DECLARATIONS
            if token.parts is None:
                redirects.append((token, text_of(scope.fields(next(rest, token), split=False)[0])))
            elif (declares or not words) and (match := re.match(r"([A-Za-z_]\w*)(\[.*?\])?(\+?)=", token.text)):
                assigned[match[1]] = None if match[2] else self._assigned(match[1], token, len(match[0]), match[3])
            else:
                words += [Word(chars, token) for chars in scope.fields(token)]
        argv = [word.text for word in words]
        if not argv or argv[0] in _DECLARATIONS:
            scope.variables |= assigned
            self._exported |= {*assigned, *argv[1:]} if argv[:1] == ["export"] else set(assigned) & {*self._inherited}
        elif not self._builtin(words) and not self._sourcing:
            values = {name: scope.variables.get(name) for name in self._exported} | assigned
            self.commands.append(
                ShellCommand(
                    words=tuple(words),
                    cwd=scope.cwd,
                    env={name: text_of(value[0]) if value else stand_in(name) for name, value in values.items()},
                    redirects=tuple(redirects),
                    piped=ending in ("|", "|&"),
                    backgrounded=ending == "&",
                    repeated=any(block.kind == "loop" for block in self._blocks),
                    function=next((block.name for block in self._blocks if block.name), None),
                )
            )

    def _assigned(self, name: str, token: Token, skip: int, adds: str) -> tuple[Value, ...] | None:
        parts = (token.parts or ())[skip:]
        before = self._scope.variables.get(name, ()) if adds else ()
        if before is None:
            return None
        if parts and parts[0].kind == "array":
            padded = " " * parts[0].start + parts[0].text  # so that positions hold
            values = (*before, *(value for item in tokenize(padded) for value in self._scope.fields(item)))
        else:
            value = self._scope.fields(replace(token, parts=parts), split=False)[0]
            values = ((*(before[0] if before else ()), *value), *before[1:])
        return tuple(plain(text_of(value)) for value in values) if self._sourcing else values

    def _builtin(self, words: list[Word]) -> bool:
        scope = self._scope
        name, *rest = (word.text for word in words)
        if name in ("cd", "pushd", "popd"):
            _change_folder(scope, name, rest)
        elif name in ("for", "select", "read", "getopts", "let", "mapfile"):
            scope.variables |= dict.fromkeys(re.split(r"\W", word)[0] for word in (rest[:1] if name == "for" else rest))
        elif name == "unset":
            scope.variables |= dict.fromkeys(rest, ())
        elif name == "shift":
            count = rest[0] if rest else "1"
            scope.arguments = scope.arguments[int(count) :] if scope.arguments is not None and count.isdigit() else None
        elif name == "set" and "--" in rest:
            scope.arguments = tuple(word.chars for word in words[rest.index("--") + 2 :])
        elif name in ("source", ".") and rest:
            self._source(Path(scope.cwd, rest[0]))
        else:
            return name == "case"
        return True

    def _source(self, path: Path) -> None:
        """Only for the variables that it sets."""
        if not self._sourcing and (text := read_script(path)):
            self._sourcing, depth = True, len(self._blocks)
            with suppress(ShellSyntaxError):
                self.read(text)
            while len(self._blocks) > depth:
                self._close()
            self._sourcing = False


def _change_folder(scope: ShellScope, name: str, arguments: list[str]) -> None:
    before, places = scope.cwd, [word for word in arguments if word == "-" or not word.startswith("-")]
    if name == "popd" and scope.pushed:
        scope.cwd, scope.pushed = scope.pushed[-1], scope.pushed[:-1]
    elif places[:1] == ["-"]:
        scope.cwd = scope.previous_cwd or before
    elif places and UNKNOWN not in places[0]:
        scope.cwd = os.path.normpath(os.path.join(before, places[0]))
    scope.pushed += (before,) if name == "pushd" else ()
    scope.previous_cwd = before
