"""An edit lands only in the branch that it was made in."""
# ruff: noqa: E501 (a case reads best with its versions on one line)

import difflib

import pytest

import patchkit
from patchkit import Insert, Patch, Replace
from patchkit.host.store.ledger import Change
from patchkit.state.merge import Overlap, undo_change
from support import FILE, cli, commit_all, edited, git, refused, shape, write


def text(lines):
    """Lines are parted by `;`, and each `>` in front indents one."""
    stripped = [line.strip() for line in lines.split(";")]
    return "".join(
        "    " * (len(line) - len(line.lstrip(">"))) + line.lstrip(">") + "\n" for line in stripped
    )


def function(body):
    return text("def f(w, k):; " + "; ".join(f">{line.strip()}" for line in body.split(";")))


def package(root, content, path=FILE):
    files = content if isinstance(content, dict) else {path: content}
    return write(root, {"pkg/__init__.py": "", **files}) / "pkg"


def diff_of(old, new, path=FILE):
    sides = old.splitlines(True), new.splitlines(True)
    return "".join(difflib.unified_diff(*sides, f"a/{path}", f"b/{path}"))


@pytest.fixture
def carry(tmp_path):
    """Through a patch file, as `import` writes it."""

    def carry(base, changed, later, path=FILE):
        old = base[path] if isinstance(base, dict) else base
        (tmp_path / "fix.diff").write_text(diff_of(old, changed, path))
        carry.file = tmp_path / "fix.py"
        patchkit.import_diff(
            tmp_path / "fix.diff", out=carry.file, target=package(tmp_path / "base", base, path)
        )
        target = package(tmp_path / "later", later, path)
        carry.result = patchkit.apply(carry.file, target=target, verify="static")
        return (target.parent / path).read_text()

    return carry


def inserted(template):
    """A version without, and one with, our statement at the `@`."""
    parts = template.split(";")
    ours = [
        f"{part.replace('@', '')};{part.count('>') * '>'}w.ours()" if "@" in part else part
        for part in parts
    ]
    return function(template.replace("@", "")), function(";".join(ours))


CODE = ">w.start()@; >w.finish()"


@pytest.mark.parametrize(
    ("base", "later"),
    [
        # The guard is negated, replaced, removed or cut down.
        (f"if w.cuda:; {CODE}", f"if not w.cuda:; {CODE}"),
        (f"if w.cuda:; {CODE}", f"if w.hip:; {CODE}"),
        (f"if w.cuda:; {CODE}", "w.start(); w.finish()"),
        (f"if w.cuda and k:; {CODE}", f"if k:; {CODE}"),
        (f"if w.cuda and k:; {CODE}", f"if w.cuda or k:; {CODE}"),
        (f"if w.cuda or w.hip:; {CODE}", f"if w.hip:; {CODE}"),
        (f"if k == 1:; {CODE}", f"if k != 1:; {CODE}"),
        (f"if k > 1:; {CODE}", f"if k > 8:; {CODE}"),
        (f"if w.cuda:; {CODE}", f"if w.cuda:; >pass; elif w.cuda or w.hip:; {CODE}"),
        (f"if w.cuda:; {CODE}", "if w.cuda or w.hip:; >k(); >if w.hip:; >>w.start(); >>w.finish()"),
        # Code for any hardware is now for one kind.
        ("w.start()@; w.finish()", f"if w.is_hip:; {CODE}; else:; >k()"),
        # The code is on the other side.
        (f"if w.npu:; >pass; else:; {CODE}", f"if w.npu:; >pass; elif w.hip:; {CODE}; else:; >k()"),
        (f"if w.cuda:; {CODE}", f"if w.cuda:; >pass; else:; {CODE}"),
        (f"if w.cuda:; >pass; else:; {CODE}", f"if w.hip:; >pass; else:; {CODE}"),
        (f"if k:; >pass; elif w.cuda:; {CODE}", f"if not k:; >pass; elif w.cuda:; {CODE}"),
        ("match k:; >case 1:; >>w.start()@; >>w.finish()", "match k:; >case 2:; >>w.start(); >>w.finish()"),
        ("match k:; >case 1:; >>w.start()@; >>w.finish()", "match w:; >case 1:; >>w.start(); >>w.finish()"),
        (f"try:; >k(); except OSError:; {CODE}", f"try:; >k(); except KeyError:; {CODE}"),
        (f"try:; {CODE}; except OSError:; >k()", f"try:; >k(); except OSError:; {CODE}"),
        (f"try:; >k(); except OSError:; >pass; else:; {CODE}", f"try:; >k(); finally:; {CODE}"),
        ("w.start()@; w.finish()", f"try:; >k(); except OSError:; {CODE}"),
        ("w.start()@; w.finish()", f"def later():; {CODE}"),
        (f"for r in w.prefill:; {CODE}", f"for r in w.decode:; {CODE}"),
        (f"for r in k:; {CODE}", f"for r in k:; >pass; else:; {CODE}"),
        (f"while w.busy:; {CODE}", f"while not w.busy:; {CODE}"),
        (f"with w.stream(1):; {CODE}", f"with w.stream(2):; {CODE}"),
        # An early exit is a guard of all below it.
        ("if w.hip:; >return; k(); w.start()@; w.finish()", "if not w.hip:; >return; k(); w.start(); w.finish()"),
        ("if w.hip:; >return; k(); w.start()@; w.finish()", "if w.cuda:; >return; k(); w.start(); w.finish()"),
        ("if w.hip:; >return; k(); w.start()@; w.finish()", "k(); w.start(); w.finish()"),
        # The branch is split, and the other half has the like.
        (f"if w.cuda:; {CODE}", f"if w.cuda and k:; {CODE}; elif w.cuda and not k:; {CODE}"),
    ],
)  # fmt: skip
def test_an_edit_conflicts_where_its_guard_is_gone(carry, base, later):
    assert "fix: " in refused(carry, *inserted(base), function(later.replace("@", "")))


@pytest.mark.parametrize(
    ("base", "later", "is_noted"),
    [
        (f"if w.cuda:; {CODE}", f"if w.hip:; >w.start(); >w.finish(); elif w.cuda:; {CODE}", False),
        (f"if w.hip:; >pass; elif w.cuda:; {CODE}", f"if w.cuda:; {CODE}", False),
        (f"if w.cuda:; {CODE}", f"if not w.cuda:; >k(); else:; {CODE}", False),
        (f"if k == 1:; {CODE}", "match k:; >case 1:; >>w.start()@; >>w.finish()", False),
        (f"if w.cuda:; {CODE}", f"if not k:; >return; if w.cuda:; {CODE}", False),
        (f"if w.cuda:; {CODE}", f"if w.cuda and k:; {CODE}", True),
        (f"if w.cuda:; {CODE}", f"if w.cuda or w.musa:; {CODE}", True),
        (f"if w.cuda:; {CODE}; elif w.hip:; >w.start(); >w.finish()", f"if w.cuda and k:; {CODE}; elif w.hip:; >w.start(); >w.finish()", True),
        (f"if k == 1:; {CODE}", f"if k in (1, 2):; {CODE}", True),
        (f"if w.cuda:; >k(); else:; {CODE}", f"if w.cuda:; >k(); elif w.npu:; >k(1); else:; {CODE}", True),
        (f"if w.cuda:; {CODE}", "k(); if k:; >if w.cuda:; >>w.start()@; >>w.finish()", True),
        (f"if w.cuda:; {CODE}", "if not w.cuda:; >return; w.start()@; w.finish()", True),
        ("if w.hip:; >return; k(); w.start()@; w.finish()", "if w.hip or w.npu:; >return; k(); w.start()@; w.finish()", True),
        (f"try:; >k(); except OSError:; {CODE}", f"try:; >k(); except (OSError, KeyError) as e:; {CODE}", True),
        (f"for r in k:; {CODE}", f"for n, r in enumerate(k):; {CODE}", True),
        (f"with w.lock:; {CODE}", f"with w.lock, k():; {CODE}", True),
    ],
)  # fmt: skip
def test_an_edit_follows_its_branch(carry, base, later, is_noted):
    later, expected = inserted(later)

    assert carry(*inserted(base), later) == expected
    assert any("followed a guard that changed" in note for note in carry.result.notes) == is_noted


@pytest.mark.parametrize(
    "versions",
    [
        # One statement alone does not show that a new branch is its old one.
        ("w.a(); assert w.size == 1; if k:; >w.b()", "w.a(); if k:; >w.b()", "w.z(); if k:; >assert w.size == 1; >w.b()"),
        ("return 64", "return 128", "if k:; >return 64; else:; >return 96"),
        # The base has a look-alike under a longer guard.
        ("if k:; >w.run(1); if k and w.hip:; >w.run(1)", "if k:; >w.run(2); if k and w.hip:; >w.run(1)", "if k and w.hip:; >w.run(1)"),
        ("if k and w.hip:; >w.run(1); elif k:; >w.run(1)", "if k and w.hip:; >w.run(1); elif k:; >w.run(2)", "if k and w.hip:; >w.run(1)"),
        # The handler of another `try`, and the call of another statement.
        ("try:; >w.a(); except OSError:; >w.x(1); try:; >w.b(); except OSError:; >w.y()", "try:; >w.a(); except OSError:; >w.x(2); try:; >w.b(); except OSError:; >w.y()", "w.a(); try:; >w.b(); except OSError:; >w.x(1)"),
        ("x = w.a(n=1)", "x = w.a(n=1, m=2)", "x = w.b(); y = w.a(n=3)"),
        # Branches inside a statement.
        ("x = [w.a(r) for r in k if r.new]", "x = [w.a(r, n=2) for r in k if r.new]", "x = [w.a(r) for r in k if r.old]"),
        ("x = w.a(1) if k else w.b()", "x = w.a(1, n=2) if k else w.b()", "x = w.b() if k else w.a(1)"),
        ("x = {'fp8': w.a(1)}", "x = {'fp8': w.a(1, n=2)}", "x = {'fp8': w.b(), 'bf16': w.a(1)}"),
        ("w.go(prefill=w.a(1))", "w.go(prefill=w.a(1, n=2))", "w.go(prefill=w.b(), decode=w.a(1))"),
        # Upstream's code does the like.
        ("w.a(); w.b()", "w.a(); w.pool.free(k); w.b()", "w.a(); w.pool.free(k, lazy=False); w.b()"),
        ("w.a(); w.b()", "w.a(); w.pool.free(k); w.b()", "w.a(); if k:; >n = w.pool.free(k); w.b()"),
        ("w.a(); w.b()", "w.a(); w.pool.free(k); w.b()", "w.a(); w.b(); w.pool.free(k)"),
        ("w.a(); w.b()", "w.a(); w.limit = 1; w.b()", "w.limit = 2; w.a(); w.b()"),
        ("if k == 1:; >w.a()", "if k == 1:; >w.a(); elif k == 2:; >w.b()", "if k in (0, 2):; >w.c(); elif k == 1:; >w.a()"),
        # A landmark that is lost lets no more through than one that is there.
        ("x = w.a(); w.slow()", "x = w.a(); if x:; >return; w.slow()", "x = w.a(); if k:; >raise ValueError; w.run_slow()"),
        ("w.a(); w.b()", "w.a(); w.ours(); w.b()", "w.first(); if k:; >raise ValueError; w.second(); w.b()"),
        ("w.a(); w.b()", "w.a(); w.ours(); w.b()", "if k:; >w.b(); w.a()"),
        # A new statement would be wrapped, or an argument shifted.
        ("w.a(); w.b(); w.c()", "if k:; >w.a(); >w.b(); w.c()", "w.a(); w.always(); w.b(); w.c()"),
        ("w.a(1, 2)", "w.a(1, k, 2)", "w.a(1, 5, 2)"),
        # A removal is not done while the check lives on in other words.
        ("w.a(); assert w.size == 1; w.b()", "w.a(); w.b()", "if w.size != 1:; >raise ValueError; w.a(); w.b()"),
    ],
)  # fmt: skip
def test_a_lookalike_or_a_collision_is_refused(carry, versions):
    assert "fix: " in refused(carry, *map(function, versions))


@pytest.mark.parametrize(
    ("base", "changed"),
    [
        ("if k:; >assert w.size == 1; >w.a()", "if k:; >w.a()"),
        ("w.a(); w.check()", "w.a()"),
        ("match k:; >case 1:; >>return 64; >case 2:; >>return 32", "match k:; >case 1:; >>return 128; >case 2:; >>return 32"),
        ("w.slots.zero_()", "w.slots.fill_(-1)"),
        ("if w.is_cuda:; >w.a(); >w.b()", "if w.has_many_graphs:; >w.a(); >w.ours(); >w.b()"),
        ("w.a(); w.b(); w.c()", "with k:; >w.a(); >w.ours(); >w.b(); w.c()"),
    ],
)  # fmt: skip
def test_the_very_change_is_already_there(carry, base, changed):
    assert carry(function(base), function(changed), function(changed)) == function(changed)
    assert carry.result.patches[0].outcome == "already there"


FREE = "w.a(); w.b(); w.c()", "w.a(); w.pool.free(k); w.b(); w.c()"


@pytest.mark.parametrize(
    "versions",
    [
        (*FREE, "w.a(); w.b(); if k:; >w.pool.free(k); w.c()"),
        (*FREE, "try:; >w.a(); >w.b(); >w.c(); finally:; >w.pool.free(k)"),
        (*FREE, "for r in k:; >w.pool.free(r); w.a(); w.b(); w.c()"),
        (*FREE, "w.a(); w.b(); w.c(); return w.allocator.free(k)"),
        ("if k:; >w.a(); >w.b(); w.c()", "if k:; >w.a(); >w.drop(); >w.b(); w.c()", "if k:; >w.a(); >w.b(); w.c(); w.drop()"),
        ("w.a(); w.b()", "w.a(); k = w.total(k); w.b()", "w.a(); w.b(); k = w.total(k)"),
        ("w.a(); w.b()", "w.a(); k *= 2; w.b()", "w.a(); w.b(); k = k * 2"),
        ("k = w.a(); w.b(); return k", "k = w.a(); k *= w.n; w.b(); return k", "k = w.a(); w.b(); return k * w.n"),
        ("k = w.a(); return k", "k = w.a(); return w.total(k)", "k = w.total(w.a()); return k"),
        ("w.a(); w.b()", "w.a(); yield k; w.b()", "w.a(); w.b(); yield k"),
        ("w.n = 1; w.b()", "w.n = 2; w.b()", "w.n = 1; w.b(); w.n = 4"),
        ("w.a(); w.b()", "w.a(); del w.rows[k]; w.b()", "w.a(); w.b(); w.rows.pop(k)"),
        ("w.a(); w.b()", "w.a(); n = w.take(); w.b()", "w.a(); w.b(); n = w.take()"),
        ("k = w.a(k); w.b()", "k = w.total(w.a(k)); w.b()", "k = w.a(k); w.b(); k = w.total(k)"),
        ("w.a(); w.b()", "w.drop(k); w.b()", "w.a(); w.b(); w.drop(k)"),
        ("if k:; >w.a(); w.b()", "if k:; >w.a(); else:; >w.drop(); w.b()", "if k:; >w.a(); w.b(); w.drop()"),
    ],
)  # fmt: skip
def test_an_effect_that_upstream_added_on_the_same_path_is_not_repeated(carry, versions):
    assert "already does what the edit adds" in refused(carry, *map(function, versions))


@pytest.mark.parametrize(
    "other",
    ["def g(w, k):; >w.pool.free(k)", "g = max; def outer(w, k):; >f(w, k); >w.pool.free(k)"],
)
def test_an_effect_in_a_helper_or_a_caller_is_not_repeated(carry, other):
    later = function(f"{FREE[0]}; g(w, k)") + text(other)

    assert "already does" in refused(carry, *map(function, FREE), later)


@pytest.mark.parametrize(
    ("base", "later"),
    [
        # The same call, on a path that does not pass the edit.
        (f"if w.cuda:; {CODE}", f"if w.cuda:; {CODE}; else:; >w.ours()"),
        (f"if k:; {CODE}; >return", f"if k:; {CODE}; >return; w.ours()"),
        ("w.start()@; w.finish()", "if k:; >w.ours(); >raise ValueError; w.start()@; w.finish()"),
        # The base had it too.
        ("w.start()@; w.finish(); if k:; >w.ours()", "k(); w.start()@; w.finish(); if k:; >w.ours()"),
        # Exits that only skip or reject, and checks of the input that come and go.
        ("w.start()@; w.finish()", "if not k:; >return []; w.start()@; w.finish()"),
        ("w.start()@; w.finish()", "assert k > 0; w.start()@; w.finish()"),
        ("assert k > 0; k(); w.start()@; w.finish()", "k(); w.start()@; w.finish()"),
        ("assert w.cuda; k(); w.start()@; w.finish()", "if not (w.cuda or w.musa):; >raise ValueError; k(); w.start()@; w.finish()"),
        ("w.start()@; w.finish()", "w.start()@; w.finish(); if w.hip:; >return w.other()"),
        (f"try:; >w.load(); except OSError:; {CODE}", f"try:; >k(); >w.load(1); except OSError:; {CODE}"),
    ],
)  # fmt: skip
def test_a_harmless_change_around_an_edit_is_no_conflict(carry, base, later):
    later, expected = inserted(later)

    assert carry(*inserted(base), later) == expected


@pytest.mark.parametrize(
    ("base", "later"),
    [
        ("if not w.cuda:; >raise ValueError", "if not w.hip:; >raise ValueError"),
        ("if not w.cuda:; >raise ValueError", "pass"),
        ("assert w.prefill", "assert w.decode"),
        ("if w.prefill:; >exit(1)", "if not w.prefill:; >exit(1)"),
        ("with k:; >if w.prefill:; >>return", "with k:; >if not w.prefill:; >>return"),
        ("match k:; >case 1:; >>return", "match k:; >case 2:; >>return"),
        ("if w.prefill:; >if k:; >>return", "if w.decode:; >if k:; >>return"),
        ("for r in k:; >if r.old:; >>return", "for r in k:; >if r.new:; >>return"),
        ("pass", "if not w.fast:; >return w.slow()"),
        ("pass", "if not w.fp8:; >return 32"),
        ("pass", "assert w.is_hip"),
        ("pass", "with k:; >return"),
        ("pass", "with k:; >if not w.hip:; >>return"),
    ],
)
@pytest.mark.parametrize("is_there", [False, True])
def test_an_edit_conflicts_where_other_cases_reach_it(carry, base, later, is_there):
    base, later = (inserted(f"{above}; k(); w.start()@; w.finish()") for above in (base, later))

    assert "fix: " in refused(carry, *base, later[is_there])


@pytest.mark.parametrize(
    "later",
    [
        f"if k:; >return; if k:; {CODE}",
        f"assert not k; if k:; {CODE}",
        f"if k or w:; >pass; elif k:; {CODE}",
    ],
)
def test_an_edit_is_not_made_in_dead_code(carry, later):
    assert "fix: " in refused(carry, *inserted(f"if k:; {CODE}"), inserted(later)[0])


@pytest.mark.parametrize(
    ("ours", "other"),
    [
        ("import os, re, json", "import os, re, csv"),
        ("from os import fork", "from os import kill"),
        ("w.a()", "w.b()"),
        ("w.load('a')", "w.load('b')"),
    ],
)
def test_a_handler_belongs_to_its_try(carry, ours, other):
    base, later = (inserted(f"try:; >{body}; except OSError:; {CODE}") for body in (ours, other))

    assert "another `try`" in refused(carry, *base, later[0])


@pytest.mark.parametrize(
    ("ours", "other"),
    [
        ("@print.register(int); def _(w):", "@print.register(str); def _(w):"),
        ("@print.register; def _(w: int):", "@print.register; def _(w: str):"),
        ("@print(on='a'); def handle(w):", "@print(on='b'); def handle(w):"),
        ("@print('/load'); def handle(w):", "@print('/drop'); def handle(w):"),
    ],
)
def test_a_decorator_tells_functions_of_one_name_apart(carry, ours, other):
    base, changed = text(f"{ours}; >w.a()"), text(f"{ours}; >w.a(); >w.ours()")

    assert "lost a decorator" in refused(carry, base, changed, text(f"{other}; >w.a()"))


@pytest.mark.parametrize("check", [">assert w.size == 1", ">if w.size != 1:; >>raise ValueError"])
def test_a_check_that_moved_to_another_function_is_not_removed_already(carry, check):
    base, changed = function("w.a(); assert w.size == 1; w.b()"), function("w.a(); w.b()")

    assert "fix: " in refused(carry, base, changed, changed + text(f"def setup(w):; {check}"))


@pytest.mark.parametrize("outcome", ["applied", "already there"])
def test_a_patch_may_change_the_exits_above_its_other_edits(carry, outcome):
    base = function("assert w.cuda; k(); w.a(); w.b(1)")
    changed = function("k(); if w.hip:; >return w.other(); w.a(); w.b(2)")

    assert carry(base, changed, base if outcome == "applied" else changed) == changed
    assert carry.result.patches[0].outcome == outcome


@pytest.mark.parametrize("past", [["if ("], ["if a"], ["x = 1"], [3], 3])
def test_a_wrong_entry_of_past_is_refused_when_the_patch_loads(past):
    assert "past" in refused(Insert, "pkg.mod", "x = 1", at="end", past=past)


def test_a_conversion_of_another_value_is_no_repeat(carry):
    base, changed = "w.a(); w.b()", "w.a(); w.n = w.tensor(1); w.b()"
    later, expected = (f"{code}; k = w.tensor(k)" for code in (base, changed))

    assert carry(*map(function, (base, changed, later))) == function(expected)


def test_a_conditional_expression_may_gain_a_condition(carry):
    parts = ("", "k"), (", n=2", "k"), ("", "k and w"), (", n=2", "k and w")
    *versions, expected = (
        function("x = w.a(1{}) if {} else w.b()".format(*part)) for part in parts
    )

    assert carry(*versions) == expected


def test_a_change_in_another_branch_is_not_already_there(carry):
    chain = "if {}:; >w.a(); {}>w.b(); elif w.hip:; >w.a(); >w.ours(); >w.b()"
    base, changed = chain.format("w.cuda", ""), chain.format("w.cuda and k", ">w.ours(); ")

    assert carry(
        function(base), function(changed), function(chain.format("w.cuda and k", ""))
    ) == function(changed)


def test_a_check_that_moved_into_a_helper_is_not_removed_already(carry):
    helper = text("def check(w):; >if w.size > 1:; >>raise ValueError")
    base, changed = function("w.a(); assert w.size == 1; w.b()"), function("w.a(); w.b()")

    assert "fix: " in refused(carry, base, changed, helper + function("check(w); w.a(); w.b()"))


METHOD = "def {}(self):; >>self.start_the_work(); {}>>self.finish_the_work()"
OURS = ">>print(self); "


@pytest.mark.parametrize(
    ("base", "later"),
    [
        ("class A:; >{cuda}", "class A:; >{hip}"),
        ("class A:; >{cuda}", "class A:; >def on_cuda(self):; >>pass; >{hip}"),
        ("class A:; >{cuda}", "class A:; >pass; class B:; >{cuda}"),
        ("if int():; >{cuda}", "if str():; >{cuda}"),
        ("if int():; >{cuda}", "if int():; >pass; else:; >{cuda}"),
    ],
)
def test_a_function_is_not_taken_for_another(carry, base, later):
    plain = {"cuda": METHOD.format("on_cuda", ""), "hip": METHOD.format("on_hip", "")}
    changed = base.format(cuda=METHOD.format("on_cuda", OURS))

    assert "fix: " in refused(
        carry, text(base.format(**plain)), text(changed), text(later.format(**plain))
    )


@pytest.mark.parametrize(("guard", "fits"), [("self.cuda", True), ("self.hip", False)])
def test_code_is_followed_into_a_helper_that_is_called_under_its_guard(carry, guard, fits):
    inline = "class A:; >def run(self):; >>if self.cuda:; >>>self.start_the_work(); {}>>>self.finish_the_work()"
    moved = f"class A:; >def run(self):; >>if {guard}:; >>>self.work(); >{METHOD}"
    versions = map(text, (inline.format(""), inline.format(f">{OURS}"), moved.format("work", "")))

    if fits:
        assert carry(*versions) == text(moved.format("work", OURS))
    else:
        assert "fix: " in refused(carry, *versions)


@pytest.mark.parametrize("owner", ["class A(Other):", "OTHER = Other().run(); class A:"])
def test_a_method_is_not_followed_to_one_that_another_class_had_all_along(carry, owner):
    module = f"from pkg.other import Other; {owner}; >{{}}"
    other = {"pkg/other.py": text(f"class Other:; >{METHOD.format('run', '')}")}
    base, changed = (text(module.format(METHOD.format("run", ours))) for ours in ("", OURS))

    assert "fix: " in refused(
        carry, other | {FILE: base}, changed, other | {FILE: text(module.format("pass"))}
    )


RECORD = "import dataclasses, enum, typing; {}; >a: int = 0; {}"
DATACLASS = "@dataclasses.dataclass; class M:"
MINE, THEIRS = ">mine: int = 0; ", ">theirs: int = 0; "


@pytest.mark.parametrize("rest", ["X = 1", ">z: int = 0", ">def f(self): pass"])
def test_a_field_does_not_shift_upstreams(carry, rest):
    *versions, expected = (
        text(RECORD.format(DATACLASS, fields + rest))
        for fields in ("", MINE, THEIRS, THEIRS + MINE)
    )

    assert shape(carry(*versions)) == shape(expected)


@pytest.mark.parametrize(
    ("header", "use"), [(DATACLASS, "X = M(1, 2)"), ("class M(typing.NamedTuple):", "")]
)
def test_a_field_that_goes_by_position_is_not_shifted(carry, header, use):
    versions = (text(RECORD.format(header, rest)) for rest in ("", MINE + use, THEIRS))

    assert "a field at that position" in refused(carry, *versions)


@pytest.mark.parametrize(
    ("template", "mine", "theirs"),
    [
        ("import enum; class E(enum.Enum):; >A = 1; {}", ">MINE = 2", ">THEIRS = 2"),
        ("A = 0; B = 1; {}", "MINE = 2", "THEIRS = 2"),
        ("A = 1 << 0; B = 1 << 1; {}", "MINE = 1 << 2", "THEIRS = 4"),
        ("A = 0; B = A + 1; {}", "MINE = B + 1", "THEIRS = B + 1"),
        ("A = b'a'; {}", "MINE = b'b'", "THEIRS = b'b'"),
        ("class Kind:; >A = 0; {}", ">MINE = 1", ">THEIRS = 1"),
        ("BITS = {{'a': 1, 'b': 2, {}}}", "'mine': 8", "'theirs': 8"),
        ("IDS = {{'a': 0, 'b': 1, {}}}", "'mine': 2", "'theirs': 2"),
    ],
)
def test_a_value_that_upstream_has_taken_is_refused(carry, template, mine, theirs):
    versions = (text(template.format(entry)) for entry in ("", mine, theirs))

    assert "the value of" in refused(carry, *versions)


def test_a_parameter_does_not_shift_upstreams(carry):
    versions = (f"def f(a, {more}z=0):\n    pass\n" for more in ("", "mine=0, ", "theirs=0, "))

    assert "a parameter at that position" in refused(carry, *versions)


@pytest.mark.parametrize(
    "template",
    [
        "def make(a, {}z=0):; >pass; {}",
        "import dataclasses; @dataclasses.dataclass; class make:; >a: int; >{}z: int = 0; {}",
    ],
)
def test_a_new_parameter_does_not_shift_a_new_callers_argument(carry, template):
    mine = "mine=0, " if template.startswith("def") else "mine: int = 0; >"
    base = text(template.format("", "X = make(1, 2)"))
    changed = text(template.format(mine, "X = make(1, 0, 2)"))
    later = {FILE: base, "pkg/user.py": text("from pkg.mod import make; Y = make(3, 4)")}

    assert "would get `4` as mine, and not as z" in refused(carry, base, changed, later)


def test_the_patch_file_shows_the_guards(carry):
    base, changed = inserted(f"if not k:; >return; if w.hip:; >pass; elif w.cuda:; {CODE}")
    carry(base, changed, base)

    assert 'under=["if not k: return", "if w.hip", "elif w.cuda"]' in carry.file.read_text()


def test_a_block_that_within_names_is_never_given_up(tmp_path):
    edit = Replace(
        "pkg.mod:f", "w.load_the_weights(1)", "w.load_the_weights(2)", within="if w.cuda: ..."
    )
    patch = Patch("mine", edits=[edit], follow_moves=True)
    other, extended = (
        package(tmp_path / name, function(f"if {test}:; >w.load_the_weights(1)"))
        for name, test in (("a", "w.hip"), ("b", "w.cuda and k"))
    )

    assert "anchor not found" in refused(patchkit.apply, patch, target=other, verify="static")
    patchkit.apply(patch, target=extended, verify="static")
    assert "(2)" in (extended / "mod.py").read_text()


@pytest.mark.parametrize(
    "under", [["else"], ["if ("], ["elif a"], ["x = 1"], [""], ["except E"], ["case 1"], [3], 3]
)
def test_a_wrong_header_is_refused_when_the_patch_loads(under):
    assert "under" in refused(Insert, "pkg.mod", "x = 1", at="end", under=under)


def test_under_chooses_a_branch_by_hand():
    edit = Insert("pkg.mod:f", "w.ours()", at="end", under=["try", "except OSError"])
    body = "try:; >w.a(); except OSError:; >w.a(); {}except KeyError:; >w.a()"

    assert edited(function(body.format("")), edit) == function(body.format(">w.ours(); "))


KERNEL = "{}; >a()!; >b()!; >limit = {}!; >c()!; >d()!; {}"


@pytest.mark.parametrize(
    ("ours", "other", "end"),
    [
        ("void decode(int n) {", "void prefill(int n) {", "}"),
        ("#ifdef USE_CUDA", "#ifdef USE_ROCM", "#endif"),
        ("if (cuda) {", "if (rocm) {", "}"),
        ("decode:", "prefill:", ""),
        ("[decode]", "[prefill]", ""),
    ],
)
def test_text_stays_under_its_heading(carry, tmp_path, ours, other, end):
    base, changed, twin = (
        text(KERNEL.format(*parts, end)) for parts in ((ours, 8), (ours, 64), (other, 8))
    )

    assert carry(base, changed, twin + base, "pkg/kernel.txt") == twin + changed
    target = package(tmp_path / "gone", twin, "pkg/kernel.txt")
    assert "not under the headings" in refused(patchkit.apply, carry.file, target=target)


def body(header, limit=8, indent=">"):
    lines = ["a = 1", "b = 2", "c = 3", f"limit = {limit}", "d = 4", "e = 5", "g = 6"]
    return text("; ".join([header, *(indent + line for line in lines)]))


@pytest.fixture
def git_diff(tmp_path):
    def git_diff(old, new, *options, path=FILE, has_hash=False):
        root = commit_all(package(tmp_path / "work", old, path).parent)
        (root / path).write_text(new)
        lines = git(root, "diff", *options).splitlines(True)
        (tmp_path / "fix.diff").write_text(
            "".join(line for line in lines if has_hash or not line.startswith("index"))
        )
        return tmp_path / "fix.diff"

    return git_diff


@pytest.mark.parametrize("context", ["-U0", "-U1", "-U3"])
@pytest.mark.parametrize(
    ("path", "header"), [(FILE, "def {}():"), ("pkg/kernel.cu", "void {}(int n) {{")]
)
def test_a_hunk_goes_by_its_heading_and_not_by_its_line(git_diff, tmp_path, context, path, header):
    decode, prefill = header.format("decode"), header.format("prefill")
    diff = git_diff(body(decode), body(decode, 64), context, path=path)
    both = package(tmp_path / "both", body(prefill) + body(decode), path)
    other = package(tmp_path / "other", body(prefill), path)

    patchkit.apply(diff, target=both, verify="static")
    assert (both.parent / path).read_text() == body(prefill) + body(decode, 64)
    assert "not in `" in refused(patchkit.apply, diff, target=other, verify="static")


@pytest.mark.parametrize(
    ("later", "has_hash"),
    [(body("def prefill():"), False), (body("def decode():\n    z = 0"), True)],
)
def test_added_lines_with_no_context_need_their_own_file(git_diff, tmp_path, later, has_hash):
    old = body("def decode():")
    diff = git_diff(old, old.replace("    d =", "    ours = 1\n    d ="), "-U0", has_hash=has_hash)

    assert "no context" in refused(patchkit.apply, diff, target=package(tmp_path / "later", later))
    patchkit.apply(diff, target=package(tmp_path / "own", old), verify="static")


def test_a_hunk_with_no_context_is_not_moved_into_a_branch(git_diff, tmp_path):
    chain = "if k:; >return {}; elif w:; >return {}"
    diff = git_diff(function(chain.format(64, 32)), function(chain.format(128, 32)), "-U0")
    later = package(tmp_path / "later", function(chain.format(96, 64)))

    assert "no context to show its branch" in refused(patchkit.apply, diff, target=later)


def test_a_line_number_of_another_file_does_not_choose_between_two_methods(git_diff, tmp_path):
    def methods(*names, limit=8):
        return "class A:\n" + "".join(body(f">def {name}(self):", limit, ">>") for name in names)

    diff = git_diff(methods("decode"), methods("decode", limit=64), has_hash=True)
    later = package(tmp_path / "later", methods("prefill", "decode"))

    assert "at lines 3, 11" in refused(patchkit.apply, diff, target=later)


STEPS = ">>w.a(); >>w.b(); >>w.c(); >>w.d(); >>w.run({}); >>w.e(); >>w.f(); >>w.g()"
METHOD_OF = "class A:; >def {}(w):; "
UNSEEN = [
    ("def f(w):; >if w.prefill:; ", "def f(w):; >if w.decode:; ", ""),
    (METHOD_OF.format("on_cuda"), METHOD_OF.format("on_hip"), ""),
    (METHOD_OF.format("on_prefill"), METHOD_OF.format("on_decode"), "; >def on_prefill(w): pass"),
    (METHOD_OF.format("run"), METHOD_OF.format("run") + ">>assert w.hip; ", ""),
    (METHOD_OF.format("run"), METHOD_OF.format("run"), "; >>w.free()"),
]


@pytest.mark.parametrize(("ours", "other", "rest"), UNSEEN)
def test_a_diff_of_another_version_must_show_its_place(git_diff, tmp_path, ours, other, rest):
    changed = text(ours + STEPS.format("1); >>w.free("))
    diff = git_diff(text(ours + STEPS.format(1)), changed, has_hash=True)
    later = package(tmp_path / "later", text(other + STEPS.format(1) + rest))

    assert "--base" in refused(patchkit.apply, diff, target=later, verify="static")
    patchkit.apply(diff, target=later, base=later, verify="static")


@pytest.mark.parametrize(("later", "fits"), [("def renamed(w):", False), ("def run(w, x):", True)])
def test_a_checkouts_history_stands_in_for_the_base(git_diff, tmp_path, later, fits):
    method = "class A:; >{}; >>if w.prefill:; " + STEPS.replace(">>", ">>>")
    base, changed = (text(method.format("def run(w):", number)) for number in (1, 2))
    diff = git_diff(base, changed, has_hash=True)
    target = package(tmp_path / "work", text(method.format(later, 1)))

    if fits:
        patchkit.apply(diff, target=target, verify="static")
        assert (target / "mod.py").read_text() == text(method.format(later, 2))
    else:
        assert "anchor not found" in refused(patchkit.apply, diff, target=target, verify="static")


def test_capture_records_the_guards_too(tmp_path):
    base, changed = inserted(f"if w.cuda:; {CODE}")
    root = commit_all(package(tmp_path / "work", base).parent)
    (root / FILE).write_text(changed)
    cli("capture", "--target", root / "pkg", "--out", tmp_path / "mine.py", "--no-manage")
    later = package(tmp_path / "later", base.replace("cuda", "hip"))

    assert (
        "expected: under `if w.cuda`"
        in cli("apply", tmp_path / "mine.py", "--target", later, expect=1).stderr
    )


TWO = "def a(w):; >w.x(); {}>w.y(); >w.z(); {}def b(w):; >w.x(); {}>w.y()"
SYNC = ">w.sync(); "


@pytest.mark.parametrize(
    "by_hand",
    [
        TWO.format(">w.sync(hard=True); ", "", SYNC),
        TWO.format(">w.sync(hard=True); ", SYNC, ""),
        TWO.format("", "", SYNC),
        TWO.format(">w.sync(hard=True); ", f"def copy(w):; >w.x(); {SYNC}>w.y(); >w.z(); ", ""),
    ],
)
def test_revert_leaves_a_lookalike_of_its_line(tmp_path, by_hand):
    target = package(tmp_path, text(TWO.format("", "", "")))
    patchkit.apply(
        Patch("mine", edits=[Insert("pkg.mod:a", "w.sync()", after="w.x()")]),
        target=target,
        verify="static",
    )
    (target / "mod.py").write_text(text(by_hand))

    assert "mine" in refused(patchkit.revert, target=target)
    assert (target / "mod.py").read_text() == text(by_hand)


@pytest.mark.parametrize(
    ("old", "new"), [("def a(", "def renamed("), ("def b(w):\n", "def b(w):\n    w.sync()\n")]
)
def test_revert_finds_its_line_among_hand_edits(tmp_path, old, new):
    pristine = text(TWO.format("", "", ""))
    file = package(tmp_path, pristine) / "mod.py"
    patchkit.apply(
        Patch("mine", edits=[Insert("pkg.mod:a", "w.sync()", after="w.x()")]),
        target=file.parent,
        verify="static",
    )
    file.write_text(file.read_text().replace(old, new))
    patchkit.revert(target=file.parent)

    assert file.read_text() == pristine.replace(old, new)


@pytest.mark.parametrize(
    ("first", "second"), [(">size=9,; ", ">size=8,; "), ("", ">size=8,; ")]
)  # fmt: skip
@pytest.mark.parametrize("step", [1, -1])
def test_revert_leaves_a_lookalike_in_another_call(first, second, step):
    calls = "add(; >'a',; >kind=int,; {}); add(; >'b',; >kind=int,; {})"
    sides = ("", ""), (">size=8,; ", ""), (first, second)
    before, after, by_hand = (text(calls.format(*side[::step])).encode() for side in sides)

    with pytest.raises(Overlap):
        undo_change(Change(before, after), by_hand)


def test_two_matches_are_not_settled_by_following(tmp_path):
    edit = Replace("pkg.mod:f", "w.load_the_weights(1)", "w.load_the_weights(2)")
    body = "w.load_the_weights(1); try:; >k(); except OSError:; >w.load_the_weights(1)"
    patch, target = (
        Patch("mine", edits=[edit], follow_moves=True),
        package(tmp_path, function(body)),
    )

    assert "matches 2 places" in refused(patchkit.apply, patch, target=target)


@pytest.mark.parametrize(
    "edit",
    [
        patchkit.AddKeyword("pkg.mod", "start(...)", "trace=obj.trace", after="path", or_last=True),
        patchkit.AddItem("pkg.mod", "start(...)", "a=obj.a, b=2", after="path=...", or_last=True),
    ],
)
def test_a_keyword_is_not_added_to_a_call_that_has_lost_all_its_keywords(edit):
    assert "=obj." in edited("start(steps=obj.steps)\n", edit).removeprefix("start(steps=")
    assert "path" in refused(edited, "start(obj)\n", edit)
