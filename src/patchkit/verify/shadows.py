"""Changed modules that Python would never read, since it finds another file of that name first."""

from collections.abc import Iterator

from patchkit.host.errors import Problem
from patchkit.host.tree.import_checker import Trial
from patchkit.workspace import Workspace


def shadow_problems(workspace: Workspace, trial: Trial) -> Iterator[Problem]:
    tree, paths = workspace.tree, workspace.modules()
    tree.expect(map(tree.module_of, paths))
    for path, compiled in zip(paths, trial.compiled_twins(paths), strict=True):
        removed = {
            other for other in compiled if workspace.is_planned(other) and not workspace[other]
        }
        if rivals := sorted({*compiled} - removed):
            next_step = "install the package from source, without that compiled module"
        elif workspace[path] is not None and workspace.module_file(tree.module_of(path)) != path:
            rivals, next_step = [f"{path.removesuffix('.py')}/"], "change that package instead"
        else:
            continue
        yield Problem(
            f"the change would have no effect: Python imports {rivals[0]} in this file's place",
            next_step,
            tree.place(path),
        )
