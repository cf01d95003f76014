"""Safe, syntax-aimed, revertible patches for model servers."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from patchkit.api.agreement import Agreement, compare_hosts
    from patchkit.api.apply import ApplyResult, PatchOutcome, apply
    from patchkit.api.capture import Captured, capture
    from patchkit.api.diff import Diff, FileDiff, diff
    from patchkit.api.hosts import on_hosts
    from patchkit.api.import_diff import Imported, import_diff
    from patchkit.api.matrix import matrix
    from patchkit.api.new_patch import new_patch
    from patchkit.api.patches import load_patches
    from patchkit.api.preflight import Preflight, preflight
    from patchkit.api.probe import Probed, probe
    from patchkit.api.revert import RevertResult, revert
    from patchkit.api.run import RunResult, run
    from patchkit.api.snapshot import (
        PinnedRelease,
        add_git_snapshot,
        add_snapshots,
        fetch_snapshots,
        list_snapshots,
        remove_snapshots,
    )
    from patchkit.api.status import PatchStatus, Status, status
    from patchkit.api.sweep import SweepResult, Threshold, sweep, threshold
    from patchkit.compatibility.results import Break, Cell, Matrix, Verdict
    from patchkit.edits.add_argument import AddArgument
    from patchkit.edits.add_branch import AddBranch
    from patchkit.edits.add_definition import AddDefinition
    from patchkit.edits.add_field import AddField
    from patchkit.edits.add_file import AddFile
    from patchkit.edits.add_import import AddImport
    from patchkit.edits.add_item import AddItem
    from patchkit.edits.add_keyword import AddKeyword
    from patchkit.edits.add_method import AddMethod
    from patchkit.edits.add_module import AddModule
    from patchkit.edits.add_parameter import AddParameter
    from patchkit.edits.base import Edit
    from patchkit.edits.insert import Insert
    from patchkit.edits.move_file import MoveFile
    from patchkit.edits.need_imports import NeedImports
    from patchkit.edits.remove import Remove
    from patchkit.edits.remove_file import RemoveFile
    from patchkit.edits.remove_import import RemoveImport
    from patchkit.edits.remove_item import RemoveItem
    from patchkit.edits.replace import Replace
    from patchkit.edits.replace_item import ReplaceItem
    from patchkit.edits.replace_text import ReplaceText
    from patchkit.edits.reword import Reword
    from patchkit.edits.split import Split
    from patchkit.edits.transform import Transform
    from patchkit.edits.wrap import Wrap
    from patchkit.errors import PatchkitError, Problem
    from patchkit.lookup.answer import Answer
    from patchkit.patch.in_use import InUse
    from patchkit.patch.load import catalogue
    from patchkit.patch.model import Check, Evidence, Patch, Variant
    from patchkit.progress import Step
    from patchkit.snapshots.fetch import Fetched
    from patchkit.snapshots.lock import Pin
    from patchkit.target.tree import Tree
    from patchkit.tuning.crossing import Level, Rate
    from patchkit.verify.imports import Verification
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'patchkit' has no attribute {name!r}")
        return getattr(import_module(f"patchkit.{_HOMES[name]}"), name)


# Names load on first use, so that `status` and `revert` never wait for libcst.
_HOMES = {
    "AddArgument": "edits.add_argument",
    "AddBranch": "edits.add_branch",
    "AddDefinition": "edits.add_definition",
    "AddField": "edits.add_field",
    "AddFile": "edits.add_file",
    "AddImport": "edits.add_import",
    "AddItem": "edits.add_item",
    "AddKeyword": "edits.add_keyword",
    "AddMethod": "edits.add_method",
    "AddModule": "edits.add_module",
    "AddParameter": "edits.add_parameter",
    "Agreement": "api.agreement",
    "Answer": "lookup.answer",
    "ApplyResult": "api.apply",
    "Break": "compatibility.results",
    "Captured": "api.capture",
    "Cell": "compatibility.results",
    "Check": "patch.model",
    "Diff": "api.diff",
    "Edit": "edits.base",
    "Evidence": "patch.model",
    "InUse": "patch.in_use",
    "Fetched": "snapshots.fetch",
    "FileDiff": "api.diff",
    "Imported": "api.import_diff",
    "Insert": "edits.insert",
    "Level": "tuning.crossing",
    "Matrix": "compatibility.results",
    "MoveFile": "edits.move_file",
    "NeedImports": "edits.need_imports",
    "Patch": "patch.model",
    "PatchOutcome": "api.apply",
    "PatchStatus": "api.status",
    "PatchkitError": "errors",
    "Pin": "snapshots.lock",
    "PinnedRelease": "api.snapshot",
    "Preflight": "api.preflight",
    "Probed": "api.probe",
    "Problem": "errors",
    "Rate": "tuning.crossing",
    "Remove": "edits.remove",
    "RemoveFile": "edits.remove_file",
    "RemoveImport": "edits.remove_import",
    "RemoveItem": "edits.remove_item",
    "Replace": "edits.replace",
    "ReplaceItem": "edits.replace_item",
    "ReplaceText": "edits.replace_text",
    "RevertResult": "api.revert",
    "Reword": "edits.reword",
    "RunResult": "api.run",
    "Split": "edits.split",
    "Status": "api.status",
    "Step": "progress",
    "SweepResult": "api.sweep",
    "Threshold": "api.sweep",
    "Transform": "edits.transform",
    "Tree": "target.tree",
    "Variant": "patch.model",
    "Verdict": "compatibility.results",
    "Verification": "verify.imports",
    "Wrap": "edits.wrap",
    "add_git_snapshot": "api.snapshot",
    "add_snapshots": "api.snapshot",
    "apply": "api.apply",
    "capture": "api.capture",
    "catalogue": "patch.load",
    "compare_hosts": "api.agreement",
    "diff": "api.diff",
    "fetch_snapshots": "api.snapshot",
    "import_diff": "api.import_diff",
    "list_snapshots": "api.snapshot",
    "load_patches": "api.patches",
    "matrix": "api.matrix",
    "new_patch": "api.new_patch",
    "on_hosts": "api.hosts",
    "preflight": "api.preflight",
    "probe": "api.probe",
    "remove_snapshots": "api.snapshot",
    "revert": "api.revert",
    "run": "api.run",
    "status": "api.status",
    "sweep": "api.sweep",
    "threshold": "api.sweep",
}

__all__ = [
    "AddArgument",
    "AddBranch",
    "AddDefinition",
    "AddField",
    "AddFile",
    "AddImport",
    "AddItem",
    "AddKeyword",
    "AddMethod",
    "AddModule",
    "AddParameter",
    "Agreement",
    "Answer",
    "ApplyResult",
    "Break",
    "Captured",
    "Cell",
    "Check",
    "Diff",
    "Edit",
    "Evidence",
    "Fetched",
    "FileDiff",
    "Imported",
    "InUse",
    "Insert",
    "Level",
    "Matrix",
    "MoveFile",
    "NeedImports",
    "Patch",
    "PatchOutcome",
    "PatchStatus",
    "PatchkitError",
    "Pin",
    "PinnedRelease",
    "Preflight",
    "Probed",
    "Problem",
    "Rate",
    "Remove",
    "RemoveFile",
    "RemoveImport",
    "RemoveItem",
    "Replace",
    "ReplaceItem",
    "ReplaceText",
    "RevertResult",
    "Reword",
    "RunResult",
    "Split",
    "Status",
    "Step",
    "SweepResult",
    "Threshold",
    "Transform",
    "Tree",
    "Variant",
    "Verdict",
    "Verification",
    "Wrap",
    "add_git_snapshot",
    "add_snapshots",
    "apply",
    "capture",
    "catalogue",
    "compare_hosts",
    "diff",
    "fetch_snapshots",
    "import_diff",
    "list_snapshots",
    "load_patches",
    "matrix",
    "new_patch",
    "on_hosts",
    "preflight",
    "probe",
    "remove_snapshots",
    "revert",
    "run",
    "status",
    "sweep",
    "threshold",
]
