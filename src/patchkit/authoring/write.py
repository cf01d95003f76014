"""Putting a patch on disk. Nothing that is there is ever overwritten."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from patchkit.authoring.arguments import meaning
from patchkit.authoring.render import patch_text
from patchkit.host.errors import refusal
from patchkit.patch.discovery import name_from
from patchkit.patch.folder import ENTRY, has_diff_suffix
from patchkit.patch.load import load_file
from patchkit.patch.model import Patch


def patch_file(out: Path) -> Path:
    """`x.py` is the patch's file. Any other path is a folder, with the patch in `patch.py`."""
    return out if out.suffix.lower() == ".py" else out / ENTRY


def files_folder(file: Path) -> str:
    """The folder beside a patch's file that holds what the patch adds."""
    return "files" if file.name == ENTRY else f"{file.stem}_files"


def default_name(out: Path) -> str:
    file = patch_file(out.absolute())
    return name_from(file.parent.name if file.name == ENTRY else file.stem)


def require_free(out: Path) -> Path:
    """The patch's file, if a new patch can go to `out`."""
    if has_diff_suffix(out):
        raise refusal(
            f"{out} is named like a diff, and a patch is Python",
            f"give --out a .py file or a folder, such as {out.with_suffix('.py')}",
        )
    # In a folder of patches, a patch.py would hide the others.
    is_empty_folder = patch_file(out) != out and out.is_dir() and not any(out.iterdir())
    if (out.exists() or out.is_symlink()) and not is_empty_folder:
        raise refusal(f"{out} already exists", "give --out a new .py file or a new folder")
    return patch_file(out)


def write_patch(patch: Patch, out: Path) -> list[Path]:
    """Write the patch's file, and then the files that it adds. All of them, or none."""
    file = require_free(out)
    rendered = patch_text(patch, files_folder(file))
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
    """Closing `undo` takes the new files and folders away again."""
    paths = [folder / name for name in contents]
    for path, content in zip(paths, contents.values(), strict=True):
        if path.exists():
            raise refusal(f"{path} already exists", "move it away, or choose another --out")
        for parent in reversed([it for it in path.parents if not it.exists()]):
            parent.mkdir()
            undo.callback(parent.rmdir)
        with path.open("xb") as stream:
            undo.callback(path.unlink)
            stream.write(content)
    return paths
