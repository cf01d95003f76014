"""For the engine suites: a stand-in for an interpreter, which starts it through `patchkit run`."""

import shlex
import sys


def python_through_run(python, patch, folder):
    """PYTHONPATH holds the shims and the release, which are for the engine and not for patchkit."""
    run = shlex.join([sys.executable, "-m", "patchkit", "run", patch, "--verify", "static"])
    engine = f'env PYTHONPATH="$PYTHONPATH" {shlex.quote(python)} "$@"'
    script = folder / "through-run"
    script.write_text(f"#!/bin/sh\nexec env -u PYTHONPATH {run} -- {engine}\n")
    script.chmod(0o755)
    return script
