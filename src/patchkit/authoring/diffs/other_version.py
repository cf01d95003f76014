"""Applying a diff with no `--base` to files that are not the ones it was made against.

A hunk shows only a few lines. If the file is another version, the branch or the method above those
lines may be another too, and the base would have shown that. So the base's files are taken from
the checkout's git objects. Where they are not there, a hunk must itself show where it belongs.
"""

import keyword
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from patchkit.authoring.changes import FileChange
from patchkit.authoring.diffs.apply_hunks import has_blob_id
from patchkit.authoring.diffs.base_files import Base
from patchkit.authoring.diffs.hunks import Hunk, Section
from patchkit.authoring.diffs.reading import DiffFile, Reading
from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.host.errors import first_few, refusal
from patchkit.host.tree.tree import git_objects, module_name
from patchkit.linediff import at_newlines, hunks
from patchkit.plan.surroundings import Surroundings
from patchkit.syntax.blocks import SharedLine
from patchkit.syntax.control_flow import mentions_hardware
from patchkit.syntax.indentation import all_headings, first_indentation, heading_of, headings
from patchkit.syntax.mismatch import LeftOut, Mismatch, headline, shorten
from patchkit.syntax.search import words_of
from patchkit.syntax.source import Source

_ALTERNATIVE = re.compile(r"#(if|ifn?def|elif|else)\b|(case|except|catch)\b|def _?forward_")
_BLOCK = re.compile(r"(if|elif|else|def)\b")
_PHASE = re.compile(r"(prefill|decode|extend|verify)\b", re.IGNORECASE)
_KEYWORDS = set(keyword.kwlist)
_MAX_LISTED = 5


def other_versions(reading: Reading, states: Callable[[], list[Base]]) -> dict[str, Section]:
    """Return, by path, the sections that were made against none of the tree's `states`."""
    first: dict[str, Section] = {}
    for section in reading.sections:
        first.setdefault(section.old_path, section)
    others = {
        path: section
        for path, section in first.items()
        if section.hunks and section.action in ("change", "move")
        if (content := reading.base.read(path)) and not _was_made_against(section, content)
    }
    for state in states() if others else ():
        for path, section in list(others.items()):
            content = state.read(path) or b""
            is_applied = content == reading.replay.contents.get(path)  # so it was accepted before
            if is_applied or _was_made_against(section, content):
                del others[path]
    return others


def read_against_git(diff: DiffFile, reading: Reading, others: dict[str, Section]) -> Reading:
    """Read the diff again, against those of its own files that the checkout's history has."""
    tree = reading.base.tree
    hashes = {path: section.blobs[0] for path, section in others.items() if section.blobs}
    if tree.kind != "checkout" or not hashes or reading.replay.skipped:
        return reading
    again = diff.apply_to(reading.base.with_contents(git_objects(tree, hashes)))
    return again if again.applies else reading


def require_enough_context(
    diff: DiffFile,
    reading: Reading,
    others: dict[str, Section],
    changes: Sequence[FileChange],
    edits: Sequence[Edit],
) -> None:
    """Refuse a diff that does not show the code which decides whether its hunks belong here."""
    base, doubts = reading.base, []
    for change in changes:
        path = change.moved_from or change.path
        if path not in others or _was_made_against(others[path], change.old or b""):
            continue
        sections = (section for section in reading.sections if section.new_path == change.path)
        shown = [hunk for section in sections for hunk in section.hunks]
        module = module_name(change.path)
        own = [edit for edit in edits if isinstance(edit, SyntaxEdit) and edit.subject == module]
        found = [*_hidden_headings(change, shown), *_hidden_code(change, shown, own)]
        doubts += [f"{path}: {doubt}" for doubt in dict.fromkeys(found)]
    if doubts:
        raise refusal(
            f"the diff was made against other files than those of {base}, and has too little "
            "context to confirm that its hunks belong where they match",
            "give --base the release or checkout that it was made against; or check these places "
            f"yourself, and pass --base {base.tree.folder}",
            *first_few(doubts, _MAX_LISTED, "places"),
            place=diff.label,
        )


def _was_made_against(section: Section, content: bytes) -> bool:
    """Judge by git's hash, or else by whether every hunk is at its own line."""
    if section.blobs:
        return has_blob_id(content, section.blobs[0])
    lines = at_newlines(content)
    return all(
        list(map(bytes.split, lines[hunk.old_start : hunk.old_start + len(hunk.old)]))
        == list(map(bytes.split, hunk.old))
        for hunk in section.hunks
        if hunk.old_start is not None
    )


def _hidden_headings(change: FileChange, shown: Sequence[Hunk]) -> Iterator[str]:
    """Yield the blocks above a hunk's context that could be mistaken for a near copy."""
    old, new = at_newlines(change.old or b""), at_newlines(change.new or b"")
    known = {heading for hunk in shown for heading in all_headings(hunk.old)}
    known |= {heading_of(hunk.heading) for hunk in shown}
    for changed in hunks(old, new):
        start = changed.old.start
        indent = first_indentation([*new[changed.new.start : changed.new.stop], *old[start:]])
        for heading in headings(old, start, indent):
            text = heading.decode(errors="replace")
            if heading not in known and _is_one_of_several(text):
                yield f"line {start + 1} is under `{shorten(text)}`, which the diff does not show"


def _is_one_of_several(heading: str) -> bool:
    """Return whether a block is of a kind that has a near copy for each device, phase or case."""
    if _ALTERNATIVE.match(heading):
        return True
    return bool(_BLOCK.match(heading) and (mentions_hardware(heading) or _PHASE.search(heading)))


def _hidden_code(
    change: FileChange, shown: Sequence[Hunk], edits: list[SyntaxEdit]
) -> Iterator[str]:
    """Yield what the diff does not show: copies of its new code, and hardware-specific exits."""
    if not edits:
        return
    source = Source(change.old or b"")
    lines = {line.decode(errors="replace").strip() for hunk in shown for line in hunk.old}
    words = words_of(*lines)
    for edit in edits:
        # An edit that builds on an earlier one has no place in the old file.
        with suppress(Mismatch, LeftOut, SharedLine):
            search, label = edit.search(source), edit.where.label
            surroundings = Surroundings(edit, search, edit.splice(search))
            for early_exit in surroundings.exits:
                unshown_words = words_of(early_exit.text) - _KEYWORDS - words
                if mentions_hardware(early_exit.text) and unshown_words:
                    yield f"{label} has `{shorten(early_exit.text)}`, which the diff does not show"
            for node in surroundings.repeats or ():
                line = source.lines[node.lineno - 1].strip()
                if line not in lines and line in edit.new_code():
                    yield f"line {node.lineno} may repeat the new code: {shorten(headline(node))}"
