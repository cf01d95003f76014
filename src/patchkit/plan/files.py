"""Making the edits that take a file as a whole, or as text."""

from patchkit.edits.add_module import AddModule
from patchkit.edits.base import Edit
from patchkit.errors import PatchkitError, refusal
from patchkit.plan.workspace import Workspace


def make_file_edit(patch: str, edit: Edit, workspace: Workspace) -> bool:
    """Make an edit, and say whether there was anything to do."""
    assert isinstance(edit, AddModule)
    module, content, tree = edit.subject, edit.content(), workspace.tree
    path = workspace.module_file(module) or f"{tree.path_of(module)}.py"

    def misfit(cause: str, next_step: str) -> PatchkitError:
        detail = f"edit: {edit.describe()}"
        return refusal(f"{patch}: {cause}", next_step, detail, place=tree.place(path))

    if (existing := workspace[path]) is not None:
        if existing.splitlines() == content.splitlines():
            return False
        raise misfit(
            f"{module} is already there, with other content",
            "if it is left from an earlier patch, remove it; else rename the module",
        )
    package = module.rpartition(".")[0]
    if not tree.is_folder(tree.path_of(package)):
        raise misfit(f"the package {package} is not in this tree", "update the patch to this tree")
    workspace[path] = content
    return True
