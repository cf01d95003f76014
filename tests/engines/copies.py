"""Choosing the releases of either framework, and making patched copies of them."""

from dataclasses import dataclass

import pytest
from packaging.version import Version

import patchkit


@dataclass(frozen=True)
class AnyRelease:
    """A release of either framework. Subclasses implement `copy_into(folder)`."""

    version: str

    def __str__(self):
        return self.version

    def since(self, version):
        return Version(self.version) >= Version(version)


def chosen_versions(config, package, default):
    chosen = config.getoption("release") or default
    if chosen == ["all"]:
        return [snapshot.pin.version for snapshot in patchkit.list_snapshots(package)]
    return chosen


def tree_served_by(python, package):
    """The install that an interpreter has, with its compiled code and its own dependencies."""
    status = patchkit.status(python=python)
    assert status.tree.package == package, f"{python} has no {package}"
    assert not status.patches, "the proof needs an unpatched engine to compare with: revert first"
    return status.tree


def patched_copy(release, folder, *patches):
    release.copy_into(tree := folder / "tree")
    if patches:
        with pytest.MonkeyPatch.context() as environment:
            environment.setenv("XDG_STATE_HOME", str(folder))
            patchkit.apply(*patches, target=tree, verify="static")
    return tree
