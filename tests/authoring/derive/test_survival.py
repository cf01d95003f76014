"""A change is imported against a base, and applied to a release that has moved on."""

import pytest

import patchkit
from patchkit.authoring.changes import FileChange
from patchkit.authoring.convert import edits_for
from support import code, contents, refused, write


@pytest.fixture
def carry(tmp_path):
    def tree(name, files):
        files = files if isinstance(files, dict) else {"mod": files}
        modules = {f"pkg/{module}.py": text for module, text in files.items()}
        return patchkit.Tree(write(tmp_path / name, {"pkg/__init__.py": "", **modules}) / "pkg")

    def carry(base, changed, later):
        base, later = tree("base", base), tree("later", later)
        change = FileChange("pkg/mod.py", base.read("pkg/mod.py"), code(changed).encode())
        patch = patchkit.Patch("mine", edits=edits_for([change], base), follow_moves=True)
        pristine = contents(later.root)
        carry.result = patchkit.apply(patch, target=later, verify="static")
        texts = {file.stem: file.read_text() for file in later.folder.glob("[!_]*.py")}
        patchkit.revert(target=later)
        assert contents(later.root) == pristine
        return texts["mod"] if [*texts] == ["mod"] else texts

    return carry


def function(body):
    """Statements are parted by `;`, and `>` indents one."""
    lines = (line.strip().replace(">", "    ", line.count(">")) for line in body.split(";"))
    return "def f(a, b, c, g):\n" + "".join(f"    {line}\n" for line in lines)


BASE, CHANGED = function("x = a(); b(x); c()"), function("x = a(); g(x); b(x); c()")


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ("x = a(1); b(x, 2); c()", "x = a(1); g(x); b(x, 2); c()"),
        ("x = a(); c(x)", "x = a(); g(x); c(x)"),
        ("x, y = a(); b(x)", "x, y = a(); g(x); b(x)"),
        ("x = a(); c(); b(x)", "x = a(); g(x); c(); b(x)"),
        ("if c:; >x = a(); >b(x)", "if c:; >x = a(); >g(x); >b(x)"),
        ("if c:; >x = a(); else:; >x = 0; b(x)", "if c:; >x = a(); else:; >x = 0; g(x); b(x)"),
        ("x = a(); c(); g(x); b(x)", "x = a(); c(); g(x); b(x)"),
    ],
)
def test_an_insertion_keeps_its_place(carry, later, expected):
    assert carry(BASE, CHANGED, function(later)) == function(expected)


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ("x = a(); x += 1; b(x)", "both use: x"),
        ("b(0); x = a()", "in the opposite order"),
        ("if c:; >x = a(); >c(x)", "sought: b(...)"),
        ("x = a(); c(); b(x); g(x)", "already elsewhere"),
        ("x = a(); b(x); x = a(); b(x)", "matches 2 places"),
    ],
)
def test_an_insertion_is_refused_where_its_place_is_in_doubt(carry, later, message):
    assert message in refused(carry, BASE, CHANGED, function(later))


def test_the_end_of_a_block_does_not_outweigh_a_neighbour_that_became_conditional(carry):
    versions = "c(); a()", "c(); a(); g()", "c(); if b:; >a()"

    assert "found in another branch: line 4, under `if b`" in refused(
        carry, *map(function, versions)
    )


def test_a_function_of_ours_is_not_shadowed_by_upstreams_new_name(carry):
    versions = "a(); b()", "a(); def h(): pass; b()", "a(); h = c(); b()"

    assert "both use: h" in refused(carry, *map(function, versions))


@pytest.mark.parametrize(
    "versions",
    [
        ("g(a, x=1)", "g(a, x=1, y=2)", "g(b, a, z=0)", "g(b, a, z=0, y=2)"),
        ("g(x=0, y=0)", "g(x=0, y=1)", "g(y=0, z=0)", "g(y=1, z=0)"),
        ("return a in [1]", "return a in [1, 2]", "return a in [0, 1]", "return a in [0, 1, 2]"),
        ("if a and b:; >g()", "if a and b and c:; >g()", "if a and b:; >g(1)", "if a and b and c:; >g(1)"),
        ("a(); b()", "with g:; >a(); >b()", "a(1); b(); c()", "with g:; >a(1); >b(); c()"),
        ("x = a()", "x = g(a())", "x = a(b)", "x = g(a(b))"),
        ("x = a()", "x = b + 1; g()", "c(); x = b + 1; g()", "c(); x = b + 1; g()"),
        ("a(); b(1); c()", "a(); c()", "a(2); c()", "a(2); c()"),
    ],
)  # fmt: skip
def test_changes_inside_a_statement_meet_upstreams(carry, versions):
    *given, expected = map(function, versions)

    assert carry(*given) == expected


def test_upstreams_change_to_a_replaced_statement_is_never_written_over(carry):
    message = refused(carry, *map(function, ("x = a + 1", "x = b", "x = a + 2")))

    for part in ("sought: x = a + 1", "nearest: x = a + 2", "upstream: has changed the code"):
        assert part in message


FIELDS = "class A:\n    a: int = 0\n{}\n\nclass B:\n    b: int = 0\n"


def test_fields_stay_in_their_class_when_their_neighbour_goes_to_another(carry):
    later = "class A:\n    z: int = 0\n{}\n\nclass B:\n    a: int = 0\n"
    field = "    mine: int = 1\n"

    assert carry(FIELDS.format(""), FIELDS.format(field), later.format("")) == later.format(field)


def test_a_field_that_upstream_added_with_another_type_is_refused(carry):
    versions = (
        FIELDS.format(field) for field in ("", "    mine: int = 1\n", "    mine: str = ''\n")
    )

    assert "upstream: has made a change of its own" in refused(carry, *versions)


def test_a_required_field_does_not_go_behind_one_with_a_default(carry):
    text = "from dataclasses import dataclass\n\n\n@dataclass\nclass A:\n    a: int{}\n"
    versions = (text.format(part) for part in ("", "\n    mine: int", " = 0"))

    assert "mine has no default" in refused(carry, *versions)


METHOD = "class {}:\n    def {}(self, a, b):\n        a()\n{}        b()\n"
HOOK = "        os.sync()\n"


def worker(hook="", name="Worker", method="run", head="import os\n\n\n"):
    return head + METHOD.format(name, method, hook)


def test_a_class_is_followed_to_another_module_with_the_imports_that_it_needs(carry):
    result = carry(worker(), worker(HOOK), {"other": worker(head="")})

    assert result == {"other": worker(HOOK)}
    assert any("now pkg.other:Worker.run" in note for note in carry.result.notes)


def test_a_method_is_followed_into_a_mixin(carry):
    mod = "from pkg.other import Mixin\n\n\nclass Worker(Mixin):\n    pass\n"
    result = carry(worker(), worker(HOOK), {"mod": mod, "other": worker(name="Mixin")})

    assert result["other"] == worker(HOOK, name="Mixin")


def test_a_method_is_followed_to_a_longer_name(carry):
    later, expected = (worker(hook, method="_run_once") for hook in ("", HOOK))

    assert carry(worker(), worker(HOOK), later) == expected


def test_a_class_that_the_base_had_twice_is_not_followed(carry):
    base = {"mod": worker(), "other": worker()}

    assert "upstream: has moved or removed" in refused(
        carry, base, worker(HOOK), {"other": worker()}
    )


def test_statements_that_the_base_had_twice_are_not_followed(carry):
    twin = "\n" + METHOD.format("", "step", "").partition("\n")[2]
    message = refused(carry, worker() + twin, worker(HOOK) + twin, worker(method="step"))

    assert "upstream: has renamed, moved or removed Worker.run" in message


def test_two_new_homes_are_none(carry):
    later = {"one": worker(), "two": worker()}

    assert "is not in this tree" in refused(carry, worker(), worker(HOOK), later)


def test_an_import_that_upstream_dropped_comes_back(carry):
    assert carry(worker(), worker(HOOK), worker(head="")) == worker(HOOK)


def test_a_like_block_elsewhere_is_not_taken_for_the_wrap(carry):
    base, changed = function("with g:; >a(); b()"), function("with g:; >a(); with g:; >b()")

    assert carry(base, changed, base) == changed


def test_a_quoted_type_of_a_parameter_need_not_be_defined(carry):
    base, changed = "def f(a):\n    pass\n", 'def f(a, b: "Later" = None):\n    pass\n'

    assert carry(base, changed, base) == changed


def test_a_function_that_is_split_takes_upstreams_changes_along(carry):
    whole = "def f(a, b):\n    a()\n    result = b(a, b, 'a long tail'{})\n    return result\n"
    cut = "    a()\n    with a:\n        return g(a, b)\n\n\ndef g(a, b):\n"
    base, later = whole.format(""), whole.format(", 2")

    assert carry(base, base.replace("    a()\n", cut), later) == later.replace("    a()\n", cut)


@pytest.mark.parametrize(
    "versions",
    [
        # The new code stands somewhere, and the old code has only changed.
        ("x = a(1); y = g(x)", "x = b(1); y = g(x)", "x = c(1); y = b(x)"),
        ("if a.fast:; >g(1)", "if False:; >g(1)", "if a.fast and b:; >g(1); if False:; >g(2)"),
        ("x = a + 1; c(x)", "x = 0; c(x)", "x = 0; if b:; >x = a + 2; c(x)"),
        ("g(a, 1)", "g(a, 2)", "g(2, a, 3)"),
        ("a(); assert b.n < c.n; g()", "a(); g()", "assert b.n <= c.n; a(); g()"),
        ("x = a(); x.check(); return x", "x = a(); return x", "x = a(); x.check(1); if b:; >x = c(); >return x; return x"),
        # One edit was taken, and another was not.
        ("x = 1; g(x, timeout=5)", "x = 2; g(x)", "x = 2; g(x, timeout=10)"),
        ("assert b > 1; c(); x = 1", "c(); x = a", "assert b > 2; c(); x = a"),
        # It is there, in another place.
        ("g(a, b)", "g(a, b, None)", "g(None, a, b)"),
        ("return [a, b]", "return [c, a, b]", "return [a, b, c]"),
        ("if a:; >g(1)", "if c:; >g(2); elif a:; >g(1)", "if a:; >g(1); elif c:; >g(2)"),
        # A landmark by itself says too little.
        ("x = a(); b(x)", "x = a(); g(x); b(x)", "try:; >x, y = a(); except OSError:; >x = a(); c(x)"),
        ("x = a(); b(x)", "x = a(); g(x); b(x)", "x = None; if c:; >x, y = a(); >b(x)"),
        ("x = a(); b(x)", "x = a(); g(x); b(x)", "x = a(); x += 1; c(x)"),
        ("x = a(); b(x)", "x = a(); g(x); b(x)", "x = a(); if c:; >x = c(x); with c:; >b(x)"),
        # The order of our code and upstream's shows.
        ("x = a(); b(x)", "x = a(); g(x); b(x)", "x = a(); if not x:; >return; b(x)"),
        ("a(); b()", "a(); if g:; >return; b()", "a(); c(); b()"),
        ("x = a(); b(x)", "x = a(); x.freeze(); b(x)", "x = a(); x.add(1); b(x)"),
        ("c(); b()", "c(); a.cfg.n = 2; b()", "c(); g(a.cfg); b()"),
        # The pattern would bind to other code.
        ("if a and b:; >g()", "if a and c and b:; >g()", "if b:; >g(); if a and g:; >return"),
        ("x = g(a)", "x = g(a, k=1)", "x = c(a); y = g(b)"),
        ("if a:; >g(1); elif b:; >g(2)", "if a:; >g(1); elif c:; >g(3); elif b:; >g(2)", "if a:; >g(1); if b:; >g(2)"),
        # A position would shift.
        ("g(a, b)", "g(a, b, c)", "g(a, b, 5)"),
        ("return [a, b]", "return [c, a, b]", "return [g, b]"),
    ],
)  # fmt: skip
def test_what_would_be_skipped_or_misplaced_is_refused(carry, versions):
    assert "mine: " in refused(carry, *map(function, versions))


def test_an_edit_is_not_dropped_for_a_copy_of_its_code_elsewhere(carry):
    base, changed = "x = a(); b(x); y = 1", "x = a(); g(x); b(x); y = 2"
    later, expected = (
        f"if c:; >g(x); >raise E; {code}; y = 2"
        for code in ("x = a(); b(x)", "x = a(); g(x); b(x)")
    )

    assert carry(*map(function, (base, changed, later))) == function(expected)


def test_a_small_change_that_upstream_took_is_done(carry):
    base, changed = function("x = 30; g(x, k=1)"), function("x = 60; g(x, k=2)")

    assert carry(base, changed, changed) == changed
    assert carry.result.patches[0].outcome == "already there"


@pytest.mark.parametrize(
    ("old", "new", "kept", "copy"),
    [
        ("a.mode = a.pick_the_right_mode(1)", "a.mode = a.fast(1)", "a.mode = a.choose(1)", None),
        ("return g(a)", "return g(a, k=1)", "return c(a)", "return g(b, 5, 6)"),
        ("c(); assert a.size < b.limit_of_size", "c()", "c(); assert a.size < b.limit_of_size, 1", None),
    ],
)  # fmt: skip
def test_code_that_changed_in_place_is_not_followed_to_a_new_copy(carry, old, new, kept, copy):
    later = function(kept) + function(copy or old).replace("def f", "def other")

    assert "mine: " in refused(carry, function(old), function(new), later)


def test_a_name_alone_does_not_make_a_new_home(carry):
    later = {"mod": worker(name="Renamed", method="go").replace("b()", "a()"), "other": "class Worker:\n    def run(self, a):\n        a()\n"}  # fmt: skip

    assert "mine: " in refused(carry, worker(), worker(HOOK), later)


@pytest.mark.parametrize(("argument", "fits"), [("m=1", True), ("1", False)])
def test_a_parameter_goes_behind_upstreams_only_if_it_is_passed_by_name(carry, argument, fits):
    text = "def f(a{}):\n    pass\n\n\nf(0{})\n"
    versions = text.format("", ""), text.format(", m=0", f", {argument}"), text.format(", up=0", "")

    if fits:
        assert carry(*versions) == text.format(", up=0, m=0", ", m=1")
    else:
        assert "a parameter at that position" in refused(carry, *versions)


def test_statements_that_the_base_had_too_do_not_hide_that_upstream_took_it(carry):
    base, changed = function("x = 0; a(); x = b(1); c(x)"), function("x = 0; a(); c(x)")

    assert carry(base, changed, changed) == changed
    assert "mine: " in refused(carry, base, changed, function("x = 0; a(); c(x); x = b(2)"))


def test_a_flag_survives_the_loss_of_a_neighbour_but_not_a_new_exit_above_it(carry):
    first, ours, last = (f"a.add_argument('--{name}')" for name in ("first", "ours", "last"))
    base, changed = function(f"{first}; {last}"), function(f"{first}; {ours}; {last}")
    only_on_hip = function(f"if not b.is_hip: return c(); {first}; {last}")

    assert carry(base, changed, function(first)) == function(f"{first}; {ours}")
    assert carry(base, changed, function(last)) == function(f"{ours}; {last}")
    assert "add flag --ours" in refused(carry, base, changed, only_on_hip)


@pytest.mark.parametrize("statement", ["c = b.Literal[{}]", "c = b.Literal[{}] | None"])
def test_an_entry_of_a_literal_survives_another_of_upstreams(carry, statement):
    base, changed, later, both = (
        function(statement.format(entries))
        for entries in ("1, 2", "1, 7, 2", "1, 2, 8", "1, 7, 2, 8")
    )

    assert carry(base, changed, later) == both


def test_an_index_is_not_added_to_a_subscript_that_upstream_changed(carry):
    versions = (function(f"c = a[{indices}]") for indices in ("b, g", "b, g, 0", "b, g, 1"))

    assert "next: " in refused(carry, *versions)
