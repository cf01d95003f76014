"""A simple model of a tree with patches and manual edits. It does no diffing or merging."""

import copy
from dataclasses import dataclass, field
from itertools import count

MOD, HOOK, TOOL, MOVED, ADDED = (
    f"pkg/{name}.py" for name in ("mod", "hook", "tool", "moved", "new")
)

# `a` and `b` look alike and lie side by side, and `d` changes a line of `c`.
EDITS = {
    "a": """AddField(ARGS, "a: int = {0}", after="first"), AddModule("pkg.new", "X = {0}\\n"),
        Insert("pkg.hook:call", "from pkg.new import X", at="start")""",
    "b": 'AddField(ARGS, "b: int = {0}", after="first")',
    "c": 'Replace(RUN, "self.second", "abs(self.second)"), AddField(ARGS, "c = {0}", after="last")',
    "d": 'Replace(RUN, "abs(self.second)", "abs(self.second) * {0}")',
    "e": 'Remove(RUN, "total -= self.last")',
    "m": f'MoveFile("{TOOL}", "{MOVED}")',
}
FILES = {name: {MOD} for name in EDITS} | {"a": {MOD, HOOK, ADDED}, "m": {TOOL}}
OUTSIDE = {"first": MOD, "second": MOD, "start": MOD, "end": MOD, "tool": TOOL, "hook": HOOK}
INSIDE = ("a", "b", "c")


def patch_text(name, version):
    return (
        "from patchkit import AddField, AddModule, Insert, MoveFile, Patch, Remove, Replace\n"
        'ARGS, RUN = "pkg.mod:Args", "pkg.mod:Args.run"\n'
        f"PATCH = Patch({name!r}, edits=[{EDITS[name].format(version)}])  # version {version}\n"
    )


class Refused(Exception):
    pass


@dataclass
class Applied:
    version: int
    time: int
    files: set[str]
    """The files that still contain the patch."""


@dataclass
class Model:
    release: int = 1
    patches: dict[str, Applied] = field(default_factory=dict)
    edits: dict[str, int] = field(default_factory=dict)
    """When each place was last edited by hand, which is also what was written there."""
    clock: count = field(default_factory=lambda: count(100))

    def copy(self):
        return Model(self.release, copy.deepcopy(self.patches), dict(self.edits), self.clock)

    def has(self, name, path=MOD):
        return name in self.patches and path in self.patches[name].files

    def edit(self, place):
        self.edits[place] = next(self.clock)

    def replace(self, *paths):
        """Restore these files to their released content."""
        self.edits = {
            place: at for place, at in self.edits.items() if OUTSIDE.get(place, MOD) not in paths
        }
        for patch in self.patches.values():
            patch.files -= set(paths)

    def revert(self, names, force=False):
        if "c" in names and "d" not in names and self.has("c") and self.has("d"):
            raise Refused("d depends on lines that c changed")
        for name in names:
            if self.edits.pop(name, None) and not force:
                raise Refused("edited by hand")
            self.patches.pop(name, None)

    def apply(self, versions):
        for name, version in versions.items():
            is_same = name in self.patches and (
                self.patches[name].version == version or name in "em"
            )
            if is_same and self.states()[name] != "lost" and name not in self.edits:
                self.patches[name].version = version
                continue
            self.revert("cd" if name == "c" and "d" in versions and self.has("d") else name)
            if name == "d" and not self.has("c"):
                raise Refused("anchor not found")
            self.patches[name] = Applied(version, next(self.clock), set(FILES[name]))

    def states(self):
        def state(name, patch):
            since = {OUTSIDE.get(place, MOD) for place, at in self.edits.items() if at > patch.time}
            if patch.files != FILES[name]:
                return "lost"
            return "edited" if since & patch.files else "applied"

        return {name: state(name, patch) for name, patch in self.patches.items()}

    def lines(self):
        """Return the expected lines of each file."""

        def value(place, usual):
            return self.edits.get(place, usual)

        def own(name, line):
            return [line.format(value(name, self.patches[name].version))] if self.has(name) else []

        def appended(place):
            return [f"MINE = {self.edits[place]}"] if place in self.edits else []

        second = "abs(self.second)" if self.has("c") else "self.second"
        side_by_side = (name for name in reversed(self.patches) if name in "ab")
        files = {
            "pkg/__init__.py": [f"RELEASE = {self.release}"],
            MOD: [
                "class Args:",
                f"    first: int = {value('first', self.release)}",
                *(line for name in side_by_side for line in own(name, f"    {name}: int = {{}}")),
                f"    second: int = {value('second', 2)}",
                "",
                "    def run(self):",
                f"        total = {value('start', self.release)}",
                f"        total += {second}{''.join(own('d', ' * {}'))}",
                *([] if self.has("e") else ["        total -= self.last"]),
                "        return total",
                "",
                "    last = 3",
                *own("c", ""),
                *own("c", "    c = {}"),
                *appended("end"),
            ],
            HOOK: [
                "def call():",
                *(["    from pkg.new import X"] if self.has("a", HOOK) else []),
                f"    return {value('hook', self.release)}",
            ],
            MOVED if self.has("m", TOOL) else TOOL: ["A = 1", "B = 2", *appended("tool")],
        }
        return files | (
            {ADDED: [f"X = {self.patches['a'].version}"]} if self.has("a", ADDED) else {}
        )
