"""Caching a package's `.py` files from a git commit, without changing the checkout."""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.git import TIMEOUT_SECONDS
from patchkit.host.tree.tree import SOURCE_FOLDERS
from patchkit.snapshots import cache
from patchkit.snapshots.cache import Corrupt, Manifest
from patchkit.snapshots.lock import Pin

_PLAIN_FILE = re.compile(r"100\d+ blob (\w+)\t(.+\.py)")


class Checkout:
    def __init__(self, folder: Path) -> None:
        if not shutil.which("git"):
            raise refusal("git is not installed", "install git to pin a git ref")
        if not (folder / ".git").exists():  # git would fall back to an enclosing checkout
            raise refusal(
                f"{folder} is not the top of a git checkout", "name the folder that has .git"
            )
        from patchkit.git_client import CheckoutGit  # fails to import without git

        self._folder, self._git = folder, CheckoutGit(folder)

    def pin_ref(self, ref: str, packages: Sequence[str], pinned: Pin | None = None) -> Pin:
        """Cache the package as it is at `ref`, and return its pin."""
        commit = self._run(
            f"{ref!r} is not a commit of {self._folder}",
            *("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"),
        )
        package, sources = self._sources(commit, packages)
        manifest = Manifest.of(package, sources.items())
        pin = pinned or Pin(
            package, self._version(commit), manifest.sha256, None, str(self._folder), commit
        )
        try:
            cache.store(pin, manifest, sources.__getitem__)
        except Corrupt as error:
            cause = f"cannot read {ref} of {self._folder}: {error}"
            raise refusal(cause, "check the repository (`git fsck`)") from error
        return pin

    def _sources(self, commit: str, packages: Sequence[str]) -> tuple[str, dict[str, bytes]]:
        listing = self._run(f"{commit} cannot be listed", "ls-tree", "-r", "-z", commit)
        rows = filter(None, map(_PLAIN_FILE.fullmatch, listing.split("\0")))
        blobs = {row[2]: row[1] for row in rows}
        parents = [*(f"{layout}/" for layout in SOURCE_FOLDERS), ""]
        folders = [f"{parent}{name}/" for name in packages for parent in parents]
        present = [folder for folder in folders if any(path.startswith(folder) for path in blobs)]
        if not present:
            raise refusal(
                f"there is no {' or '.join(packages)} in commit {commit[:10]} of {self._folder}",
                "name a checkout of the package",
            )
        # Prefer a regular package to a namespace package.
        folder = next(
            (candidate for candidate in present if f"{candidate}__init__.py" in blobs), present[0]
        )
        package = Path(folder).name
        parent = folder.removesuffix(f"{package}/")
        ids = {path: blob for path, blob in blobs.items() if path.startswith(folder)}
        return package, {
            path.removeprefix(parent): content for path, content in self._read(commit, ids).items()
        }

    def _read(self, commit: str, blobs: Mapping[str, str]) -> dict[str, bytes]:
        try:
            return {path: self._git.get_object_data(blob)[3] for path, blob in blobs.items()}
        except (ValueError, BrokenPipeError) as error:
            raise refusal(
                f"a file of commit {commit[:10]} cannot be read",
                "in a partial clone, check that commit out once; otherwise run `git fsck`",
            ) from error
        finally:
            self._git.clear_cache()  # stops the `git cat-file` process

    def _version(self, commit: str) -> str:
        """Return a version for the commit: 12 commits after v0.5.9 is 0.5.9+12.gHASH."""
        with suppress(PatchkitError):
            tags = ("--tags", "--long", "--match=v[0-9]*", "--match=[0-9]*")
            described = self._run("no tag", "describe", *tags, commit)
            if match := re.fullmatch(r"v?([\d.]*\d(?:rc\d+|\.post\d+)?)-(\d+)-g\w+", described):
                return f"{match[1]}+{match[2]}.g{commit[:10]}"
        return f"0+g{commit[:10]}"

    def _run(self, cause: str, command: str, *arguments: str) -> str:
        status, output, errors = getattr(self._git, command)(
            *arguments,
            with_extended_output=True,
            with_exceptions=False,
            kill_after_timeout=TIMEOUT_SECONDS,
        )
        if status:
            details = (f"git: {line}" for line in errors.splitlines()[:1])
            raise refusal(cause, "name a branch, a tag or a commit that git knows there", *details)
        return str(output)
