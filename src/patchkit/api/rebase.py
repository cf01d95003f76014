"""`rebase` and `backport`, and going on with either after a conflict."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from patchkit.authoring.write import require_free
from patchkit.host.dispatch import Location, TargetSpec
from patchkit.host.errors import PatchkitError, explaining_os_errors, refusal
from patchkit.host.progress import Progress, ignore, silent
from patchkit.host.tree.find import any_tree, named_release, selected_by, tree_to_patch
from patchkit.host.tree.interpreter import serving_interpreter
from patchkit.host.tree.tree import Tree
from patchkit.patch.manifest import is_manifest
from patchkit.porting.commit_step import backport_series
from patchkit.porting.patch_set import PatchSet, is_mailbox_path
from patchkit.porting.session import Command, Session, find_session
from patchkit.porting.steps import Rebased, Run, Series
from patchkit.remote.connect import HostReference, connect
from patchkit.snapshots.scratch import unpacker
from patchkit.upstream.repository import Pick, Upstream, is_url
from patchkit.workspace import gc_paused


@explaining_os_errors()
@gc_paused()
def rebase(
    *patches: str | os.PathLike[str],
    onto: Location = None,
    out: Location = None,
    base: Location = None,
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    dry_run: bool = False,
    recount: bool = False,
    progress: Progress = silent,
) -> Rebased:
    """Carry patches to the tree `onto`, and write them to `out` in the form in which they came.

    `base` is the tree that they were made for. Both it and `onto` default to the target, and no
    tree is changed. A conflict is no error: see `Rebased.conflicts` and `continue_rebase`.
    A dry run also takes a manifest.
    """
    session = _new_session(out, dry_run, "rebase")
    references = [_absolute(patch) for patch in patches]
    if session and any(map(is_manifest, references)):
        raise refusal(
            "a manifest can only be rebased with --dry-run, since its patches lie in many places",
            "pass --dry-run to see which need porting, and then name their files or folder",
        )
    is_out_folder = isinstance(out, str) and out.endswith("/")
    patch_set = PatchSet(
        references, recount, progress, is_base_named=bool(base), is_out_folder=is_out_folder
    )
    if session:
        patch_set.require_free(session.out)
    with connect(target, python, host, progress) as where:
        is_local = named_release(onto) is not None
        onto_where = TargetSpec(onto, host=None if is_local else where.host) if onto else where
        with selected_by("--onto" if onto or not target else "--target"):
            new_tree = patch_set.find_tree(onto_where)
        series = _read_on_base(patch_set, base, where, new_tree, _path(out))
        if session:
            session.request = {
                "patches": patch_set.references,
                "recount": recount,
                "is_out_folder": is_out_folder,
                "base": _describe(series.trees.base),
                "onto": _describe(new_tree),
            }
        return Run(series, session, progress).start()


@explaining_os_errors()
@gc_paused()
def backport(
    commits: str,
    *,
    repo: str | os.PathLike[str],
    out: Location = None,
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    dry_run: bool = False,
    progress: Progress = silent,
) -> Rebased:
    """Turn upstream's commits into a patch for the target, which is only read.

    `commits` is a commit, `A..B` or `pull/1234`, and `repo` a folder or a git URL. An `out` that
    ends in `.patch`, `.diff` or `.mbox` gets mails, and any other a Python patch. Conflicts are as
    in `rebase`.
    """
    session = _new_session(out, dry_run, "backport")
    if session and os.path.lexists(session.out) and is_mailbox_path(session.out):
        raise refusal(f"{session.out} already exists", "give --out a new file")
    if session and not is_mailbox_path(session.out):
        require_free(session.out)
    repository = os.fspath(repo)
    if not is_url(repository):
        repository = os.path.abspath(os.path.expanduser(repository))
    with connect(target, python, host, progress) as where:
        upstream = Upstream(repository, progress)
        picks = upstream.picks(commits)
        tree = any_tree(where, unpacker(progress), likely=upstream.packages(picks))
        interpreter = serving_interpreter(tree, where, ignore)
        executable = interpreter.executable if interpreter else None
        series = backport_series(upstream, picks, tree, _path(out), executable)
        if session:
            session.request = {
                "repo": repository,
                "picks": picks,
                "python": executable,
                "onto": _describe(tree),
            }
        return Run(series, session, progress).start()


@explaining_os_errors()
@gc_paused()
def continue_rebase(
    *, skip: bool = False, out: Location = None, progress: Progress = silent
) -> Rebased:
    """Go on with a stopped `rebase` or `backport`, once its work folder is resolved.

    `skip` leaves the stopped patch out instead. If several are in progress, `out` says which.
    """
    session = Session.load(find_session(_path(out)))
    with _reopen(session, progress) as series:
        return Run(series, session, progress).resume("skip" if skip else "continue")


@explaining_os_errors()
def abort_rebase(*, out: Location = None) -> Path:
    """End a stopped `rebase` or `backport`, and return the work folder, which is now deleted."""
    return Session.discard(find_session(_path(out)))


def _read_on_base(
    patch_set: PatchSet, base: Location, where: TargetSpec, onto: Tree, out: Path | None
) -> Series:
    """With no base or target named, the active environment may well not be the patches' base."""
    if base:
        with selected_by("--base"):
            tree = patch_set.find_tree(TargetSpec(base))
        return patch_set.series(tree, onto, out)
    if where.target or where.python:
        return patch_set.series(patch_set.find_tree(where), onto, out)
    with suppress(PatchkitError):
        return patch_set.series(patch_set.find_tree(where), onto, out, explain=False)
    return patch_set.series(onto, onto, out)


@contextmanager
def _reopen(session: Session, progress: Progress) -> Iterator[Series]:
    request, trees = session.request, {}
    with ExitStack() as stack:
        connections: dict[str | None, TargetSpec] = {}
        for role in {"base", "onto"} & request.keys():
            folder, host = request[role]["folder"], request[role]["host"]
            if host not in connections:
                connections[host] = stack.enter_context(connect(folder, None, host, progress))
            where = replace(connections[host], target=folder)
            trees[role] = tree_to_patch(where, [Path(folder).name], unpacker(progress))
        if session.command == "backport":
            upstream = Upstream(request["repo"], progress)
            picks = [Pick(*pick) for pick in request["picks"]]
            yield backport_series(upstream, picks, trees["onto"], session.out, request["python"])
        else:
            patches: Sequence[str] = request["patches"]
            patch_set = PatchSet(
                patches, request["recount"], progress, is_out_folder=request["is_out_folder"]
            )
            yield patch_set.series(trees["base"], trees["onto"], session.out)


def _new_session(out: Location, dry_run: bool, command: Command) -> Session | None:
    if dry_run:
        return None
    if (path := _path(out)) is None:
        raise refusal("there is nowhere to write the result", "give --out a path, or use --dry-run")
    return Session.new(path, command)


def _describe(tree: Tree) -> dict[str, Any]:
    return {"folder": str(tree.folder), "host": tree.host.name if tree.host else None}


def _path(location: Location) -> Path | None:
    return Path(os.path.abspath(os.path.expanduser(location))) if location else None


def _absolute(reference: str | os.PathLike[str]) -> str:
    """A path must still work from another directory. A catalogue name stays as it is."""
    path = _path(reference)
    return str(path) if path and path.exists() else os.fspath(reference)
