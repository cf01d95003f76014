"""Random edits meet random upstream changes in programs whose branches look alike.

The results are run, so what shows that an edit is in its branch is that it acts in no other.
"""

import random
import textwrap
from collections import Counter
from pathlib import Path

import pytest

import patchkit
from patchkit.host.store.ledger import Change
from patchkit.plan.planner import plan
from patchkit.state.merge import Overlap, undo_change
from patchkit.workspace import Workspace
from support import FILE
from support.deriving import derived_edits

KINDS = ("Cuda", "Hip", "Xpu", "Npu")
STEPS = [f"work.{name}_the_tensors(1)" for name in ("load", "scale", "shift", "pack", "send")]
IMPORTS = "from contextlib import *\nfrom functools import *\n"
PROLOGUE = IMPORTS + "".join(f"class {kind}(Exception): pass\n" for kind in KINDS)


def block(header, body):
    return f"{header}:\n" + textwrap.indent("\n".join(body), "    ")


def function(*body):
    return block("def run(kind, work)", body)


def as_chain(branches):
    words = ["if", *["elif"] * len(branches)]
    return function(
        *(
            block(f"{word} kind is {kind}", body)
            for word, (kind, body) in zip(words, branches.items(), strict=False)
        )
    )


def as_elses(branches):
    rest = ["pass"]
    for kind, body in reversed(branches.items()):
        rest = [block(f"if kind is not {kind}", rest), block("else", body)]
    return function(*rest)


def as_match(branches):
    cases = [block(f"case '{kind}'", body) for kind, body in branches.items()]
    return function(block("match kind.__name__", cases))


def as_handlers(branches):
    handlers = [block(f"except {kind}", body) for kind, body in branches.items()]
    return function(block("try", ["raise kind"]), *handlers, block("except Exception", ["pass"]))


def as_loops(branches):
    return function(
        *(block(f"for _ in [1] * (kind is {kind})", body) for kind, body in branches.items())
    )


def as_early_exits(branches):
    loops = (
        [block(f"if kind is not {kind}", ["continue"]), *body] for kind, body in branches.items()
    )
    return function(*(block("for _ in [1]", body) for body in loops))


def as_nested_exits(branches):
    loops = (
        [block("with nullcontext()", [block(f"if kind is not {kind}", ["continue"])]), *body]
        for kind, body in branches.items()
    )
    return function(*(block("for _ in [1]", body) for body in loops))


def as_exits_in_cases(branches):
    loops = (
        [
            block(
                "match kind.__name__",
                [block(f"case '{kind}'", ["pass"]), block("case _", ["break"])],
            ),
            *body,
        ]
        for kind, body in branches.items()
    )
    return function(*(block("for _ in [1]", body) for body in loops))


def as_assertions(branches):
    checked = ([f"assert kind is {kind}", *body] for kind, body in branches.items())
    return function(*(block("with suppress(AssertionError)", body) for body in checked))


def as_handlers_of_many_tries(branches):
    tries = (
        f"{block('try', [f'fail_on_{kind}(kind)'])}\n{block('except KeyError', body)}"
        for kind, body in branches.items()
    )
    helpers = (f"fail_on_{kind} = lambda kind: kind is {kind} and {{}}[0]" for kind in KINDS)
    return "\n".join([*helpers, function(*tries)])


def as_overloads(branches):
    default = "@singledispatch\n" + block("def step(value, work)", ["pass"])
    overloads = [
        f"@step.register({kind})\n" + block("def _(value, work)", body)
        for kind, body in branches.items()
    ]
    return "\n".join([default, *overloads, function("step(kind(), work)")])


def as_guarded_functions(branches):
    inner = (
        block(f"if kind is {kind}", [block("def step()", body), "step()"])
        for kind, body in branches.items()
    )
    return function(*inner)


def as_methods(branches):
    methods = [block(f"def on_{kind}(self, work)", body) for kind, body in branches.items()]
    call = "getattr(Runner(), 'on_' + kind.__name__, id)(work)"
    return "\n".join([block("class Runner", methods), function(call)])


def as_classes(branches):
    classes = [
        block(f"class On{kind}", [block("def step(work)", body)]) for kind, body in branches.items()
    ]
    call = "getattr(globals().get('On' + kind.__name__), 'step', id)(work)"
    return "\n".join([*classes, function(call)])


STYLES = [
    as_chain,
    as_elses,
    as_match,
    as_handlers,
    as_loops,
    as_early_exits,
    as_guarded_functions,
    as_methods,
    as_classes,
]
# Here the branches have the same headers, and only what lies around them tells them apart.
LOOKALIKE_STYLES = [
    as_nested_exits,
    as_exits_in_cases,
    as_assertions,
    as_handlers_of_many_tries,
    as_overloads,
]


def with_our_edit(body, chance):
    at = chance.randrange(len(body))
    step = body[at]
    own = chance.choice(
        [
            ["work.ours()", step],
            [step, "work.ours()"],
            [step.replace("(1)", "(2)")],
            [step.replace("(1)", "(1, ours=True)")],
            [block("if work.ours()", [step])],
            ["work.ours()"],
            [],
        ]
    )
    return [*body[:at], *own, *body[at + 1 :]]


def upstreams(branches, chance):
    """Branches go, come, change order, swap their code, and gain or lose statements."""
    later = dict(branches)
    for _ in range(chance.randint(1, 3)):
        one, other = chance.choice([*later]), chance.choice(KINDS)
        match chance.randrange(6):
            case 0 if len(later) > 1:
                del later[one]
            case 1:
                later[other] = later.pop(one)
            case 2:
                later[other] = later[one]
            case 3:
                later = dict(chance.sample([*later.items()], len(later)))
            case 4:
                later[one] = chance.sample(STEPS, chance.randint(2, 4))
            case 5 if other in later:
                later[one], later[other] = later[other], later[one]
    return later


def behaviour(code):
    """For each kind, the calls that the program makes."""

    class Work(list):
        def __getattr__(self, name):
            return lambda *arguments, **keywords: self.append((name, arguments, keywords)) or True

    exec(code, names := {})
    calls = {kind: Work() for kind in KINDS}
    for kind, work in calls.items():
        names["run"](names[kind], work)
    return calls


def carried(base, changed, later):
    workspace = Workspace(patchkit.Tree(Path("/nonexistent/pkg")), {FILE: later})
    edits = derived_edits(base, changed)
    try:
        plan(patchkit.Patch("mine", edits=edits, follow_moves=True), workspace)
    except patchkit.PatchkitError:
        return None
    return workspace[FILE]


def examples(style, count):
    """The kind that is edited, and the branches of the base, of the edit and of upstream."""
    chance = random.Random(style.__name__)
    for _ in range(count):
        kinds = chance.sample(KINDS, chance.randint(1, 3))
        base = {kind: chance.sample(STEPS, chance.randint(2, 4)) for kind in kinds}
        ours = chance.choice(kinds)
        changed = base | {ours: with_our_edit(base[ours], chance)}
        yield ours, base, changed, upstreams(base, chance)


def written(style, branches):
    return f"{PROLOGUE}{style(branches)}\n".encode()


@pytest.mark.parametrize("style", STYLES + LOOKALIKE_STYLES)
def test_an_edit_acts_in_its_own_branch_alone(style):
    outcomes = Counter()
    for ours, *versions in examples(style, 150):
        base, changed, later = (written(style, branches) for branches in versions)
        result = carried(base, changed, later)
        outcomes[result is None] += 1
        is_left_alone = versions[2].get(ours) == versions[0][ours]
        if is_left_alone and style not in (as_elses, *LOOKALIKE_STYLES):
            assert result, (base, changed, later)
        if result:
            was, now = behaviour(later), behaviour(result)
            assert [kind for kind in KINDS if now[kind] != was[kind]] in ([], [ours]), result
            assert not is_left_alone or now[ours] == behaviour(changed)[ours]
    assert min(outcomes.values()) > 25


def with_release_added(body, chance):
    """Upstream's own `work.release()`, anywhere in the block and under any kind of header."""
    at, release = chance.randint(0, len(body)), "work.release()"
    added = chance.choice(
        [
            release,
            block(f"if kind is {chance.choice(KINDS)}", [release]),
            block("for _ in [1]", [release]),
            block("try", ["pass"]) + "\n" + block("finally", [release]),
        ]
    )
    return [*body[:at], added, *body[at:]]


def test_an_effect_never_runs_twice():
    chance, outcomes = random.Random(2), Counter()
    for ours, base, _, _ in examples(as_chain, 300):
        at = chance.randint(0, len(base[ours]))
        changed = base | {ours: [*base[ours][:at], "work.release()", *base[ours][at:]]}
        if other := chance.choice([None, *base]):
            later = written(as_chain, base | {other: with_release_added(base[other], chance)})
        else:
            below = textwrap.indent("\n".join(with_release_added([], chance)), "    ")
            later = written(as_chain, base) + f"{below}\n".encode()
        result = carried(written(as_chain, base), written(as_chain, changed), later)
        outcomes[result is None] += 1
        assert result or other in (None, ours), later
        if result:
            assert [call[0] for call in behaviour(result)[ours]].count("release") == 1, result
    assert min(outcomes.values()) > 50


@pytest.mark.parametrize("style", STYLES)
def test_a_revert_acts_in_its_own_branch_alone(style):
    chance, outcomes = random.Random(1), Counter()
    for ours, base, changed, _ in examples(style, 150):
        by_hand = upstreams(changed, chance)
        if ours not in by_hand:  # a header that is reworded in place keeps the patch's lines
            continue
        before, after, edited = (written(style, branches) for branches in (base, changed, by_hand))
        try:
            result = undo_change(Change(before, after), edited)
        except Overlap:
            outcomes["refused"] += 1
            continue
        outcomes["reverted"] += 1
        was, now = behaviour(edited), behaviour(result)
        assert [kind for kind in KINDS if now[kind] != was[kind]] in ([], [ours]), (after, edited)
    assert outcomes["reverted"] > 25
    assert outcomes["refused"] > 5
