"""Running the framework's own argument parser, and explaining the arguments that it rejects.

The parser is made to continue after an error, so that all of them are reported.
"""

import argparse
import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from itertools import dropwhile
from typing import Any, NamedTuple, NoReturn

from patchkit.host.redaction import MASK, is_secret
from patchkit.host.scripts.preflight.failures import one_line
from patchkit.host.scripts.preflight.report import Report

Parser: Any = argparse.ArgumentParser
_ORIGINAL = dict(vars(Parser))
_HOOKED = ("parse_args", "error", "_get_values", "_match_argument", "_get_option_tuples")

_FLAG = re.compile(r"--?[A-Za-z_][^=\s]*")
_MODEL_PATH = re.compile(r"^(model|model_tag|tokenizer)$|_(path|model|config)$")
_CORRECT_IT = "correct that in the command"

_OPENS = re.compile(r"""['"]?(\{(?![{%#])|\[[{"])""")  # not a Jinja template
_PAIR = re.compile(r"[A-Za-z_]\w*:(?!//)")  # what is left after bash's brace expansion
_BARE = re.compile(r"""([{\[,]\s*)([^\s"{}\[\],:]+)(?=\s*:)|(:\s*)([^\s"{}\[\],][^"{}\[\],]*)""")


class Restart(BaseException):
    """Parse again: the flag that stopped the parser has been removed from `sys.argv`."""


class ArgparseHooks:
    """Hooks into argparse until the server's arguments are parsed, and then calls `on_parsed`."""

    def __init__(
        self, report: Report, on_parsed: Callable[[argparse.Namespace, Any], None]
    ) -> None:
        self._report, self._on_parsed = report, on_parsed
        self._parser: Any = None
        self._required: list[argparse.Action] = []
        self._mistakes = _Mistakes(report)
        self._missing_values: dict[argparse.Action, str] = {}
        for name in _HOOKED:
            setattr(Parser, name, self._hook(name))

    def _hook(self, name: str) -> Callable[..., Any]:
        def method(parser: Any, *arguments: Any, **options: Any) -> Any:
            if {"--model", "--model-path"} & parser._option_string_actions.keys():
                self._parser = parser
                self._required += [action for action in parser._actions if action.required]
                for action in self._required:
                    action.required = False
            elif name.startswith("_"):
                return _ORIGINAL[name](parser, *arguments, **options)
            return getattr(self, name)(parser, *arguments, **options)

        return method

    def parse_args(self, parser: Any, args: Any = None, namespace: Any = None) -> Any:
        words = list(sys.argv[1:] if args is None else args)
        self._report.secrets.learn_words(words)
        parsed, extras = parser.parse_known_args(words, namespace)
        if self._parser is None:
            return _ORIGINAL["parse_args"](parser, words, namespace)
        for name in _HOOKED:
            setattr(Parser, name, _ORIGINAL[name])
        self._mistakes.explain(parsed, words, extras, [*self._parser._option_string_actions])
        if missing := [action for action in self._required if getattr(parsed, action.dest) is None]:
            self.error(parser, f"the command lacks {', '.join(map(_name_of, missing))}")
        self._report.has_read_arguments = True
        accepted = (action for action, _, refusal in self._mistakes.given if not refusal)
        # Placeholders may replace the models' paths.
        self._report.given = {
            action.dest for action in accepted if not _MODEL_PATH.search(action.dest)
        }
        self._on_parsed(parsed, self._parser)
        self._report.flush()
        return parsed

    def error(self, parser: Any, message: str) -> NoReturn:
        cause, *details = message.splitlines() or [""]
        self._report.problem(cause, _CORRECT_IT, *details)
        named = re.match(r"argument (--?[\w.-]+)", message)
        for at, word in enumerate(sys.argv):
            if named and word.partition("=")[0].replace("_", "-") == named[1]:
                sys.argv[at:] = dropwhile(lambda word: not _FLAG.match(word), sys.argv[at + 1 :])
                self._report.left_out.append(named[1])
                self._mistakes = _Mistakes(self._report)
                raise Restart
        self._report.unchecked("the rest: the parser stops at that error")
        self._report.finish()

    def _get_values(self, parser: Any, action: argparse.Action, words: list[str]) -> Any:
        if is_secret(action.dest):
            self._report.secrets.add(words)
        value, refusal = argparse.SUPPRESS, self._missing_values.pop(action, None)
        try:
            value = value if refusal else _ORIGINAL["_get_values"](parser, action, words)
        except Exception as error:
            refusal = one_line(getattr(error, "message", None) or repr(error))
        self._mistakes.given.append((action, words, refusal))
        return value

    def _match_argument(self, parser: Any, action: argparse.Action, pattern: str) -> Any:
        try:
            return _ORIGINAL["_match_argument"](parser, action, pattern)
        except argparse.ArgumentError as error:
            self._missing_values[action] = error.message
            return 0

    def _get_option_tuples(self, parser: Any, word: str) -> Any:
        matches, typed = _ORIGINAL["_get_option_tuples"](parser, word), word.partition("=")[0]
        if len(matches) > 1:
            self._mistakes.ambiguous[typed] = [match[1] for match in matches]
            return []
        if matches and typed.startswith("--"):
            self._report.add("abbreviation", [typed, matches[0][1]])
        return matches


class _Stray(NamedTuple):
    """Words that no flag takes, with the flag and the word before them."""

    flag: str
    after: str | None
    """None for the values of an unknown flag."""
    words: list[str]

    def follows(self, action: argparse.Action, values: Sequence[str]) -> bool:
        """The flag may be abbreviated, and may be one word with its value."""
        is_named = any(option.startswith(self.flag) for option in action.option_strings)
        return is_named and any(str(self.after).endswith(value) for value in values[-1:])


class _Mistakes:
    """Explains the arguments that the parser rejected or left over."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self.given: list[tuple[argparse.Action, list[str], str | None]] = []
        """Each argument with its words, and why they were refused."""
        self.ambiguous: dict[str, list[str]] = {}

    def explain(
        self, parsed: object, words: Sequence[str], extras: list[str], flags: Sequence[str]
    ) -> None:
        report, strays = self._report, self._strays(parsed, words, extras, flags)
        for action, values, refusal in self.given:
            own = [stray for stray in strays if stray.follows(action, values)]
            if _is_mangled(action, values, bool(refusal or own)):
                strays = [stray for stray in strays if stray not in own[:1]]
                _explain_invalid_json(
                    report, _name_of(action), [*values, *(own[0].words if own else ())]
                )
                setattr(parsed, action.dest, action.default)
            elif refusal:
                report.problem(f"{_name_of(action)}: {refusal}", _CORRECT_IT)
            else:
                continue
            report.left_out.append(_name_of(action))
        for stray in strays:  # not quoted, since one may be a key whose flag is missing
            count = "a word" if len(stray.words) == 1 else f"{len(stray.words)} words"
            next_step = "look for a missing flag, missing quotes, or a space after a backslash"
            report.problem(f"no flag takes {count} after {stray.flag}", next_step)

    def _strays(
        self, parsed: object, words: Sequence[str], extras: list[str], flags: Sequence[str]
    ) -> list[_Stray]:
        found, previous = [_Stray("the start", "", [])], ""
        for word in words:
            is_extra, flag = bool(extras) and word is extras[0], _FLAG.match(word)
            if is_extra:
                del extras[0]
            if flag and is_extra:
                follows_secret = previous.startswith("-") and is_secret(previous)
                self._unknown(MASK if follows_secret else flag[0], word, flags)
                found.append(_Stray(MASK, None, []))
            elif is_extra:
                found[-1].words.append(word)
            elif flag or found[-1].after is not None or os.path.exists(word):
                found.append(_Stray(flag[0] if flag else found[-1].flag, word, []))
            elif vars(parsed).get("model_tag") is word:  # the unknown flag's value, maybe a key
                vars(parsed)["model_tag"] = None
            previous = word
        return [stray for stray in found if stray.words and stray.after is not None]

    def _unknown(self, name: str, word: str, flags: Sequence[str]) -> None:
        if joined := [
            flag for flag in flags if is_secret(flag) and name.startswith(flag) and name != flag
        ]:
            name = joined[0] + MASK
        self._report.left_out.append(name)
        if name in flags and word != name:
            self._report.problem(f"{name} and its value are one word", f"write {name}=VALUE")
        elif name in self.ambiguous:
            first, more = self.ambiguous[name][:3], self.ambiguous[name][3:]
            choices = f"it could be {', '.join(first)}" + (f" or {len(more)} more" if more else "")
            self._report.problem(f"{name} is short for several flags", "write one out", choices)
        else:
            self._report.add("unknown", [name, flags])


def _name_of(action: argparse.Action) -> str:
    return next(
        (option for option in action.option_strings if option.startswith("--")), action.dest
    )


def _is_mangled(action: argparse.Action, words: Sequence[str], is_refused: bool) -> bool:
    """Whether the value is broken JSON. Some flags only parse theirs when the model loads."""
    takes_json = "json" in f"{action.dest} {action.help}".lower() or action.dest.endswith("config")
    if not words or not (takes_json or is_refused) or _parses(words[0]):
        return False
    return bool(_OPENS.match(words[0]) or (takes_json and is_refused and _PAIR.match(words[0])))


def _explain_invalid_json(report: Report, flag: str, words: Sequence[str]) -> None:
    arrived = " ".join(words)
    details = [f"it arrived as: {arrived}"]
    if len(words) > 1:
        details.append(f"a shell split it into {len(words)} words")
    if '"' not in arrived and "'" not in arrived:
        details.append("its quotes are gone; each shell, such as ssh's, removes one layer")
    whole = arrived.strip("'") if _OPENS.match(arrived) else f"{{{','.join(words)}}}"
    fixed = _BARE.sub(_quoted, whole if '"' in whole else whole.replace("'", '"'))
    form = shlex.quote(fixed) if _parses(fixed) else """'{"name": "value"}'"""
    report.problem(f"the value of {flag} is not JSON", f"write {flag} {form}", *details)


def _quoted(match: re.Match[str]) -> str:
    if match[2]:
        return f'{match[1]}"{match[2]}"'
    value = match[4].strip()
    value = {"True": "true", "False": "false", "None": "null"}.get(value, value)
    return match[3] + (value if _parses(value) else json.dumps(value))


def _parses(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
