"""Safe, syntax-aimed, revertible patches for model servers."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from patchkit.api.apply import ApplyResult, PatchOutcome, apply
    from patchkit.api.diff import Diff, FileDiff, diff
    from patchkit.api.revert import RevertResult, revert
    from patchkit.api.status import PatchStatus, Status, status
    from patchkit.edits.add_argument import AddArgument
    from patchkit.edits.add_field import AddField
    from patchkit.edits.add_import import AddImport
    from patchkit.edits.add_keyword import AddKeyword
    from patchkit.edits.add_method import AddMethod
    from patchkit.edits.add_module import AddModule
    from patchkit.edits.add_parameter import AddParameter
    from patchkit.edits.base import Edit
    from patchkit.edits.insert import Insert
    from patchkit.edits.remove import Remove
    from patchkit.edits.replace import Replace
    from patchkit.edits.transform import Transform
    from patchkit.edits.wrap import Wrap
    from patchkit.errors import PatchkitError, Problem
    from patchkit.patch.load import catalogue, load_patches
    from patchkit.patch.model import Check, Evidence, Patch, Variant
    from patchkit.progress import Step
    from patchkit.target.tree import Tree
    from patchkit.verify.imports import Verification
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'patchkit' has no attribute {name!r}")
        return getattr(import_module(f"patchkit.{_HOMES[name]}"), name)


# Names load on first use, so that `status` and `revert` never wait for libcst.
_HOMES = {
    "AddArgument": "edits.add_argument",
    "AddField": "edits.add_field",
    "AddImport": "edits.add_import",
    "AddKeyword": "edits.add_keyword",
    "AddMethod": "edits.add_method",
    "AddModule": "edits.add_module",
    "AddParameter": "edits.add_parameter",
    "ApplyResult": "api.apply",
    "Check": "patch.model",
    "Diff": "api.diff",
    "Edit": "edits.base",
    "Evidence": "patch.model",
    "FileDiff": "api.diff",
    "Insert": "edits.insert",
    "Patch": "patch.model",
    "PatchOutcome": "api.apply",
    "PatchStatus": "api.status",
    "PatchkitError": "errors",
    "Problem": "errors",
    "Remove": "edits.remove",
    "Replace": "edits.replace",
    "RevertResult": "api.revert",
    "Status": "api.status",
    "Step": "progress",
    "Transform": "edits.transform",
    "Tree": "target.tree",
    "Variant": "patch.model",
    "Verification": "verify.imports",
    "Wrap": "edits.wrap",
    "apply": "api.apply",
    "catalogue": "patch.load",
    "diff": "api.diff",
    "load_patches": "patch.load",
    "revert": "api.revert",
    "status": "api.status",
}

__all__ = [
    "AddArgument",
    "AddField",
    "AddImport",
    "AddKeyword",
    "AddMethod",
    "AddModule",
    "AddParameter",
    "ApplyResult",
    "Check",
    "Diff",
    "Edit",
    "Evidence",
    "FileDiff",
    "Insert",
    "Patch",
    "PatchOutcome",
    "PatchStatus",
    "PatchkitError",
    "Problem",
    "Remove",
    "Replace",
    "RevertResult",
    "Status",
    "Step",
    "Transform",
    "Tree",
    "Variant",
    "Verification",
    "Wrap",
    "apply",
    "catalogue",
    "diff",
    "load_patches",
    "revert",
    "status",
]
