"""Insert, Replace, Wrap, Remove and Transform, as before and after."""

import libcst as cst
import pytest

from patchkit import Insert, Remove, Replace, Transform, Wrap
from support import assert_edit, code, edited, refused

F = "pkg.mod:f"


def test_insert_passes_over_the_anchors_text_in_comments_and_strings():
    assert_edit(
        Insert(F, "check(x)", after="load(...)"),
        """
        def f():
            # load(path) is slow
            print("load(path)", f"{load(path)} é")
            x = load(path)  # why
            return x
        """,
        """
        def f():
            # load(path) is slow
            print("load(path)", f"{load(path)} é")
            x = load(path)  # why
            check(x)
            return x
        """,
    )


def test_insert_before_stays_above_the_anchors_comment():
    assert_edit(
        Insert(F, "# new\nif x:\n    log(x)", before="return ..."),
        """
        def f():
          x = 1
          # done
          return x
        """,
        """
        def f():
          x = 1
          # new
          if x:
            log(x)
          # done
          return x
        """,
    )


def test_insert_follows_tabs_and_leaves_the_inside_of_strings():
    assert_edit(
        Insert(F, 'log(\n    """a\n    b""",\n)', at="start"),
        'def f():\n\t"""Doc."""\n\twork()\n',
        'def f():\n\t"""Doc."""\n\tlog(\n\t\t"""a\n    b""",\n\t)\n\twork()\n',
    )


def test_insert_at_the_end_goes_below_a_blocks_last_comment():
    assert_edit(
        Insert(F, "done()", at="end"),
        "def f():\n    for x in y:\n        work()\n        # more\n",
        "def f():\n    for x in y:\n        work()\n        # more\n    done()\n",
    )


def test_insert_sets_a_function_apart():
    assert_edit(
        Insert("pkg.mod", "def g():\n    pass", after="A = 1"),
        "A = 1\nB = 2\n",
        "A = 1\n\n\ndef g():\n    pass\n\n\nB = 2\n",
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def f():\n    if x: a(); b()\n", "def f():\n    if x:\n        a()\n        new()\n        b()\n"),
        ("def f():\n    a(); b()  # c\n", "def f():\n    a()\n    new()\n    b()  # c\n"),
        ("def f(): a()\n", "def f():\n    a()\n    new()\n"),
    ],
)  # fmt: skip
def test_insert_unfolds_a_shared_line(before, after):
    assert_edit(Insert(F, "new()", after="a()"), before, after)


def test_insert_whose_code_mentions_its_anchor():
    assert_edit(
        Insert(F, "log(size())", after="size()"),
        "def f():\n    n = size()\n",
        "def f():\n    n = size()\n    log(size())\n",
    )


def test_the_same_statement_elsewhere_is_not_the_insertion():
    assert_edit(
        Insert(F, "n += 1", after="a()"),
        "def f():\n    a()\n    b()\n    n += 1\n",
        "def f():\n    a()\n    n += 1\n    b()\n    n += 1\n",
    )


@pytest.mark.parametrize("before", ["", "# licence", "# licence\n"])
def test_insert_into_a_module_without_statements(before):
    after = edited(before, Insert("pkg.mod", "X = 1", at="end"))

    assert after.splitlines() == [*before.splitlines(), "X = 1"]


def test_edits_build_on_earlier_ones_in_order():
    edits = [
        Insert(F, "c()", after="a()"),
        Insert(F, "b()", after="a()"),
        Insert(F, "d()", after="c()"),
        Replace(F, "z()", "y()"),
        Remove(F, "a()"),
    ]

    assert edited("def f():\n    a()\n    m()\n    z()\n", *edits).split()[2:] == [
        *("b()", "c()", "d()", "m()", "y()")
    ]


@pytest.mark.parametrize(
    ("line", "old", "new", "expected"),
    [
        ("é = g('é', a) # a", "a", "b.c", "é = g('é', b.c) # a"),
        ("y = a * 2", "a", "b + c", "y = (b + c) * 2"),
        ("y = a * 2", "a", "(b + c)", "y = (b + c) * 2"),
        ("y = a(1)", "a", "b or c", "y = (b or c)(1)"),
        ("y = g(a)", "a", "b or c", "y = g(b or c)"),
        ("y = g(a)", "a", "b, c", "y = g((b, c))"),
        ("y = {**a}", "a", "b or c", "y = {**(b or c)}"),
        ("y = g(a)", "a", "a or b  # note", "y = g(a or b)"),
        ("y = sum(x for x in z)", "(x for x in ...)", "list(z)", "y = sum(list(z))"),
        ("return[a]", "[a]", "b.c", "return b.c"),
        ("y = g(1, True, 1.0)", "1", "a.b", "y = g(a.b, True, 1.0)"),
        ("y = g(b, a=1, c=2)", "g(..., c=2)", "h()", "y = h()"),
    ],
)
def test_replace_an_expression(line, old, new, expected):
    assert_edit(Replace(F, old, new), f"def f():\n    {line}\n", f"def f():\n    {expected}\n")


def test_replace_statements():
    assert_edit(
        Replace(F, "x = 1\nif x: ...", "x = 2\nwhile x:\n    spin()"),
        """
        def f():
            # keep
            x = 1
            if x:
                a()
            else:
                b()
            return x
        """,
        """
        def f():
            # keep
            x = 2
            while x:
                spin()
            return x
        """,
    )


@pytest.mark.parametrize(
    ("body", "edit"),
    [
        ("g(0)", Replace(F, "limit", "0")),
        ("if s: return None\n    raise KeyError(s)", Replace(F, "raise ValueError(s)", "return None")),
        ("return g(s.x, 9)", Replace(F, "g(s.x, 8)", "s.x")),
    ],
)  # fmt: skip
def test_the_new_code_elsewhere_does_not_excuse_a_missing_anchor(body, edit):
    assert "anchor not found" in refused(edited, f"def f():\n    {body}\n", edit)


def test_replace_keeps_comments_decorators_and_literal_dots():
    assert_edit(
        Replace(F, "g()", "# why\nh()  # noqa"),
        "def f():\n    g()\n",
        "def f():\n    # why\n    h()  # noqa\n",
    )
    assert_edit(
        Replace("pkg.mod", "def f(): ...", "def f():\n    return 2"),
        "@cache\ndef f():\n    return 1\n",
        "@cache\ndef f():\n    return 2\n",
        repeatable=False,
    )
    assert_edit(
        Replace("pkg.mod", "s[..., 0]", "s[..., 1]"), "s[a, 0], s[..., 0]\n", "s[a, 0], s[..., 1]\n"
    )


def test_an_edit_sees_what_a_distant_earlier_one_did():
    edits = Insert(F, "d()", after="a()"), Remove(F, "d()")

    assert "matches 2 places" in refused(edited, "def f():\n a()\n b()\n c()\n d()\n", *edits)


def test_two_inserts_at_one_anchor_are_found_done():
    edits = Insert(F, "x()", after="a()"), Insert(F, "y()", after="a()")
    once = edited("def f():\n    a()\n", *edits)

    assert edited(once, *edits) == once


@pytest.mark.parametrize(
    ("body", "into"),
    [
        ("if s:\n        b()\n    else:\n        a()", "if s: ..."),
        ("with lock:\n        def g():\n            a()", "with lock: ..."),
    ],
)
def test_a_like_block_further_out_is_not_the_wrap(body, into):
    source = f"def f():\n    {body}\n"

    assert edited(source, Wrap(F, "a()", into)).count(into[:-4]) == 2


@pytest.mark.parametrize(
    "edit", [Wrap(F, "s.n", "min(..., 8)"), Replace(F, "s.n", "min(s.n, 8)")], ids=repr
)
def test_one_match_that_is_done_and_one_that_is_not_are_two(edit):
    assert "matches 2" in refused(edited, "def f():\n    x = min(s.n, 8)\n    y = s.n\n", edit)


@pytest.mark.parametrize(
    ("into", "after"),
    [
        ("with lock: ...  # why", "with lock:  # why\n    a()\n"),
        ("with lock:\n    ...  # why", "with lock:\n    # why\n    a()\n"),
    ],
)
def test_wrap_keeps_its_own_comment(into, after):
    assert_edit(Wrap("pkg.mod", "a()", into), "a()\n", after)


def test_wrap_statements_keeps_their_comments_and_strings():
    assert_edit(
        Wrap(F, "a(...)", "try:\n    ...\nfinally:\n    log('...')", through="b()"),
        '''
        def f():
            a(
                """x
            y""",  # one
            )

            # two
            b()
            c()
        ''',
        '''
        def f():
            try:
                a(
                    """x
            y""",  # one
                )

                # two
                b()
            finally:
                log('...')
            c()
        ''',
    )


def test_wrap_at_the_top_level_with_a_one_line_template():
    assert_edit(
        Wrap("pkg.mod", "import a", "if ready: ..."),
        "import a\nimport b\n",
        "if ready:\n    import a\nimport b\n",
    )


@pytest.mark.parametrize(
    ("pattern", "into", "expected"),
    [
        ("a + b", "min(..., 8)", "y = min(a + b, 8)"),
        ("a + b", "... * 2", "y = (a + b) * 2"),
        ("a", "... or 1", "y = (a or 1) + b"),
    ],
)
def test_wrap_an_expression(pattern, into, expected):
    assert_edit(Wrap(F, pattern, into), "def f():\n    y = a + b\n", f"def f():\n    {expected}\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def f():\n    a()  # why\n    b()\n", "def f():\n    b()\n"),
        ("def f():\n    a()\n", "def f():\n    pass\n"),
        ("def f():\n    b()\n\n    a()\n\n    c()\n", "def f():\n    b()\n\n    c()\n"),
    ],
)
def test_remove(before, after):
    assert_edit(Remove(F, "a()"), before, after)


def test_removing_every_statement_leaves_a_block():
    source = "def f():\n    a()\n    # between\n    b()\n"

    assert edited(source, Remove(F, "a()"), Remove(F, "b()")).endswith("# between\n    pass\n")


def test_remove_takes_whole_statements_only():
    assert "anchor not found" in refused(edited, "def f():\n    x = a()\n", Remove(F, "a()"))


class Rename(cst.CSTTransformer):
    def leave_Name(self, original_node, updated_node):
        return (
            updated_node.with_changes(value="new") if updated_node.value == "old" else updated_node
        )


def test_a_transformer_sees_only_its_address():
    assert_edit(
        Transform("pkg.mod:A.f", Rename()),
        "old = 1\nclass A:\n    @old\n    def f(self):\n        return old\n    y = old\n",
        "old = 1\nclass A:\n    @new\n    def f(self):\n        return new\n    y = old\n",
        repeatable=False,
    )


def test_a_transformer_leaves_the_bytes_that_libcst_would_change():
    source = b"\x0c\ntry:\r\n    old()\nexcept E :\r\n    \x0cpass\n".replace(
        b"    \x0c", b"\x0c    "
    )

    assert edited(source, Transform("pkg.mod", Rename())) == source.replace(b"old()\n", b"new()\n")


def test_a_transformer_that_changes_nothing_is_an_error():
    assert "changed nothing in f" in refused(edited, "def f(): pass\n", Transform(F, Rename()))


def test_a_declared_encoding_is_kept():
    source = "# coding: latin-1\nA = 'é'\n".encode("latin-1")

    assert edited(source, Insert("pkg.mod", "B = 'ü'", at="end")) == source + b"B = '\xfc'\n"
    assert "iso-8859-1" in refused(edited, source, Insert("pkg.mod", "B = '→'", at="end"))


SOURCE = code("""
    def f():
        worker.start(fast=True)
        if a:
            log(1)
        elif b:
            log(2)
        return 1
    """)


@pytest.mark.parametrize(
    ("edit", "parts"),
    [
        (
            Insert(F, "x()", after="worker.begin(...)"),
            ["test: anchor not found in f", "pkg/mod.py:2", "sought: worker.begin(...)",
             "nearest: worker.start(fast=True) (line 2)", "next: "],
        ),
        (
            Insert(F, "x()", after="log(...)"),
            ["matches 2 places in f", "sought: log(...)", "log(1) (line 4)", "log(2) (line 6)"],
        ),
        (Insert("pkg.mod:ff", "x()", at="end"), ["sought: ff", "nearest: f (line 1)"]),
        (Insert("pkg.gone", "x()", at="end"), ["the module pkg.gone is not in this tree"]),
        (Insert(F, "x()", at="end"), ["after `return 1` would never run"]),
        (Insert(F, "x()", before="if b: ..."), ["an elif branch"]),
    ],
)  # fmt: skip
def test_an_edit_that_does_not_fit_says_why(edit, parts):
    message = refused(edited, SOURCE, edit)

    assert [part for part in parts if part not in message] == []


@pytest.mark.parametrize(
    ("edit", "is_upstreams"),
    [
        (Insert(F, "x()", after="return 1"), False),
        (Insert(F, "x()", before="if b: ..."), False),
        (Insert(F, "x()", after="gone()"), True),
    ],
)
def test_upstream_is_not_blamed_for_an_edit_that_could_never_work(edit, is_upstreams):
    assert ("upstream:" in refused(edited, SOURCE, edit)) == is_upstreams


def test_all_problems_are_reported_together():
    message = refused(edited, SOURCE, Remove(F, "one()"), Remove(F, "two()"))

    assert message.count("anchor not found") == 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Insert("pkg/mod.py", "x", at="end"), "is not an address"),
        (lambda: Insert(F, "x = (", at="end"), "is not valid Python"),
        (lambda: Replace(F, "1", 2), "2 is not code"),
        (lambda: Insert(F, "x"), "needs one position"),
        (lambda: Insert(F, "x", after="a", at="start"), "needs one position"),
        (lambda: Replace(F, "a(...)", "b(...)"), "cannot copy"),
        (lambda: Wrap(F, "a", "with b: pass"), "needs one `...`"),
        (lambda: Wrap(F, "a = 1", "g(...)"), "statements inside an expression"),
        (lambda: Transform(F, Rename), "not a CSTTransformer instance"),
    ],
)
def test_an_edit_that_could_never_fit_is_refused_when_it_is_made(make, message):
    assert message in refused(make)
