"""JSON arguments that a shell has been at."""

import argparse
import json
import re
import shlex
from collections.abc import Sequence

from patchkit.host.scripts.preflight.report import Report

_OPENS = re.compile(r"""['"]?(\{(?![{%#])|\[[{"])""")  # not a Jinja template
_PAIR = re.compile(r"[A-Za-z_]\w*:(?!//)")  # what is left after bash's brace expansion
_BARE = re.compile(r"""([{\[,]\s*)([^\s"{}\[\],:]+)(?=\s*:)|(:\s*)([^\s"{}\[\],][^"{}\[\],]*)""")


def is_mangled(action: argparse.Action, words: Sequence[str], is_refused: bool) -> bool:
    """Some flags take any text, and fail on it only once the model loads."""
    takes_json = "json" in f"{action.dest} {action.help}".lower() or action.dest.endswith("config")
    if not words or not (takes_json or is_refused) or _parses(words[0]):
        return False
    return bool(_OPENS.match(words[0]) or (takes_json and is_refused and _PAIR.match(words[0])))


def explain(report: Report, flag: str, words: Sequence[str]) -> None:
    arrived = " ".join(words)
    details = [f"it arrived as: {arrived}"]
    if len(words) > 1:
        details.append(f"a shell split it into {len(words)} words")
    if '"' not in arrived and "'" not in arrived:
        details.append("its quotes are gone; each shell on the way, as with ssh, takes one layer")
    whole = arrived.strip("'") if _OPENS.match(arrived) else f"{{{','.join(words)}}}"
    mended = _BARE.sub(_quoted, whole if '"' in whole else whole.replace("'", '"'))
    form = shlex.quote(mended) if _parses(mended) else """'{"name": "value"}'"""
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
