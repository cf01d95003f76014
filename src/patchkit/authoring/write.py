"""Write a generated patch, or the template for a new one. Nothing is ever overwritten."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from patchkit.authoring.codegen import meaning, patch_text, quoted, split_patch_text
from patchkit.host.errors import refusal
from patchkit.patch.discovery import PATCH_FILE, has_diff_suffix, name_from
from patchkit.patch.load import load_file
from patchkit.patch.model import Patch

_MAX_LINES_IN_ONE_FILE = 300


def patch_file(out: Path) -> Path:
    """`x.py` is the patch's file. Any other path is a folder, with the patch in `patch.py`."""
    return out if out.suffix.lower() == ".py" else out / PATCH_FILE


def files_folder(file: Path) -> str:
    """The folder beside a patch's file that holds what the patch adds."""
    return "files" if file.name == PATCH_FILE else f"{file.stem}_files"


def default_name(out: Path) -> str:
    file = patch_file(out.absolute())
    return name_from(file.parent.name if file.name == PATCH_FILE else file.stem)


def require_free(out: Path) -> Path:
    """Return the path of the patch's file. Refuse if a new patch cannot be written to `out`."""
    if has_diff_suffix(out):
        raise refusal(
            f"{out} is named like a diff, but a patch is a Python file",
            f"give --out a .py file or a folder, such as {out.with_suffix('.py')}",
        )
    # In a folder of patches, a patch.py would hide the others.
    is_empty_folder = patch_file(out) != out and out.is_dir() and not any(out.iterdir())
    if (out.exists() or out.is_symlink()) and not is_empty_folder:
        raise refusal(f"{out} already exists", "give --out a new .py file or a new folder")
    return patch_file(out)


def write_patch(patch: Patch, out: Path) -> list[Path]:
    """Write the patch's file, and then the files that it adds. All of them, or none.

    A large patch that is written to a folder gets a file for each module that it edits.
    """
    file = require_free(out)
    rendered = patch_text(patch, files_folder(file))
    is_large = rendered.text.count("\n") > _MAX_LINES_IN_ONE_FILE
    if is_large and file != out and len({edit.subject for edit in patch.edits}) > 1:
        rendered = split_patch_text(patch, files_folder(file))
    contents = {file.name: rendered.text.encode(), **rendered.files}
    with ExitStack() as undo:
        written = create_files(file.parent, contents, undo)
        if meaning([load_file(file)]) != meaning([patch]):
            raise refusal(
                "the patch does not load back as it was written",
                "report this as a bug in patchkit, with the input",
            )
        undo.pop_all()
    return written


def create_files(folder: Path, contents: Mapping[str, bytes], undo: ExitStack) -> list[Path]:
    """Create files and their folders. Closing `undo` removes them again."""
    paths = [folder / name for name in contents]
    for path, content in zip(paths, contents.values(), strict=True):
        if path.exists():
            raise refusal(f"{path} already exists", "move it away, or choose another --out")
        for parent in reversed([parent for parent in path.parents if not parent.exists()]):
            parent.mkdir()
            undo.callback(parent.rmdir)
        with path.open("xb") as stream:
            undo.callback(path.unlink)
            stream.write(content)
    return paths


def patch_source(name: str, package: str) -> str:
    """The template that `patchkit new` writes."""
    notice = f"print('{package} is patched with {name}', file=sys.stderr)".replace("'", '"')
    return f"""\
from patchkit import AddImport, Insert, Patch

# An address is `package.module`, or `package.module:Class.method`.
MODULE = {quoted(package)}

PATCH = Patch(
    {quoted(name)},
    {quoted(f"Say at import that {package} is patched")},
    edits=[
        # Put your own edits here. They are listed in patchkit's docs/edits.md.
        AddImport(MODULE, "import sys"),
        Insert(
            MODULE,
            {quoted(notice)},
            at="end",
        ),
    ],
)
"""


def test_source(file_name: str, releases: str) -> str:
    """The test that `patchkit new` writes beside the template."""
    return f"""\
from pathlib import Path

from patchkit.testing import assert_applies

PATCH = Path(__file__).with_name({quoted(file_name)})


def test_it_applies_and_reverts():
    assert_applies(PATCH, releases={quoted(releases)})
"""
