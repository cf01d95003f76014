"""An upstream repository with two releases, and patches made for the first."""

import shutil

from support import commit_all, git, write

CORE = """
    import os


    def size(count):
        total = max(count, 1)
        return total


    def label(name):
        name = name.strip()
        return name + os.sep


    def load(path, on_amd):
        if on_amd:
            prepare = 1
            first = open(path)
            second = first.read()
            third = second.strip()
            fourth = third.lower()
            return prepare, fourth
        return None
    """
KERNEL = "int a = 1;\nint b = 2;\nint c = 3;\nint d = 4;\nint e = 5;\n"
FILES = {
    "pyproject.toml": '[project]\nname = "pkg"\nversion = "1.0"\n',
    "pkg/__init__.py": "",
    "pkg/core.py": CORE,
    "pkg/util.py": "def helper(value):\n    return value\n",
    "csrc/kernel.cu": KERNEL,
}


def edit(root, path, old, new):
    text = (root / path).read_text()
    assert text.count(old) == 1, text
    (root / path).write_text(text.replace(old, new))


def commit(root, message="change", author="Upstream <upstream@example.invalid>"):
    git(root, "add", "-A")
    git(root, "commit", "-qm", message, "--author", author)
    return git(root, "rev-parse", "HEAD").strip()


class Project:
    """`old` and `new` are checkouts of upstream, and `mine` has the patches on top of `old`."""

    def __init__(self, folder, files=FILES):
        self.folder = folder
        self.old = commit_all(write(folder / "old", files))
        self.new = shutil.copytree(self.old, folder / "new")
        self.mine = shutil.copytree(self.old, folder / "mine")
        self._start = git(self.old, "rev-parse", "HEAD").strip()

    def upstream(self, path, old, new):
        edit(self.new, path, old, new)
        commit(self.new)

    def patch(self, subject, *edits):
        for path, old, new in edits:
            edit(self.mine, path, old, new)
        commit(self.mine, subject, "Zoë Patcher <zoe@example.invalid>")

    def series(self, *options):
        git(self.mine, "format-patch", "-o", self.folder / "series", *options, self._start)
        return self.folder / "series"

    def mailbox(self, *options):
        file = self.folder / "all.patch"
        file.write_text(git(self.mine, "format-patch", "--stdout", *options, self._start))
        return file

    def install(self, checkout):
        """Return a folder that has only the package, as site-packages does."""
        site = self.folder / f"site-{checkout.name}"
        shutil.copytree(checkout / "pkg", site / "pkg")
        return site


def git_am(root, out):
    git(root, "am", *(sorted(out.glob("*.patch")) if out.is_dir() else [out]))
    return root
