"""From files before and after to the edits that make the one of the other."""

from collections.abc import Sequence
from functools import partial
from hashlib import sha256

from patchkit.authoring.changes import FileChange
from patchkit.authoring.derive.module import derive_edits
from patchkit.authoring.parameters import with_parameters_settled
from patchkit.authoring.text_edits import text_edits
from patchkit.authoring.twins import Twins
from patchkit.edits.add_file import AddFile
from patchkit.edits.add_module import AddModule
from patchkit.edits.base import Edit
from patchkit.edits.move_file import MoveFile
from patchkit.edits.remove_file import RemoveFile
from patchkit.host.errors import refusal
from patchkit.host.progress import Note, ignore
from patchkit.host.tree.tree import Tree
from patchkit.plan.file_edits import make_file_edit
from patchkit.syntax.mismatch import LeftOut
from patchkit.syntax.source import Source
from patchkit.workspace import Workspace


def edits_for(
    changes: Sequence[FileChange],
    tree: Tree,
    note: Note = ignore,
    twins: Twins | None = None,
    keep_layout: bool = False,
) -> list[Edit]:
    """Edits that were checked to give each file its new syntax tree and comments, or its bytes.

    They are tried on each change's `old`, whatever the tree has at that path now. A module whose
    layout alone changes is left out, unless `keep_layout` is set.
    """
    base = _Trial(tree, changes, note)
    edits = [edit for change in sorted(changes, key=_turn) for edit in _placing(change, tree)]
    base.make(edits)
    twins, layout_only = twins or Twins(tree), []
    for change in changes:
        old, new = change.old, change.new
        if old is None or new is None or old == new:
            base.require(change.path, new)
            continue
        derived = None
        if module := base.module_at(change.path):
            is_twin = partial(twins.has_lookalike, change.moved_from or change.path, old)
            if (derived := derive_edits(module, old, new, is_twin)) is None:
                note(f"{change.path} is changed as exact text, since {_why_not_syntax(old, new)}")
        if derived == [] and keep_layout:
            derived = None
        elif derived == []:
            layout_only.append(change)
        edits += base.as_text(change) if derived is None else derived
    if not edits:  # then the layout is what the author is after
        return [edit for change in layout_only for edit in base.as_text(change)]
    for change in layout_only:
        note(f"{change.path} is left out, since only its layout changes")
    return with_parameters_settled(edits)


def _turn(change: FileChange) -> tuple[bool, bool]:
    """Removals make room for moves, and both for new files."""
    return change.new is not None, change.moved_from is None


def _placing(change: FileChange, tree: Tree) -> list[Edit]:
    """What it takes for a file to be, or not to be, at its path."""
    if change.moved_from:
        return [MoveFile(change.moved_from, change.path)]
    if change.old is not None and change.new is None:
        return [RemoveFile(change.path, sha256(change.old).hexdigest())]
    if change.old is None and change.new is not None:
        if change.executable:
            return [AddFile(change.path, change.new, executable=True)]
        module = _dotted(change.path, tree)
        return [AddModule(module, change.new) if module else AddFile(change.path, change.new)]
    return []


def _dotted(path: str, tree: Tree) -> str | None:
    names = path.removesuffix(".py").split("/")
    is_module = path.startswith(f"{tree.package}/") and path.endswith(".py") and names[-1] != "py"
    return ".".join(names) if is_module and all(map(str.isidentifier, names)) else None


def _why_not_syntax(old: bytes, new: bytes) -> str:
    for when, content in (("before", old), ("after", new)):
        try:
            Source(content)
        except SyntaxError as error:
            return f"it is not valid Python {when} the change (line {error.lineno}: {error.msg})"
    return "no edit of its syntax gives the same result"


class _Trial:
    """The base in memory, to make the edits that `derive_edits` has not checked."""

    def __init__(self, tree: Tree, changes: Sequence[FileChange], note: Note) -> None:
        self._tree, self._note, self._workspace = tree, note, Workspace(tree)
        self._left_out: set[str] = set()
        before = {change.path: None for change in changes} | {
            change.moved_from or change.path: change.old for change in changes
        }
        modules = (it.removesuffix(".__init__") for path in before if (it := _dotted(path, tree)))
        packages = (name for it in modules for name in (it, it.rpartition(".")[0]) if name)
        tree.expect(packages, filter(None, map(tree.locate, before)))
        for path, content in before.items():
            if located := tree.locate(path):
                self._workspace[located] = content

    def module_at(self, path: str) -> str | None:
        """None too for a module that a package of its name hides."""
        module = (_dotted(path, self._tree) or "").removesuffix(".__init__")
        is_found = module and self._workspace.module_file(module) == self._tree.locate(path)
        return module if is_found else None

    def make(self, edits: Sequence[Edit]) -> None:
        for edit in edits:
            try:
                make_file_edit("the new patch", edit, self._workspace)
            except LeftOut as reason:
                self._left_out.add(edit.to if isinstance(edit, MoveFile) else edit.subject)
                self._note(f"in the patch, but left out on this tree: {edit.describe()}: {reason}")

    def as_text(self, change: FileChange) -> Sequence[Edit]:
        path, old, new = change.path, change.old or b"", change.new or b""
        edits: Sequence[Edit] | None = text_edits(path, old, new)
        located = self._tree.locate(path)
        if edits and located:
            # They are checked already. One shows whether this tree lets the file be edited.
            self.make(edits[:1])
            self._workspace[located] = new
            return edits
        edits = edits or [RemoveFile(path, sha256(old).hexdigest()), AddFile(path, new)]
        self.make(edits)
        self.require(path, new)
        return edits

    def require(self, path: str, wanted: bytes | None) -> None:
        located = self._tree.locate(path)
        if located and path not in self._left_out and self._workspace[located] != wanted:
            raise refusal(
                f"the edits do not give {path} the content that it should have",
                "report this as a bug in patchkit, with the input",
            )
