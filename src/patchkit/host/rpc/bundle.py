"""The modules that are sent to another machine."""

from pathlib import Path


def has(module: str) -> bool:
    return module.startswith("patchkit.host.")


def sources() -> dict[str, str]:
    """By module. The packages around them are left empty."""
    package = Path(__file__).parents[2]
    return {
        ".".join(file.relative_to(package.parent).with_suffix("").parts): file.read_text("utf-8")
        for file in (package / "host").rglob("*.py")
        if file.stem != "__init__"
    }
