"""From files before and after a change to the edits that make that change."""

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from hashlib import sha256

from patchkit.authoring.changes import FileChange, text_edits
from patchkit.authoring.derive.module import derive_edits
from patchkit.edits.add_parameter import AddParameter
from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.files import AddFile, AddModule, MoveFile, RemoveFile
from patchkit.edits.items import AddItem, ReplaceItem
from patchkit.edits.members import AddField
from patchkit.host.errors import refusal
from patchkit.host.progress import Note, ignore
from patchkit.host.tree.tree import Tree, definitions
from patchkit.plan.file_edits import make_file_edit
from patchkit.syntax.items import name_of, parsed
from patchkit.syntax.mismatch import LeftOut
from patchkit.syntax.search import words_of
from patchkit.syntax.source import Source
from patchkit.workspace import Workspace


class Twins:
    """The names that more than one module of a tree defines. The tree is read on first use."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._named: dict[tuple[str, bytes], list[str]] = {}

    def _defined_beside(self, path: str, name: str) -> bool:
        """Whether a module other than the one at `path` has a class or function of that name."""
        return any(it != path for it in self._homes.get(name, ()))

    def has_lookalike(self, path: str, text: bytes, edit: SyntaxEdit) -> bool:
        """Whether other code of the tree would pass for the edit's, if that were gone.

        That is a definition with the same name, or such a method in a class that `text` names.
        """
        names = edit.where.names
        if not names or self._defined_beside(path, names[0]):
            return bool(names)
        if len(names) == 1:
            return False
        words = words_of(edit.sought()) - words_of(edit.new_code()) - {"None", "True", "False", "0"}
        method = re.compile(
            rf"\n +(?:async +)?def {names[1]}\(.*?(?=\n {{,4}}(?:async|def|class) |\Z)", re.S
        )
        others = self._modules_named_in(path, text)
        return any(words <= words_of(found) for other in others for found in method.findall(other))

    def _modules_named_in(self, path: str, text: bytes) -> list[str]:
        if (path, text) not in self._named:
            names = (word for word in words_of(text.decode(errors="replace")) if word[0].isupper())
            homes = {home for name in names for home in self._homes.get(name, ())} - {path}
            located = [*filter(None, map(self._tree.locate, homes))]
            self._tree.expect((), located)
            contents = (self._tree.read(home) or b"" for home in located)
            self._named = {(path, text): [data.decode(errors="replace") for data in contents]}
        return self._named[path, text]

    @cached_property
    def _homes(self) -> dict[str, list[str]]:
        homes = defaultdict(list)
        for path, names in definitions(self._tree).items():
            for name in names:
                homes[name].append(path)
        return homes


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
    return _with_parameters_settled(edits)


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
    is_module = (
        path.partition("/")[0] == tree.location.name and path.endswith(".py") and names[-1] != "py"
    )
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


def _with_parameters_settled(edits: Sequence[Edit]) -> list[Edit]:
    """Where a new last parameter or field goes once upstream has added one of its own.

    Before upstream's, it would shift their callers, and behind it, those of the patch. So it may go
    last only if the patch passes it by name.
    """
    calls = [_brings(it) for it in edits if isinstance(it, SyntaxEdit)]
    settled = list(edits)
    for index, edit in enumerate(edits):
        if isinstance(edit, AddParameter):
            settled[index] = _settled(edit, calls)
        elif isinstance(edit, AddField) and edit.strict and edit.or_last:
            settled[index] = _settled_field(edit, edits)
    return settled


def _settled_field(field: AddField, edits: Sequence[Edit]) -> AddField:
    owner = field.where.names[-1]
    if any(_passes_by_position(edit, owner) for edit in edits):
        return replace(field, or_last=False)
    if field.before:
        return replace(field, strict=False)
    return replace(field, after=None, or_last=False, strict=False)


def _passes_by_position(edit: Edit, owner: str) -> bool:
    if isinstance(edit, AddItem | ReplaceItem) and f"{owner}(" in edit.holder:
        return not all(map(name_of, parsed(edit.new_code(), ast.Call)))
    code = edit.new_code() if isinstance(edit, SyntaxEdit) else ""
    code = edit.content().decode(errors="replace") if isinstance(edit, AddModule) else code
    return re.search(rf"\b{owner}\((?!\s*(\)|\*\*|\w+=[^=]))", code) is not None


def _brings(edit: SyntaxEdit) -> str:
    holder = edit.holder if isinstance(edit, AddItem | ReplaceItem) else ""
    return f"{holder} {edit.new_code()}"


def _settled(edit: AddParameter, calls: list[str]) -> AddParameter:
    if not (edit.strict and edit.or_last):
        return edit
    *owners, function = edit.where.names
    callees = [function, *owners[-1:]] if function == "__init__" else [function]
    ours = [it for it in calls if any(f"{callee}(" in it for callee in callees)]
    by_name = re.compile(rf"\b{re.split(r'[:=]', edit.parameter)[0].strip()}=")
    if all(map(by_name.search, ours)):
        return replace(edit, after=None, or_last=False, strict=False)
    return replace(edit, or_last=False)
