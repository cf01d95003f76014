"""The benchmarks' inputs: real releases, with a catalogue patch or with random edits."""

import ast
import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import patchkit
from patchkit.snapshots.cache import Snapshot

OLD_SGLANG, NEW_VLLM = "sglang==0.5.9", "vllm==0.36.0"
NEXT_SGLANG, PREVIOUS_VLLM = "sglang==0.5.10", "vllm==0.35.0"
LARGE_FILE = "sglang/srt/server_args.py"
_EDITS_PER_FILE = 10
_ADDED = "print('random edit')"


@dataclass(frozen=True)
class Case:
    title: str
    tree: Path
    patches: str
    rules: Path | None = None
    """The same change for ast-grep, which cannot add the modules that a real patch has."""


class _Site(NamedTuple):
    """A one-line statement in a method, at which an edit can be made."""

    path: str
    names: tuple[str, ...]
    statement: str


def unpacked(release: str, folder: Path) -> Path:
    if not (tree := folder / release.partition("=")[0]).exists():
        [fetched] = patchkit.fetch_snapshots(release)
        with closing(Snapshot(fetched.pin, fetched.file)) as snapshot:
            snapshot.unpack(tree)
            record = tree / snapshot.record_path
        # Only modules are unpacked, and the other files must not look removed by hand.
        rows = record.read_text().splitlines(keepends=True)
        record.write_text("".join(row for row in rows if (tree / row.partition(",")[0]).exists()))
    return tree


def catalogue(release: str, folder: Path) -> Case:
    return Case(f"spec-disable on {release}", unpacked(release, folder), "spec-disable")


def edits(count: int, folder: Path) -> Case:
    """Return one patch with `count` edits, ten in each of some random vLLM files."""
    tree = unpacked(NEW_VLLM, folder)
    files = sorted(tree.glob("vllm/**/*.py"))
    random.Random(0).shuffle(files)
    groups = (_sites(tree, file)[:_EDITS_PER_FILE] for file in files)
    sites = (site for group in groups if len(group) == _EDITS_PER_FILE for site in group)
    title = "1 edit" if count == 1 else f"{count} edits"
    return _write_case(title, tree, [[*islice(sites, count)]], folder)


def stack(count: int, folder: Path) -> Case:
    """Patches of one edit each, all in one large file."""
    tree = unpacked(OLD_SGLANG, folder)
    sites = _sites(tree, tree / "sglang/srt/managers/scheduler.py")[:count]
    assert len(sites) == count
    return _write_case(f"{count} patches on one file", tree, [[site] for site in sites], folder)


def file_size(times: int, folder: Path) -> Case:
    """Ten edits in SGLang's largest file, with its definitions repeated under other names."""
    tree = unpacked(OLD_SGLANG, folder)
    file = tree / f"sglang/times_{times}.py"
    file.write_bytes(repeated((tree / LARGE_FILE).read_bytes(), times))
    sites = [site._replace(path=f"sglang/{file.name}") for site in _sites(tree, tree / LARGE_FILE)]
    lines = file.read_bytes().count(b"\n")
    return _write_case(f"a file of {lines} lines", tree, [sites[:_EDITS_PER_FILE]], folder)


def one_module(times: int, folder: Path) -> Case:
    """An edit in each method of a real module, with its definitions repeated under other names."""
    tree = unpacked(OLD_SGLANG, folder)
    file = tree / f"sglang/edited_{times}.py"
    file.write_bytes(repeated((tree / "sglang/srt/managers/schedule_batch.py").read_bytes(), times))
    sites = _sites(tree, file)
    return _write_case(f"{len(sites)} edits in one module", tree, [sites], folder)


def repeated(content: bytes, times: int) -> bytes:
    """Return the module with `times` copies of each class and function, under new names."""
    lines = content.splitlines(keepends=True)
    copies = []
    for node in ast.parse(content).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            code = b"".join(lines[node.lineno - 1 : node.end_lineno])
            name = b" " + node.name.encode()
            for number in range(1, times):
                copies.append(b"\n\n" + code.replace(name, name + b"_%d" % number, 1))
    return b"".join([*lines, *copies])


def _sites(tree: Path, file: Path) -> list[_Site]:
    """Return one site for each method that has a unique assignment or call, shuffled."""
    text, found = file.read_text(), []
    methods = [
        ((owner.name, node.name), node)
        for owner in ast.parse(text).body
        if isinstance(owner, ast.ClassDef)
        for node in owner.body
        if isinstance(node, ast.FunctionDef)
    ]
    counts, lines = Counter(names for names, _ in methods), text.split("\n")
    for names, method in methods:
        if counts[names] > 1:
            continue
        body = "\n".join(lines[method.lineno : method.end_lineno])
        for statement in method.body:
            code = lines[statement.lineno - 1].strip()
            is_plain = isinstance(statement, ast.Assign) or (
                isinstance(statement, ast.Expr) and code[-1] == ")"
            )
            is_one_line = statement.lineno == statement.end_lineno and not {*"#$"} & {*code}
            if is_plain and is_one_line and body.count(code) == 1:
                found.append(_Site(file.relative_to(tree).as_posix(), names, code))
                break
    return random.Random(0).sample(found, len(found))


def _write_case(title: str, tree: Path, patches: Sequence[Sequence[_Site]], folder: Path) -> Case:
    (place := folder / title.replace(" ", "-")).mkdir(exist_ok=True)
    kinds, rules = cycle(("before", "after", "instead")), list[str]()
    for number, sites in enumerate(patches):
        pairs = [_edit_and_rule(site, next(kinds), len(rules) + n) for n, site in enumerate(sites)]
        code = "".join(f"    {edit},\n" for edit, _ in pairs)
        (place / f"p{number:02}.py").write_text(
            "from patchkit import Insert, Patch, Replace\n"
            f"PATCH = Patch('p{number}', edits=[\n{code}])\n"
        )
        rules += [rule for _, rule in pairs]
    (place / "rules.yml").write_text("\n---\n".join(rules))
    return Case(title, tree, str(place), place / "rules.yml")


def _edit_and_rule(site: _Site, kind: str, number: int) -> tuple[str, str]:
    module = site.path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    address, old = f"{module}:{'.'.join(site.names)}", site.statement
    if kind == "instead":
        new = f"if True:\n    {old}"
        edit = f"Replace({address!r}, {old!r}, {new!r})"
    else:
        new = f"{_ADDED}\n{old}" if kind == "before" else f"{old}\n{_ADDED}"
        edit = f"Insert({address!r}, {_ADDED!r}, {kind}={old!r})"
    rule = {"pattern": old, "all": [*_scopes(site.names)]}
    document = {"id": f"r{number}", "language": "python", "files": [site.path], "rule": rule}
    return edit, json.dumps(document | {"fix": new, "severity": "hint"})


def _scopes(names: Sequence[str]) -> Iterator[object]:
    for kind, name in zip(("class_definition", "function_definition"), names, strict=True):
        has = {"field": "name", "regex": f"^{name}$"}
        yield {"inside": {"kind": kind, "has": has, "stopBy": "end"}}
