"""The modules that are sent to another machine. They need only the standard library."""

from pathlib import Path

PARTS = (
    "agent",
    "authoring.hand.against_git",
    "authoring.hand.against_hashes",
    "authoring.hand.private",
    "authoring.hand.survey",
    "errors",
    "find",
    "folders",
    "launching",
    "ledger",
    "lookup",
    "progress",
    "redaction",
    "remote.bundle",
    "remote.channel",
    "remote.serve",
    "remote.wire",
    "state.codec",
    "state.folders",
    "state.stored",
    "syntax.walk",
    "target",
)


def has(module: str) -> bool:
    return f"{module}.".startswith(tuple(f"patchkit.{part}." for part in PARTS))


def sources() -> dict[str, str]:
    """By module. The packages around them are left empty."""
    package = Path(__file__).parents[1]
    stems = [package.joinpath(*part.split(".")) for part in PARTS]
    files = [it for stem in stems for it in [*stem.rglob("*.py")] or [stem.with_suffix(".py")]]
    return {
        ".".join(it.relative_to(package.parent).with_suffix("").parts): it.read_text("utf-8")
        for it in files
        if it.stem != "__init__"
    }
