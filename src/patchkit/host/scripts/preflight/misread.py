"""Saying what is wrong with the words that the parser refused or left over."""

import argparse
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from patchkit.host.redaction import MASK, is_secret
from patchkit.host.scripts.preflight.json_values import explain, is_mangled
from patchkit.host.scripts.preflight.report import Report

FLAG = re.compile(r"--?[A-Za-z_][^=\s]*")
MEND = "correct that in the command"


class _Stray(NamedTuple):
    flag: str
    after: str | None
    """None for the values of an unknown flag."""
    words: list[str]

    def follows(self, action: argparse.Action, values: Sequence[str]) -> bool:
        """The flag may be abbreviated, and may be one word with its value."""
        is_named = any(it.startswith(self.flag) for it in action.option_strings)
        return is_named and any(str(self.after).endswith(it) for it in values[-1:])


class Misread:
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
            own = [it for it in strays if it.follows(action, values)]
            if is_mangled(action, values, bool(refusal or own)):
                strays = [it for it in strays if it not in own[:1]]
                explain(report, name_of(action), [*values, *(own[0].words if own else ())])
                setattr(parsed, action.dest, action.default)
            elif refusal:
                report.problem(f"{name_of(action)}: {refusal}", MEND)
            else:
                continue
            report.left_out.append(name_of(action))
        for stray in strays:  # never shown: one may be a key that lost its flag
            count = "a word" if len(stray.words) == 1 else f"{len(stray.words)} words"
            next_step = "look for a missing flag, missing quotes, or a space after a backslash"
            report.problem(f"no flag takes {count} after {stray.flag}", next_step)

    def _strays(
        self, parsed: object, words: Sequence[str], extras: list[str], flags: Sequence[str]
    ) -> list[_Stray]:
        found, previous = [_Stray("the start", "", [])], ""
        for word in words:
            is_extra, flag = bool(extras) and word is extras[0], FLAG.match(word)
            del extras[:is_extra]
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
        return [it for it in found if it.words and it.after is not None]

    def _unknown(self, name: str, word: str, flags: Sequence[str]) -> None:
        if joined := [it for it in flags if is_secret(it) and name.startswith(it) and name != it]:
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


def name_of(action: argparse.Action) -> str:
    return next((it for it in action.option_strings if it.startswith("--")), action.dest)
