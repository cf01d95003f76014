"""The folders that patches made, which go when the last of their files does."""

from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath


def above(paths: Iterable[str]) -> set[str]:
    """Every folder that holds one of these files, less the root."""
    return {str(folder) for path in paths for folder in PurePosixPath(path).parents[:-1]}


def made_for(added: Collection[str], root: Path) -> set[str]:
    """The folders that are yet to be made for these files, or that were made for them by hand."""

    def is_theirs(folder: Path) -> bool:
        found = (it for it in folder.rglob("*") if it.parent.name != "__pycache__" and it.is_file())
        is_any = False
        for file in found:
            if file.relative_to(root).as_posix() not in added:
                return False
            is_any = True
        return is_any or not folder.exists()

    return {folder for folder in above(added) if is_theirs(root / folder)}
