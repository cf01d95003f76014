"""Random edits to a real module, and a check that each changes only the bytes that it should."""

import ast
import codecs
import random
import re
from collections import Counter
from itertools import accumulate
from typing import NamedTuple

import patchkit
from patchkit.host.ast_walk import bound_names, statements
from support import FILE, edited

MODULE = "pkg.mod"
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Case(NamedTuple):
    """An edit that may change only `start:stop`, where it adds `added` and preserves `kept`."""

    edit: patchkit.Edit
    start: int
    stop: int
    added: bytes
    kept: str
    """What is preserved: "bytes" (all), "tokens" (all but layout and commas) or "nothing"."""


def check(name, old):
    """Make the edits in one patch, and count them by kind."""
    cases = Places(old, random.Random(name)).cases()
    edits = sorted(
        (case.edit for case in cases), key=lambda edit: isinstance(edit, patchkit.ReplaceText)
    )
    new = edited(old, *edits)

    assert new.startswith(old[: cases[0].start])
    at = cases[0].start
    for case, following in zip(cases, [*(later.start for later in cases[1:]), None], strict=True):
        untouched = old[case.stop : following]
        end = new.find(untouched, at) if following else len(new) - len(untouched)
        assert end >= at and new.startswith(untouched, end), case.edit  # noqa: PT018
        _check_region(case, old[case.start : case.stop], new[at:end])
        assert _endings(new[at:end]) <= (_endings(old) or {b"\n"}), case.edit
        at = end + len(untouched)
    tree = ast.parse(new)
    for wrap in (edit for edit in edits if isinstance(edit, patchkit.Wrap)):
        function = wrap.where.scope(tree)
        blocks = (node for node in ast.walk(function) if isinstance(node, ast.With))
        [block] = (block for block in blocks if ast.unparse(block.items[0]) == "ZZ_lock")
        assert ast.unparse(block.body[0]) == wrap.pattern  # the inside of strings is not indented
    return Counter(type(edit).__name__ for edit in edits)


def _check_region(case, old, new):
    if case.kept == "nothing":
        assert new.strip() == case.added, case.edit
        return
    assert _tokens(new).replace(_tokens(case.added), b"", 1) == _tokens(old), case.edit
    assert _tokens(case.added) in _tokens(new), case.edit
    if case.kept == "bytes":
        cuts = range(len(old) + 1)
        assert any(new.startswith(old[:cut]) and new.endswith(old[cut:]) for cut in cuts), case.edit


def _tokens(code):
    return re.sub(rb"[\s,()]", b"", code)


def _endings(code):
    return set(re.findall(rb"\r\n|\r|\n", code))


class Places:
    def __init__(self, data, rng):
        self.data, self.rng, self.tree = data, rng, ast.parse(data)
        mark = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
        self.lines = data[mark:].splitlines(keepends=True)
        self.starts = list(accumulate(map(len, self.lines), initial=mark))

    def cases(self):
        """Return cases in source order, each in its own function, with untouched code between."""
        functions = list(self._functions(self.tree.body, ()))
        kinds = [self.insert, self.remove, self.wrap, self.replace, self.keyword, self.parameter]
        kinds += [self.method, self.text]
        self.rng.shuffle(kinds)
        self.rng.shuffle(functions)
        found = [self.ending(), self.imports()]
        for kind, (names, function) in zip(kinds, functions, strict=False):
            found.append(kind(f"{MODULE}:{'.'.join(names)}", function))
        cases = []
        for case in sorted(filter(None, found), key=lambda case: case.start):
            if not cases or len(self.data[cases[-1].stop : case.start].split()) > 3:
                cases.append(case)
        return cases

    def ending(self):
        start = self.starts[self.tree.body[-1].end_lineno] if self.tree.body else self.starts[0]
        edit = patchkit.Insert(MODULE, "ZZ_last = 1", at="end")
        if not self.tree.body or not isinstance(self.tree.body[-1], ast.Raise):
            return Case(edit, start, len(self.data), b"ZZ_last = 1", "bytes")
        edit = patchkit.Insert(MODULE, "ZZ_last = 1", before=ast.unparse(self.tree.body[-1]))
        return self._above(self.tree.body[-1], edit, b"ZZ_last = 1")

    def imports(self):
        node = next((node for node in self.tree.body if isinstance(node, ast.Import)), None)
        if node and self._has_own_lines(node):
            name = node.names[0].asname or node.names[0].name
            edit = patchkit.AddImport(MODULE, "import ZZ_module", before=name)
            return self._above(node, edit, b"import ZZ_module")
        return None

    def method(self, address, function):
        owner, code = address.rpartition(".")[0], "def ZZ_method(self):\n    pass"
        if ":" not in owner:
            edit = patchkit.AddDefinition(MODULE, code, before=function.name)
        else:
            edit = patchkit.AddMethod(owner, code, before=function.name)
        return self._above(function, edit, code.encode())

    def insert(self, address, function):
        if node := self._statement(function):
            edit = patchkit.Insert(address, "ZZ_call(1)", before=ast.unparse(node))
            return None if isinstance(node, ast.Expr) else self._above(node, edit, b"ZZ_call(1)")
        return None

    def remove(self, address, function):
        node = self._statement(function)
        if node in function.body and len(function.body) > 1:
            first, last = node.lineno - 1, node.end_lineno
            while not self.lines[first - 1].strip():
                first -= 1
            while last < len(self.lines) and not self.lines[last].strip():
                last += 1
            edit = patchkit.Remove(address, ast.unparse(node))
            return Case(edit, self.starts[first], self.starts[last], b"", "nothing")
        return None

    def wrap(self, address, function):
        if node := self._statement(function):
            edit = patchkit.Wrap(address, ast.unparse(node), "with ZZ_lock: ...")
            lines = self.starts[node.lineno - 1], self.starts[node.end_lineno]
            return Case(edit, *lines, b"with ZZ_lock:", "tokens")
        return None

    def replace(self, address, function):
        if node := self._one(function, ast.Name):
            edit = patchkit.Replace(address, node.id, "ZZ_name")
            return Case(edit, *self._span(node), b"ZZ_name", "nothing")
        return None

    def keyword(self, address, function):
        if call := self._one(function, ast.Call):
            edit = patchkit.AddKeyword(address, ast.unparse(call), "ZZ_keyword=1")
            start = self._span(call.func)[1]
            return Case(edit, start, self._span(call)[1], b"ZZ_keyword=1", "tokens")
        return None

    def parameter(self, address, function):
        start = self.data.index(b"(", self._span(function)[0]) + 1
        stop = self._span(function.returns or function.body[0])[0]
        edit = patchkit.AddParameter(address, "ZZ_parameter=None")
        return Case(edit, start, stop, b"ZZ_parameter=None", "tokens")

    def text(self, address, function):
        old = f"def {function.name}("
        if self.data.count(old.encode()) == 1:
            start = self.data.index(old.encode()) + len(old.encode()) - 1
            edit = patchkit.ReplaceText(FILE, old, f"{old[:-1]}_ZZ(")
            return Case(edit, start, start, b"_ZZ", "nothing")
        return None

    def _functions(self, block, outer):
        named = [node for node in block if isinstance(node, (*FUNCTIONS, ast.ClassDef))]
        members = statements(ast.Module(block, []), nested=False)
        counts = Counter(name for run in members for name in bound_names(run.first))
        for node in (node for node in named if counts[node.name] == 1):
            if isinstance(node, ast.ClassDef):
                yield from self._functions(node.body, (*outer, node.name))
            elif "overload" not in "".join(map(ast.unparse, node.decorator_list)):
                yield (*outer, node.name), node

    def _one(self, function, kind, fits=lambda node: True):
        """Pick a random node that is unambiguous, because it has a name used only once."""
        counts = Counter(re.findall(rb"\w+", self.data[slice(*self._span(function))]))
        nodes = [node for node in _outside_of_strings(function.body) if isinstance(node, kind)]
        self.rng.shuffle(nodes)
        for node in filter(fits, nodes):
            names = (
                getattr(child, "id", None) or getattr(child, "attr", "") for child in ast.walk(node)
            )
            is_literal = b"..." not in self.data[slice(*self._span(node))]
            if is_literal and any(counts[name.encode()] == 1 for name in names):
                return node
        return None

    def _statement(self, function):
        return self._one(function, ast.stmt, self._has_own_lines)

    def _has_own_lines(self, node):
        start, stop = self._span(node)
        head = self.data[self.starts[node.lineno - 1] : start]
        tail = self.data[stop : self.starts[node.end_lineno]].partition(b"#")[0]
        is_whole = not self.data.startswith(b"elif", start)
        return is_whole and not (head + tail).strip() and not getattr(node, "decorator_list", ())

    def _above(self, node, edit, added):
        first = top = min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) - 1
        while top and self.lines[top - 1].strip()[:1] in b"#":
            top -= 1
        return Case(edit, self.starts[top], self.starts[first], added, "bytes")

    def _span(self, node):
        start, stop = self.starts[node.lineno - 1], self.starts[node.end_lineno - 1]
        return start + node.col_offset, stop + node.end_col_offset


def _outside_of_strings(nodes):
    for node in nodes:
        if not isinstance(node, ast.JoinedStr):
            yield node
            yield from _outside_of_strings(ast.iter_child_nodes(node))
