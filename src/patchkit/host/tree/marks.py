"""What marks a folder as a project, a package, a scratch copy or the home of a state."""

from pathlib import Path

from patchkit.host import git
from patchkit.host.folders import user_cache

LAYOUTS = ("python", "src")
"""Where a repository keeps its package, if not at the top."""
_PROJECT_FILES = (".git", "pyproject.toml", "setup.py")


def scratch_folder() -> Path:
    return user_cache().resolve() / "scratch"


def is_project(folder: Path) -> bool:
    return any((folder / name).exists() for name in _PROJECT_FILES)


def has_modules(folder: Path) -> bool:
    return (folder / "__init__.py").exists() or any(folder.rglob("*.py"))


def state_homes(root: Path) -> list[Path]:
    """Folders that may hold a state folder for each package under `root`, the preferred first.

    Never inside the package: it would outlive an uninstall and shadow the next install.
    """
    git_folder = git.folder_of(root)
    return [*([git_folder / "patchkit"] if git_folder else []), root / ".patchkit"]
