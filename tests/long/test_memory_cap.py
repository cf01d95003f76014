"""A module within the size limit whose syntax tree does not fit in memory."""

from patchkit import AddImport
from support.limits import MIB, apply, capped, module


def test_running_out_of_memory_is_a_refusal(tmp_path):
    root = module(tmp_path, "a," * MIB)

    assert "memory ran out" in capped(apply, root, AddImport("pkg.mod", "import re"))
