"""Runs the command's own entry point, with preflight's hooks installed."""

import argparse
import importlib.util
import os
import runpy
import sys
from contextlib import suppress
from typing import NoReturn

from patchkit.host.scripts.preflight.arguments import ArgparseHooks, Restart
from patchkit.host.scripts.preflight.failures import Sandbox, report_error
from patchkit.host.scripts.preflight.frameworks import Models, Sglang, Vllm, is_env_true
from patchkit.host.scripts.preflight.report import Report


def check_launch(
    package: str,
    module: str | None,
    script: str | None,
    command_line: str,
    arguments: list[str],
    folder: str | None,
    is_scratch: bool,
) -> NoReturn:
    """Run the script, the module, or else `command_line.main`. `folder` is the target's."""
    report = Report()
    report.secrets.learn_words(arguments)
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):  # as Python would
        sys.path.insert(0, os.path.dirname(os.path.realpath(script)) if script else os.getcwd())
    if folder and is_scratch:
        sys.path.insert(0, os.path.dirname(folder))
    found = _folder_of(package)
    report.send("folder", found)
    if found is None or (folder and found != folder):
        report.finish()
    sys.argv = [script or package, *arguments]
    models = Models(report, is_offline=is_env_true("HF_HUB_OFFLINE"))
    sandbox = Sandbox()
    try:
        framework = (Sglang if package == "sglang" else Vllm)(report, models)

        def adjust(parsed: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
            sandbox.trusts_remote_code = bool(getattr(parsed, "trust_remote_code", False))
            framework.adjust(parsed, parser)

        ArgparseHooks(report, adjust)  # installs itself
        while True:
            with suppress(Restart):
                _run_entry_point(module, script, command_line)
    except SystemExit as exit_request:
        cause = f"the command ends with status {exit_request.code or 0} before it serves"
        report.problem(cause, "leave out --help and the like; or run it, to see what it prints")
    except BaseException as error:
        report_error(error, report, found)
    report.finish()


def _run_entry_point(module: str | None, script: str | None, command_line: str) -> NoReturn:
    if script:
        runpy.run_path(script, run_name="__main__")
    elif module:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    else:
        importlib.import_module(command_line).main()
    sys.exit(0)


def _folder_of(package: str) -> str | None:
    spec = importlib.util.find_spec(package)
    places = list(spec.submodule_search_locations or ()) if spec else []
    return os.path.realpath(places[0]) if places else None
