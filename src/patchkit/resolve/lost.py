"""Finding the patches that a tree has lost, to apply them again."""

import os
from collections.abc import Collection, Mapping, Sequence

from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.store.ledger import Record
from patchkit.patch.discovery import catalogue_files, catalogue_names
from patchkit.state.patch_locations import recall
from patchkit.state.refusals import InTheWay
from patchkit.state.transaction import Transaction
from patchkit.state.unapply import Takeout

Found = Mapping[str | None, Mapping[str, str]]
"""Each patch's catalogue name or path, under the base that a diff among them needs."""


def lost_patches(transaction: Transaction) -> list[str]:
    return [it.name for it in transaction.ledger.records if transaction.state(it) == "lost"]


def find_again(transaction: Transaction, lost: Sequence[str], named: Collection[str]) -> Found:
    """The lost patches that were not `named`, and those that stand on what is left of them."""
    found: dict[str | None, dict[str, str]] = {}
    problems = []
    wanted = _with_those_on_top(lost, transaction).difference(named)
    for record in (it for it in transaction.ledger.records if it.name in wanted):
        if not record.own and record.name in catalogue_names():
            reference = catalogue_files().get(record.name, record.name)
            found.setdefault(None, {})[record.name] = str(reference)
        elif same := next((it for it in recall(record) if not it.differences()), None):
            found.setdefault(same.base, {})[record.name] = same.file
        else:
            problems.append(_not_found(record, record.name in lost))
    if problems:
        raise PatchkitError(*problems)
    return found


def _with_those_on_top(lost: Sequence[str], transaction: Transaction) -> set[str]:
    going = set(lost)
    trial = Takeout(transaction.workspace.branch(), transaction.ledger, transaction.health, True)
    while True:
        try:
            trial.remove(going)
        except InTheWay as error:
            going.add(error.name)
        else:
            return going


def _not_found(record: Record, is_lost: bool) -> Problem:
    known = recall(record)
    start = f"{record.name} {'is lost' if is_lost else 'stands on a lost patch'}, and"
    next_step = (
        "name its file, as in `patchkit apply --lost PATH`, or give it up with "
        f"`patchkit revert {record.name}`"
    )
    if not known:
        return Problem(f"{start} this user has not applied it from a file", next_step)
    latest = next((it for it in known if os.path.exists(it.file)), None)
    if latest is None:
        return Problem(f"{start} its file is gone", next_step, known[0].file)
    details = tuple(f"differs: {it}" for it in latest.differences() if it != latest.file)
    return Problem(f"{start} it has changed since it was applied", next_step, latest.file, details)
