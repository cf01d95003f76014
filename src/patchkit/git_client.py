"""git on the client, through GitPython.

Import this module late, after checking that git is installed: GitPython does not load without it.
"""

from pathlib import Path
from typing import Any

from git import Git

from patchkit.host.git import REPOSITORY_VARIABLES


class CheckoutGit(Git):
    """Runs git in one checkout, without running any program that its config names.

    `git.Repo` is not used, because it obeys variables such as GIT_DIR, which git hooks set.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.set_persistent_git_options(c="core.fsmonitor=")
        self.update_environment(GIT_ALLOW_PROTOCOL="")  # stops a partial clone from fetching

    def execute(self, command: Any, *arguments: Any, **options: Any) -> Any:
        # GitPython can add variables to git's environment, but cannot remove any.
        unset = [word for name in REPOSITORY_VARIABLES for word in ("-u", name)]
        return super().execute(["/usr/bin/env", *unset, *command], *arguments, **options)
