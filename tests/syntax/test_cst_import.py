"""The quicker import of libcst gives the same classes as a plain one."""

import subprocess
import sys

DESCRIBE = """
import dataclasses
dataclass = dataclasses.dataclass
{}
assert dataclasses.dataclass is dataclass
for name, kind in sorted(vars(cst).items()):
    if dataclasses.is_dataclass(kind):
        members = vars(kind).items()
        print(name, sorted((key, getattr(value, "__qualname__", "")) for key, value in members))
"""


def classes(statement):
    return subprocess.check_output([sys.executable, "-c", DESCRIBE.format(statement)], text=True)


def test_the_node_classes_have_the_same_members():
    quick = classes("from patchkit.syntax.cst_import import cst")

    assert "'CSTNode.__eq__'" in quick
    assert quick == classes("import libcst as cst")
