"""Finding the patches that a tree has lost, to apply them again."""

import os
from collections.abc import Collection, Mapping

from patchkit.api.transaction import Transaction
from patchkit.errors import PatchkitError, Problem
from patchkit.patch.names import catalogue_files, catalogue_names
from patchkit.state.ledger import Record
from patchkit.state.whereabouts import Whereabouts, recall

Found = Mapping[str | None, list[str]]
"""Catalogue names and paths, by the base that a diff among them needs."""


def lost_patches(transaction: Transaction) -> list[str]:
    return [it.name for it in transaction.ledger.records if transaction.state(it) == "lost"]


def find_again(transaction: Transaction, named: Collection[str]) -> Found:
    """The lost patches that were not `named`, and those that may lie on what is left of them."""
    found: dict[str | None, list[str]] = {}
    problems = []
    remains: set[str] = set()
    for record in transaction.ledger.records:
        there = {path for path, state in transaction.states(record).items() if state != "lost"}
        is_lost = len(there) < len(record.changes)
        if not is_lost and remains.isdisjoint(there):
            continue
        remains |= there
        if record.name in named:
            continue
        if not record.own and record.name in catalogue_names():
            found.setdefault(None, []).append(str(catalogue_files().get(record.name, record.name)))
        elif same := next((it for it in recall(record) if not it.differences()), None):
            found.setdefault(same.base, []).append(same.file)
        elif is_lost:
            problems.append(_not_found(record, recall(record)))
    if problems:
        raise PatchkitError(*problems)
    return found


def _not_found(record: Record, known: list[Whereabouts]) -> Problem:
    name = record.name
    next_step = (
        f"name its file, as in `patchkit apply --lost PATH`, or give it up with `patchkit revert "
        f"{name}`"
    )
    if not known:
        cause = f"{name} is lost, and this user has not applied it from a file"
        return Problem(cause, next_step)
    latest = next((it for it in known if os.path.exists(it.file)), None)
    if latest is None:
        return Problem(f"{name} is lost, and its file is gone", next_step, known[0].file)
    details = (f"differs: {it}" for it in latest.differences() if it != latest.file)
    cause = f"{name} is lost, and its file has changed since it was applied"
    return Problem(cause, next_step, latest.file, tuple(details))
