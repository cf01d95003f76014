"""Commands that errors suggest."""

import shlex

from patchkit.host.dispatch import run_concurrently
from patchkit.host.errors import suggest_command
from patchkit.host.progress import silent
from patchkit.remote.connect import connect


def test_a_suggested_command_selects_the_same_target_and_is_quoted_for_a_shell():
    with connect("/opt/my tree", "/opt/$(python)", None, silent):
        command = suggest_command("revert", "a; b")

    assert shlex.split(command.strip("`")) == [
        *("patchkit", "revert", "a; b"),
        *("--target", "/opt/my tree", "--python", "/opt/$(python)"),
    ]
    assert suggest_command("status") == "`patchkit status`"


def test_the_options_reach_a_worker_thread():
    with connect("tree", None, None, silent) as where:
        command, _ = run_concurrently(where, lambda: suggest_command("status"), lambda: None)

    assert command == "`patchkit status --target tree`"


def test_the_options_reach_a_remote_host(machines):
    with connect("tree", None, "box", silent) as where:
        command = where.host.call(suggest_command, "status")

    assert command == "`patchkit status --host box --target tree`"
