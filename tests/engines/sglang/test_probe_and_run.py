"""`probe` against SGLang's real parser, and `run` on its real server."""

import os

from harness import ENVIRONMENT, HERE
from real_parsers import assert_agrees


def test_probe_reads_the_flags_of_the_real_parser(release):
    root = release.package.parent
    folders = (HERE / "shim", HERE.parent / "shim", root, *release.libraries)
    environment = os.environ | ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, folders))}

    assert_agrees("sglang", release.python, root, environment)
