"""The edit engine on every module of two releases. sglang 1.0.1 has files with CRLF."""

import zipfile
from collections import Counter

import pytest

from support import own_bytes, release_file


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("release", ["sglang==1.0.1", "vllm==0.36.0"])
def test_an_edit_changes_its_own_bytes_only(release, capsys):
    made, failures = Counter(), []
    with zipfile.ZipFile(release_file(release)) as archive:
        names = [name for name in archive.namelist() if name.endswith(".py")]
        for name in names:
            try:
                made += own_bytes.check(name, archive.read(name))
            except Exception as error:
                failures.append(f"{name}: {type(error).__name__}: {error}"[:600])
    with capsys.disabled():
        print(f"\n{release}: {len(names)} modules, {made.total()} edits: {dict(made)}")

    assert not failures, "\n".join(failures)
    assert len(made) == 10
    assert min(made.values()) > 200
