"""The report of a file that Python cannot read."""

from patchkit.errors import Problem


def already_broken(place: str, message: str) -> Problem:
    return Problem(
        f"the file is already broken: {message}",
        "mend it or restore it (git checkout, or reinstall the package), then apply again; if it "
        "is valid for a newer Python, run patchkit with that Python",
        place,
    )
