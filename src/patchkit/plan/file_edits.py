"""Making the edits that add, remove or move a file, change its mode, or replace text in it."""

from pathlib import PurePosixPath

from patchkit.edits.base import Edit
from patchkit.edits.files import (
    AddFile,
    AddModule,
    MoveFile,
    RemoveFile,
    ReplaceText,
    SetExecutable,
)
from patchkit.host.errors import refusal
from patchkit.host.store.state_dir import digest
from patchkit.syntax.mismatch import LeftOut, Mismatch
from patchkit.workspace import Origin, Workspace

_UNPACKED = "a release is unpacked with its .py files only"


def make_file_edit(patch: str, edit: Edit, workspace: Workspace) -> bool:
    """Make an edit, and return False if it was already made.

    Raises `LeftOut` if this tree has no place for the file.
    """
    path = _path(edit, workspace)
    try:
        match edit:
            case AddModule():
                return _add_module(edit, path, workspace)
            case AddFile():
                is_new = _add(path, edit.content(), workspace)
                if is_new and edit.executable:
                    workspace.origins[path] = Origin(path, workspace.live(path), 0o755)
                return is_new
            case RemoveFile():
                return _remove(edit, path, workspace)
            case SetExecutable():
                return _set_executable(edit, path, workspace)
            case MoveFile():
                return _move(path, _located(edit.to, workspace), workspace)
        assert isinstance(edit, ReplaceText)
        return _replace(edit, path, workspace)
    except Mismatch as mismatch:
        raise refusal(
            f"{patch}: {mismatch.cause}",
            mismatch.next_step,
            f"edit: {edit.describe()}",
            *mismatch.details,
            place=workspace.tree.place(path, mismatch.line),
        ) from None


def file_looks_done(edit: Edit, workspace: Workspace) -> bool:
    """Whether the file looks as it would after this edit. Alone, that is not proof."""
    if not isinstance(edit, ReplaceText):
        return False
    content = _existing(_path(edit, workspace), workspace)
    return content is not None and edit.looks_done(content)


def paths_of(edit: Edit, workspace: Workspace) -> list[str]:
    """Return the files that the edit reads. Raises `LeftOut` like `make_file_edit`."""
    path = _path(edit, workspace)
    return [path, _located(edit.to, workspace)] if isinstance(edit, MoveFile) else [path]


def _path(edit: Edit, workspace: Workspace) -> str:
    if isinstance(edit, AddModule):
        return workspace.module_file(edit.subject) or f"{workspace.tree.path_of(edit.subject)}.py"
    return _located(edit.subject, workspace)


def _located(path: str, workspace: Workspace) -> str:
    if (located := workspace.tree.locate(path)) is None:
        raise LeftOut(f"{path} lies outside the package, and this tree is not a repository")
    return located


def _content(path: str, workspace: Workspace) -> bytes | None:
    if workspace.tree.is_link(path):
        raise Mismatch(
            "the path is a link, or is inside a linked folder", next_step="name the file itself"
        )
    if workspace.is_folder(path):
        raise Mismatch("the path is a folder")
    return workspace[path]


def _existing(path: str, workspace: Workspace) -> bytes | None:
    """Read a file that should exist. A scratch copy may lack it although its release has it."""
    content = _content(path, workspace)
    if (
        content is None
        and workspace.tree.may_be_missing_from_copy(path)
        and not workspace.is_planned(path)
    ):
        raise LeftOut(f"{path} is not here, since {_UNPACKED}")
    return content


def _add_module(edit: AddModule, path: str, workspace: Workspace) -> bool:
    parent = edit.subject.rpartition(".")[0]
    parent_file = workspace.module_file(parent)
    if parent_file and not parent_file.endswith("__init__.py"):
        raise Mismatch(f"{parent} is a module in this tree, not a package")
    if workspace[path] is None:
        return _create(path, edit.content(), workspace)
    return _require_same(edit.subject, workspace[path] or b"", edit.content())


def _add(path: str, content: bytes, workspace: Workspace) -> bool:
    if (existing := _content(path, workspace)) is not None:
        return _require_same("the file", existing, content)
    if workspace.tree.is_missing_from_copy(path):
        raise LeftOut(f"this release has that file, and {_UNPACKED}")
    return _create(path, content, workspace)


def _require_same(what: str, existing: bytes, content: bytes) -> bool:
    is_text = b"\0" not in content
    if existing == content or (is_text and existing.splitlines() == content.splitlines()):
        return False
    raise Mismatch(
        f"{what} is already there, with other content",
        next_step="remove it if an earlier patch left it, or give your file another name",
    )


def _create(path: str, content: bytes, workspace: Workspace) -> bool:
    for folder in map(str, PurePosixPath(path).parents[:-1]):
        if workspace.tree.is_folder(folder):
            break
        if workspace.live(folder) is not None or workspace[folder] is not None:
            raise Mismatch(f"{folder} is a file, where a folder is needed")
    workspace[path] = content
    return True


def _remove(edit: RemoveFile, path: str, workspace: Workspace) -> bool:
    if (content := _existing(path, workspace)) is None:
        return False
    if digest(content) != edit.sha256:
        raise Mismatch(
            "the file is not the one that the patch removes",
            f"expected: sha256 {edit.sha256}",
            f"found: sha256 {digest(content)}",
            next_step="check what changed in it; if it should still go, update the edit's hash",
        )
    workspace[path] = None
    return True


def _move(path: str, to: str, workspace: Workspace) -> bool:
    is_taken = _content(to, workspace) is not None
    if is_taken and _content(path, workspace) is None:
        return False
    if (content := _existing(path, workspace)) is None:
        raise Mismatch("the file is not in this tree")
    if is_taken:
        raise Mismatch(f"cannot move the file, because {to} is already there")
    _create(to, content, workspace)
    workspace.origins[to] = workspace.origin(path)
    if path in workspace.modes:
        workspace.modes[to] = workspace.modes[path]
    workspace[path] = None
    return True


def _set_executable(edit: SetExecutable, path: str, workspace: Workspace) -> bool:
    if _existing(path, workspace) is None:
        raise Mismatch("the file is not in this tree")
    mode = workspace.mode(path) or 0o644
    if bool(mode & 0o100) == edit.executable:
        return False
    # As with git, whoever may read the file may run it.
    execute_bits = (mode & 0o444) >> 2
    workspace.modes[path] = mode | execute_bits if edit.executable else mode & ~0o111
    return True


def _replace(edit: ReplaceText, path: str, workspace: Workspace) -> bool:
    if (content := _existing(path, workspace)) is None:
        raise Mismatch("the file is not in this tree")
    if (replaced := edit.replaced(content)) is not None:
        workspace[path] = replaced
    return replaced is not None
