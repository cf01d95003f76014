"""A real sshd on 127.0.0.1 with keys of its own. Each host name has its own home and shell."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import tools

USER = "tester"
SHELLS = {"box": "bash", "two": "zsh", "three": "bash", "four": "bash"}
# Start-up files as people have them: a greeting, an unterminated line and a warning.
GREETING = "echo 'Welcome to the GPU box'; printf 'no newline \\377'; echo 'conda: not found' >&2\n"


@dataclass
class Machines:
    folder: Path
    server: subprocess.Popen

    @property
    def client(self):
        return shlex.join(["ssh", "-F", str(self.folder / "config")])

    @property
    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")

    def home(self, name):
        return self.folder / "homes" / name

    def reset(self):
        shutil.rmtree(self.folder / "homes", ignore_errors=True)
        for name in SHELLS:
            self.home(name).mkdir(parents=True)
            for start_up in (".bashrc", ".zshenv"):
                (self.home(name) / start_up).write_text(GREETING)


@contextmanager
def serving(folder):
    """`jumped` is `box` through a jump host, `stranger` has an unknown key, `down` is no server."""
    with socket.socket() as spare, socket.socket() as closed:
        spare.bind(("127.0.0.1", 0))
        closed.bind(("127.0.0.1", 0))  # and never listens
        port = spare.getsockname()[1]
        _configure(folder, port, closed.getsockname()[1])
        spare.close()
        if os.geteuid() == 0:
            os.makedirs("/var/empty", 0o755, exist_ok=True)  # root's sshd confines itself there
        command = [tools.program("sshd"), "-D", "-f", folder / "sshd_config", "-E", folder / "log"]
        with subprocess.Popen(command, env=_own_accounts(folder)) as server:
            try:
                while "listening" not in (folder / "log").read_text():
                    assert server.poll() is None, (folder / "log").read_text()
                machines = Machines(folder, server)
                machines.reset()
                yield machines
            finally:
                server.terminate()


def _own_accounts(folder):
    """Variables that give sshd the accounts it needs, whatever the machine's /etc/passwd has."""
    (folder / "passwd").write_text(
        f"{USER}:x:{os.getuid()}:{os.getgid()}::{folder}:/bin/sh\n"
        "sshd:x:65534:65534::/nonexistent:/bin/false\n"
    )
    (folder / "group").write_text(f"{USER}:x:{os.getgid()}:\n")
    return {
        "LD_PRELOAD": tools.environment("programs") / "lib" / "libnss_wrapper.so",
        "NSS_WRAPPER_PASSWD": folder / "passwd",
        "NSS_WRAPPER_GROUP": folder / "group",
    }


def _configure(folder, port, closed_port):
    (folder / "log").touch()
    (folder / "bin").mkdir()
    (folder / "bin" / "python3").symlink_to(os.path.realpath(sys.executable))  # has no patchkit
    (folder / "bin" / "zsh").symlink_to(tools.program("zsh"))
    (folder / "bin" / "git").symlink_to(tools.program("git"))
    (folder / "known_hosts").write_text(f"test {_key(folder / 'host_key')}")
    keys, config = [], []
    for name, shell in SHELLS.items():
        home = folder / "homes" / name
        login = (
            f"cd {home} && HOME={home} BASH_ENV={home}/.bashrc PATH={folder}/bin:/usr/bin:/bin "
            f'exec {shell} -c \\"$SSH_ORIGINAL_COMMAND\\"'
        )
        keys.append(f'command="{login}",permitopen="127.0.0.1:{port}" {_key(folder / name)}')
        config.append(f"Host {name}\nIdentityFile {folder / name}")
    (folder / "authorized_keys").write_text("".join(keys))
    (folder / "config").write_text(
        "\n".join(config)
        + f"""
        Host jumped
        ProxyJump two
        IdentityFile {folder}/box
        RemoteCommand tmux attach
        RequestTTY force
        Host stranger
        HostKeyAlias unknown
        IdentityFile {folder}/box
        Host down
        Port {closed_port}
        Host *
        HostName 127.0.0.1
        Port {port}
        User {USER}
        BatchMode yes
        IdentitiesOnly yes
        IdentityAgent none
        HostKeyAlias test
        KexAlgorithms curve25519-sha256
        UserKnownHostsFile {folder}/known_hosts
        """
    )
    (folder / "sshd_config").write_text(
        f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host_key
        AuthorizedKeysFile {folder}/authorized_keys
        AuthenticationMethods publickey
        PerSourcePenalties no
        PidFile none
        StrictModes no
        PermitUserRC no
        SetEnv HOME={folder}
        """
    )


def _key(file):
    keygen = tools.program("ssh-keygen")
    subprocess.run([keygen, "-qN", "", "-t", "ed25519", "-f", file], check=True)
    return Path(f"{file}.pub").read_text()
