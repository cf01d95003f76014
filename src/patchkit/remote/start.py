"""What ssh is told, and what the other machine reads first."""

import os
import shlex

from patchkit.host.dispatch import Where
from patchkit.host.rpc import bundle
from patchkit.host.rpc.channel import packed

ENDED = "patchkit-ended "
"""Begins the last line, with the exit status. A job of the login shell may keep the stream open."""
NO_PYTHON = 86

# A host's settings may be meant for logins or tunnels. Keys and routes are left alone.
_SETTINGS = (
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ClearAllForwardings=yes",
    "ControlMaster=no",  # an open master is used; ours would take others' sessions down with it
    "LogLevel=INFO",  # the default, at which a failure has its cause
    "ServerAliveInterval=15",  # ssh gives up after three of these
    "IgnoreUnknown=*",  # the rest came with OpenSSH 8.7. A list would replace the user's own
    "SessionType=default",
    "StdinNull=no",
    "ForkAfterAuthentication=no",
)
_SHIELD = ("/bin/sh", "-c", 'trap "" INT QUIT TERM USR1 USR2; exec "$@"', "sh")

# A start-up file may hand standard input to another shell, which must not run what follows.
_GUARD = "exit 1"
# The login shell parses this, so it never varies. The user's words come on standard input.
_SCRIPT = f"""exec sh -c 'read -r guard; IFS= read -r a; IFS= read -r b; status={NO_PYTHON}; \
for p in "$a" "$a/bin/python" "$b/bin/python" "$b/.venv/bin/python" python3 python \
python3.14 python3.13 python3.12 python3.11 python3.10; do \
[ "$("$p" -ISc "import sys; print(sys.version_info >= (3, 10))" 2>/dev/null </dev/null)" \
= True ] || continue; "$p" -IBSXutf8 -c "import sys; exec(eval(sys.stdin.buffer.readline()))"; \
status=$?; break; done; printf "\\n{ENDED}%s\\n" $status; exit $status'"""


def command(name: str, where: Where, may_prompt: bool) -> list[str]:
    """The first value of a setting counts, so those in PATCHKIT_SSH win."""
    client = shlex.split(os.environ.get("PATCHKIT_SSH", "")) or ["ssh"]
    settings = [f"-o{it}" for it in (*_SETTINGS, *([] if may_prompt else ["BatchMode=yes"]))]
    shield = _SHIELD if where.relays_signals else ()
    return [*shield, *client, "-T", "-x", *settings, "--", name, _SCRIPT]


def first_input(where: Where) -> bytes:
    boot = bundle.sources()["patchkit.host.rpc.boot"]
    places = (os.fspath(it or "") for it in (where.python, where.target))
    hints = (it.removeprefix("~/").replace("\n", " ") for it in places)
    return os.fsencode("\n".join([_GUARD, *hints, ascii(boot), ""])) + packed(bundle.sources())
