"""The matrix as JUnit XML: a suite for each patch, and a case for each release."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from patchkit.compatibility.results import Cell, Matrix
from patchkit.host.text import printable


def report(matrix: Matrix) -> str:
    root = Element("testsuites", _totals("patchkit matrix", matrix.cells))
    for patch, group in groupby(matrix.cells, lambda cell: cell.patch):
        cells = list(group)
        SubElement(root, "testsuite", _totals(patch, cells)).extend(map(_case, cells))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]


def _totals(name: str, cells: Sequence[Cell]) -> dict[str, str]:
    outcomes = Counter(cell.verdict.outcome for cell in cells)
    return {
        "name": name,
        "tests": str(len(cells)),
        "failures": str(outcomes["breaks"]),
        "errors": str(outcomes["error"]),
        "time": f"{sum(cell.verdict.seconds for cell in cells):.3f}",
    }


def _case(cell: Cell) -> Element:
    verdict = cell.verdict
    time = f"{verdict.seconds:.3f}"
    case = Element("testcase", classname=cell.patch, name=cell.release, time=time)
    if not verdict.ok:
        tag = "failure" if verdict.outcome == "breaks" else "error"
        message = printable(verdict.problems[0].cause)
        failure = SubElement(case, tag, message=message, type=verdict.stage or "run")
        failure.text = printable("\n".join(map(str, verdict.problems)))
    return case
