"""Checking whether a target has a module, a definition or a flag."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from patchkit.host.dispatch import Location
from patchkit.host.errors import explaining_os_errors, refusal
from patchkit.host.probe.answer import Answer
from patchkit.host.probe.lookup import ask, is_flag
from patchkit.host.progress import Progress, silent
from patchkit.host.tree.tree import Tree
from patchkit.remote.connect import HostReference, connect
from patchkit.snapshots.scratch import unpacker

_NAME = re.compile(r"--?\w[^\s=]*(=.*)?|\w+(\.\w+)*(:\w+(\.\w+)*)?", re.DOTALL)
_FORMS = "write it as package.module, package.module:Class.method or --flag"


@dataclass(frozen=True)
class Probed:
    """The result of `probe`: one answer for each name."""

    tree: Tree
    answers: Sequence[Answer]

    @property
    def ok(self) -> bool:
        return all(answer.state == "found" for answer in self.answers)


@explaining_os_errors()
def probe(
    *names: str,
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    progress: Progress = silent,
) -> Probed:
    """Check in the target's source whether these modules, definitions and flags exist."""
    if not names:
        raise refusal("no name was given", _FORMS)
    for name in names:
        if not _NAME.fullmatch(name):
            raise refusal(f"{name!r:.80} is not a module, a definition or a flag", _FORMS)
    # Drop a flag's value: it is not needed, and may be a secret.
    asked = [name.partition("=")[0] for name in names]
    with connect(target, python, host, progress) as where:
        tree, answers = ask(where, asked, unpacker(progress))
    return Probed(tree, _with_patches(answers, tree.package))


def _with_patches(answers: list[Answer], package: str) -> list[Answer]:
    """For each missing flag, name the catalogue patch that adds it, if there is one."""
    missing = [answer for answer in answers if answer.state != "found" and is_flag(answer.name)]
    if not missing:
        return answers
    from patchkit.patch.added_flags import flags_added  # slow: loads the catalogue

    added = flags_added(package)
    return [
        replace(answer, patch=added.get(answer.name.replace("_", "-")))
        if answer in missing
        else answer
        for answer in answers
    ]
