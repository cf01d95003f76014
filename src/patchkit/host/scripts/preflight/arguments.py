"""The framework's own parser, made to go on after an error so that all of them are reported."""

import argparse
import re
import sys
from collections.abc import Callable
from itertools import dropwhile
from typing import Any, NoReturn

from patchkit.host.redaction import is_secret
from patchkit.host.scripts.preflight.failures import plain
from patchkit.host.scripts.preflight.misread import FLAG, MEND, Misread, name_of
from patchkit.host.scripts.preflight.report import Report

Parser: Any = argparse.ArgumentParser
_OWN = dict(vars(Parser))
_HOOKED = ("parse_args", "error", "_get_values", "_match_argument", "_get_option_tuples")


class Again(BaseException):
    """Start over: a flag at which the parser stops has been taken out of `sys.argv`."""


class Reader:
    """Takes argparse's place until the server's arguments are read, and then calls `then`."""

    def __init__(self, report: Report, then: Callable[[argparse.Namespace, Any], None]) -> None:
        self._report, self._then = report, then
        self._parser: Any = None
        self._required: list[argparse.Action] = []
        self._misread = Misread(report)
        self._short_of_values: dict[argparse.Action, str] = {}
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
        self._misread.explain(parsed, words, extras, [*self._parser._option_string_actions])
        if missing := [it for it in self._required if getattr(parsed, it.dest) is None]:
            self.error(parser, f"the command lacks {', '.join(map(name_of, missing))}")
        self._report.has_read_arguments = True
        self._then(parsed, self._parser)
        self._report.flush()
        return parsed

    def error(self, parser: Any, message: str) -> NoReturn:
        cause, *details = message.splitlines() or [""]
        self._report.problem(cause, MEND, *details)
        named = re.match(r"argument (--?[\w.-]+)", message)
        for at, word in enumerate(sys.argv):
            if named and word.partition("=")[0].replace("_", "-") == named[1]:
                sys.argv[at:] = dropwhile(lambda it: not FLAG.match(it), sys.argv[at + 1 :])
                self._report.left_out.append(named[1])
                self._misread = Misread(self._report)
                raise Again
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
        self._misread.given.append((action, words, refusal))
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
            self._misread.ambiguous[typed] = [it[1] for it in matches]
            return []
        if matches and typed.startswith("--"):
            self._report.add("abbreviation", [typed, matches[0][1]])
        return matches
