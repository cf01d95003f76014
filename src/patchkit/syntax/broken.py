"""The report of a file that Python cannot read."""

import sys

from patchkit.host.errors import Problem


def already_broken(place: str, message: str) -> Problem:
    return Problem(
        f"the file is already broken: {message}",
        "mend it or restore it (git checkout, or reinstall the package), then apply again; if it "
        "is valid for a newer Python, run patchkit with that Python",
        place,
    )


def too_new(place: str) -> Problem:
    version = "{}.{}".format(*sys.version_info)
    return Problem(
        f"the file has syntax that is newer than Python {version}, on which patchkit runs",
        "to edit this file, install patchkit with a Python as new as the server's",
        place,
    )
