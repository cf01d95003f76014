"""Deriving edits from two versions of the module `pkg.mod`."""

from patchkit.authoring.derive.module import derive_edits
from patchkit.syntax.source import Source


def derived_edits(old, new):
    result = derive_edits("pkg.mod", Source(old), Source(new))
    return result and result.edits
