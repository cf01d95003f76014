"""The framework's own parser, made to go on after an error so that all of them are reported."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from patchkit.agent.rehearsal.failures import plain
from patchkit.agent.rehearsal.json_values import explain, is_mangled
from patchkit.agent.rehearsal.report import Report
from patchkit.agent.rehearsal.secrets import MASK, is_secret

Parser: Any = argparse.ArgumentParser
_OWN = dict(vars(Parser))
_HOOKED = ("parse_args", "error", "_get_values", "_match_argument", "_get_option_tuples")
_FLAG = re.compile(r"--?[A-Za-z_][^=\s]*")
_MEND = "correct that in the command"


class _Stray(NamedTuple):
    flag: str
    after: str | None
    words: list[str]

    def follows(self, action: argparse.Action, values: Sequence[str]) -> bool:
        """The flag may be abbreviated, and may be one word with its value."""
        is_named = any(it.startswith(self.flag) for it in action.option_strings)
        return is_named and any(str(self.after).endswith(it) for it in values[-1:])


class Reader:
    """Takes argparse's place until the server's arguments are read, and then calls `then`."""

    def __init__(self, report: Report, then: Callable[[argparse.Namespace, Any], None]) -> None:
        self._report, self._then = report, then
        self._parser: Any = None
        self._required: list[argparse.Action] = []
        self._given: list[tuple[argparse.Action, list[str], str | None]] = []
        self._short_of_values: dict[argparse.Action, str] = {}
        self._ambiguous: dict[str, list[str]] = {}
        for name in _HOOKED:
            setattr(Parser, name, self._hook(name))

    def _hook(self, name: str) -> Callable[..., Any]:
        def method(parser: Any, *arguments: Any, **options: Any) -> Any:
            if {"--model", "--model-path"} & parser._option_string_actions.keys():
                self._parser = parser
                self._required += [it for it in parser._actions if it.required]
                for action in self._required:
                    action.required = False
            elif name.startswith("_"):
                return _OWN[name](parser, *arguments, **options)
            return getattr(self, name)(parser, *arguments, **options)

        return method

    def parse_args(self, parser: Any, args: Any = None, namespace: Any = None) -> Any:
        words = list(sys.argv[1:] if args is None else args)
        self._report.secrets.learn_words(words)
        parsed, extras = parser.parse_known_args(words, namespace)
        if self._parser is None:
            return _OWN["parse_args"](parser, words, namespace)
        for name in _HOOKED:
            setattr(Parser, name, _OWN[name])
        self._explain(parsed, words, extras)
        if missing := [it for it in self._required if getattr(parsed, it.dest) is None]:
            self.error(parser, f"the command lacks {', '.join(map(_name, missing))}")
        self._report.has_read_arguments = True
        self._then(parsed, self._parser)
        self._report.flush()
        return parsed

    def error(self, parser: Any, message: str) -> NoReturn:
        self._report.problem(message, _MEND)
        self._report.unchecked("the rest: the parser stops at that error")
        self._report.finish()

    def _get_values(self, parser: Any, action: argparse.Action, words: list[str]) -> Any:
        if is_secret(action.dest):
            self._report.secrets.add(words)
        value, refusal = argparse.SUPPRESS, self._short_of_values.pop(action, None)
        try:
            value = value if refusal else _OWN["_get_values"](parser, action, words)
        except Exception as error:
            refusal = plain(getattr(error, "message", None) or repr(error))
        self._given.append((action, words, refusal))
        return value

    def _match_argument(self, parser: Any, action: argparse.Action, pattern: str) -> Any:
        try:
            return _OWN["_match_argument"](parser, action, pattern)
        except argparse.ArgumentError as error:
            self._short_of_values[action] = error.message
            return 0

    def _get_option_tuples(self, parser: Any, word: str) -> Any:
        matches, typed = _OWN["_get_option_tuples"](parser, word), word.partition("=")[0]
        if len(matches) > 1:
            self._ambiguous[typed] = [it[1] for it in matches]
            return []
        if matches and typed.startswith("--"):
            self._report.add("abbreviation", [typed, matches[0][1]])
        return matches

    def _explain(self, parsed: Any, words: Sequence[str], extras: list[str]) -> None:
        report, strays = self._report, self._strays(words, extras)
        for action, values, refusal in self._given:
            own = [it for it in strays if it.follows(action, values)]
            if is_mangled(action, values, bool(refusal or own)):
                strays = [it for it in strays if it not in own[:1]]
                explain(report, _name(action), [*values, *(own[0].words if own else ())])
                setattr(parsed, action.dest, action.default)
            elif refusal:
                report.problem(f"{_name(action)}: {refusal}", _MEND)
            else:
                continue
            report.left_out.append(_name(action))
        for stray in strays:  # never shown: one may be a key that lost its flag
            count = "a word" if len(stray.words) == 1 else f"{len(stray.words)} words"
            next_step = "look for a missing flag, missing quotes, or a space after a backslash"
            report.problem(f"no flag takes {count} after {stray.flag}", next_step)

    def _strays(self, words: Sequence[str], extras: list[str]) -> list[_Stray]:
        """What the parser left over, less the unknown flags and their values."""
        found, previous = [_Stray("the start", "", [])], ""
        for word in words:
            is_extra, flag = bool(extras) and word is extras[0], _FLAG.match(word)
            del extras[:is_extra]
            if not is_extra:
                found.append(_Stray(flag[0] if flag else found[-1].flag, word, []))
            elif flag:
                follows_secret = previous.startswith("-") and is_secret(previous)
                self._unknown(MASK if follows_secret else flag[0], word)
                found.append(_Stray(MASK, None, []))
            else:
                found[-1].words.append(word)
            previous = word
        return [it for it in found if it.words and it.after is not None]

    def _unknown(self, name: str, word: str) -> None:
        flags = [*self._parser._option_string_actions]
        if joined := [it for it in flags if is_secret(it) and name.startswith(it) and name != it]:
            name = joined[0] + MASK
        self._report.left_out.append(name)
        if name in flags and word != name:
            self._report.problem(f"{name} and its value are one word", f"write {name}=VALUE")
        elif name in self._ambiguous:
            first, more = self._ambiguous[name][:3], self._ambiguous[name][3:]
            choices = f"it could be {', '.join(first)}" + (f" or {len(more)} more" if more else "")
            self._report.problem(f"{name} is short for several flags", "write one out", choices)
        else:
            self._report.add("unknown", [name, flags])


def _name(action: argparse.Action) -> str:
    return next((it for it in action.option_strings if it.startswith("--")), action.dest)
