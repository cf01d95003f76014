"""Converting changed files to the edits that make the change."""

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from hashlib import sha256
from typing import NamedTuple

from patchkit.authoring.changes import FileChange, text_edits
from patchkit.authoring.derive.module import Derived, derive_edits
from patchkit.edits.add_parameter import AddParameter
from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.files import AddFile, AddModule, MoveFile, RemoveFile
from patchkit.edits.items import AddItem, ReplaceItem
from patchkit.edits.members import AddField
from patchkit.host.caching import cached_property
from patchkit.host.errors import refusal
from patchkit.host.progress import Note, ignore
from patchkit.host.tree.mentions import defined_names
from patchkit.host.tree.tree import Tree, definitions
from patchkit.plan.file_edits import make_file_edit
from patchkit.syntax.items import name_of, parsed
from patchkit.syntax.mismatch import LeftOut
from patchkit.syntax.search import words_of
from patchkit.syntax.source import Source
from patchkit.workspace import Workspace

_KEPT_TEXTS = 128


class _DuplicateNames:
    """Finds names that several modules of a tree define. The tree is read on first use."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._named: dict[tuple[str, bytes], list[str]] = {}
        self._defined_names: dict[str, bytes] = {}
        self._text = lru_cache(_KEPT_TEXTS)(
            lambda path: (tree.read(path) or b"").decode(errors="replace")
        )

    def _is_defined_elsewhere(self, path: str, name: str) -> bool:
        """Return whether another module than `path` defines a class or function of that name."""
        return any(other_path != path for other_path in self._paths_by_name.get(name, ()))

    def has_lookalike(self, path: str, text: bytes, edit: SyntaxEdit) -> bool:
        """Return whether other code could be mistaken for the edit's, if upstream removed that.

        That is a definition with the same name, or a method with the same name in a class that
        `text` mentions.
        """
        names = edit.where.names
        if not names or self._is_defined_elsewhere(path, names[0]):
            return bool(names)
        if len(names) == 1:
            return False
        words = words_of(edit.sought()) - words_of(edit.new_code()) - {"None", "True", "False", "0"}
        method = re.compile(
            rf"\n +(?:async +)?def {names[1]}\(.*?(?=\n {{,4}}(?:async|def|class) |\Z)", re.S
        )
        others = (
            self._text(other)
            for other in self._modules_named_in(path, text)
            if f" {names[1]} ".encode() in self._defined_names[other]
        )
        # A search for plain text is much quicker, and rules out most modules.
        likely = (other for other in others if all(word in other for word in words))
        return any(words <= words_of(found) for other in likely for found in method.findall(other))

    def _modules_named_in(self, path: str, text: bytes) -> list[str]:
        """Return where the modules lie that define a class which `text` mentions."""
        if (path, text) not in self._named:
            names = (word for word in words_of(text.decode(errors="replace")) if word[0].isupper())
            paths = {
                other_path for name in names for other_path in self._paths_by_name.get(name, ())
            } - {path}
            located = [*filter(None, map(self._tree.locate, paths))]
            unread = [other for other in located if other not in self._defined_names]
            self._tree.prefetch((), unread)
            for other in unread:
                self._defined_names[other] = defined_names(self._text(other).encode())
            self._named = {(path, text): located}
        return self._named[path, text]

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path, names in definitions(self._tree).items():
            for name in names:
                paths[name].append(path)
        return paths


class Conversion(NamedTuple):
    edits: list[Edit]
    results: dict[str, bytes]
    """What the syntax edits make of each module, by its path."""


class Converter:
    """Converts changes to one tree. The patches of a series share one, to save work."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._duplicate_names = tree, _DuplicateNames(tree)
        self._latest: Source | None = None

    def convert(
        self,
        changes: Sequence[FileChange],
        note: Note = ignore,
        *,
        keep_layout: bool = False,
        rest: Sequence[FileChange] = (),
    ) -> Conversion:
        """Return edits that give each file its new syntax tree and comments, or its new bytes.

        They are checked on each change's `old`, whatever the tree has at that path now. A module in
        which only the layout changes is left out, unless `keep_layout` is set. `rest` has the
        patch's other changes, which show how it calls the functions that it gives new parameters.
        """
        edits, results = self._convert(changes, note, keep_layout)
        if any(map(_may_go_last, edits)):
            others = self._convert(rest, ignore, keep_layout).edits
            edits = _with_parameters_placed(edits, [*edits, *others])
        return Conversion(edits, results)

    def _convert(self, changes: Sequence[FileChange], note: Note, keep_layout: bool) -> Conversion:
        base = _ScratchBase(self._tree, changes, note)
        ordered = sorted(changes, key=_file_order)
        edits = [edit for change in ordered for edit in _file_edits(change, self._tree)]
        base.make(edits)
        results, layout_only = {}, []
        for change in changes:
            old, new = change.old, change.new
            if old is None or new is None or old == new:
                base.require(change.path, new)
                continue
            module = base.module_at(change.path)
            derived = self._derive(module, change, note) if module else None
            if derived and derived.edits:
                edits += derived.edits
                results[change.path] = derived.result
            elif derived and not keep_layout:
                layout_only.append(change)
            else:
                edits += base.as_text(change)
        if not edits:  # the author must have meant to change the layout
            return Conversion([edit for change in layout_only for edit in base.as_text(change)], {})
        for change in layout_only:
            note(f"{change.path} is left out, since only its layout changes")
        return Conversion(edits, results)

    def _derive(self, module: str, change: FileChange, note: Note) -> Derived | None:
        old, path = change.old or b"", change.moved_from or change.path
        has_lookalike = partial(self._duplicate_names.has_lookalike, path, old)
        try:
            sources = self._parse(old, "before"), self._parse(change.new or b"", "after")
        except SyntaxError as error:
            reason = error.msg
        else:
            if derived := derive_edits(module, *sources, has_lookalike):
                return derived
            reason = "no edit of its syntax gives the same result"
        note(f"{change.path} is changed as exact text, since {reason}")
        return None

    def _parse(self, content: bytes, when: str) -> Source:
        """Keep the latest version, as the next patch often starts from it."""
        try:
            if not (self._latest and self._latest.data == content):
                self._latest = Source(content)
        except SyntaxError as error:
            details = f"line {error.lineno}: {error.msg}"
            raise SyntaxError(f"it is not valid Python {when} the change ({details})") from error
        return self._latest


def edits_for(changes: Sequence[FileChange], tree: Tree, note: Note = ignore) -> list[Edit]:
    """Convert the changes of a single patch."""
    return Converter(tree).convert(changes, note).edits


def _file_order(change: FileChange) -> tuple[bool, bool]:
    """Sort removals first, then moves, then new files, so that each finds its path free."""
    return change.new is not None, change.moved_from is None


def _file_edits(change: FileChange, tree: Tree) -> list[Edit]:
    """Return the edits that add, move or remove a file."""
    if change.moved_from:
        return [MoveFile(change.moved_from, change.path)]
    if change.old is not None and change.new is None:
        return [RemoveFile(change.path, sha256(change.old).hexdigest())]
    if change.old is None and change.new is not None:
        if change.executable:
            return [AddFile(change.path, change.new, executable=True)]
        module = _module_name(change.path, tree)
        return [AddModule(module, change.new) if module else AddFile(change.path, change.new)]
    return []


def _module_name(path: str, tree: Tree) -> str | None:
    names = path.removesuffix(".py").split("/")
    is_module = (
        path.partition("/")[0] == tree.location.name and path.endswith(".py") and names[-1] != "py"
    )
    return ".".join(names) if is_module and all(map(str.isidentifier, names)) else None


class _ScratchBase:
    """A copy of the base in memory, on which to check the edits of whole files and of text."""

    def __init__(self, tree: Tree, changes: Sequence[FileChange], note: Note) -> None:
        self._tree, self._note, self._workspace = tree, note, Workspace(tree)
        self._left_out: set[str] = set()
        before = {change.path: None for change in changes} | {
            change.moved_from or change.path: change.old for change in changes
        }
        packages: list[str] = []
        for path in before:
            module = (_module_name(path, tree) or "").removesuffix(".__init__")
            packages += filter(None, (module, module.rpartition(".")[0]))
        tree.prefetch(packages, filter(None, map(tree.locate, before)))
        for path, content in before.items():
            if located := tree.locate(path):
                self._workspace[located] = content

    def module_at(self, path: str) -> str | None:
        """Return the module at a path, or None if there is none or a package hides it."""
        module = (_module_name(path, self._tree) or "").removesuffix(".__init__")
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
            # These were checked already. Making one shows whether the file can be edited here.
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


def _may_go_last(edit: Edit) -> bool:
    return isinstance(edit, AddParameter | AddField) and edit.strict and edit.or_last


def _with_parameters_placed(edits: Sequence[Edit], whole_patch: Sequence[Edit]) -> list[Edit]:
    """Decide where a new last parameter or field goes if upstream adds one too.

    Before upstream's it would shift upstream's arguments, and after it the patch's. So it may go
    last only if the patch passes it by name.
    """
    calls = [_added_code(edit) for edit in whole_patch if isinstance(edit, SyntaxEdit)]
    placed = list(edits)
    for index, edit in enumerate(edits):
        if isinstance(edit, AddParameter) and _may_go_last(edit):
            placed[index] = _placed_parameter(edit, calls)
        elif isinstance(edit, AddField) and _may_go_last(edit):
            placed[index] = _placed_field(edit, whole_patch)
    return placed


def _placed_field(field: AddField, edits: Sequence[Edit]) -> AddField:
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


def _added_code(edit: SyntaxEdit) -> str:
    holder = edit.holder if isinstance(edit, AddItem | ReplaceItem) else ""
    return f"{holder} {edit.new_code()}"


def _placed_parameter(edit: AddParameter, calls: list[str]) -> AddParameter:
    *owners, function = edit.where.names
    callees = [function, *owners[-1:]] if function == "__init__" else [function]
    ours = [call for call in calls if any(f"{callee}(" in call for callee in callees)]
    by_name = re.compile(rf"\b{re.split(r'[:=]', edit.parameter)[0].strip()}=")
    if all(map(by_name.search, ours)):
        return replace(edit, after=None, or_last=False, strict=False)
    return replace(edit, or_last=False)
