"""A fresh install of the compiled vLLM, and its own `vllm serve` with a trained model."""

import json
import os
import secrets
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from install import CACHE, HUB, MODEL, SITE_PACKAGES, fresh_install
from jobs import OFFLINE
from loopback import DIRECT, free_port, serving

from support import cli

PATCHES = ["full-help", "json-args", "spec-disable"]
NGRAM = {"method": "ngram", "num_speculative_tokens": 4, "prompt_lookup_min": 2}
CLIENT_KEY = secrets.token_hex()
KEYS = {"VLLM_API_KEY": CLIENT_KEY, "PATCHKIT_ADMIN_KEY": secrets.token_hex()}
# In full precision, batches of another shape still give the same tokens.
OPTIONS = """
    --host 127.0.0.1 --dtype float32 --enforce-eager --max-model-len 512 --max-num-seqs 32
    --max-num-batched-tokens 512 --block-size 32 --generation-config vllm
"""
# VLLM_CPU_OMP_THREADS_BIND keeps its default, because `nobind` crashes 0.20.1.
ENVIRONMENT = {
    **OFFLINE,
    **HUB,
    **KEYS,
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CACHE_ROOT": str(CACHE / "vllm"),
    "TORCH_COMPILE_DISABLE": "1",  # even when eager, vLLM would compile its sampler at start-up
    "PYTHONPATH": "",
    "PYTHONDONTWRITEBYTECODE": "",
}


@dataclass(frozen=True)
class Server:
    url: str
    folder: Path

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def is_healthy(self):
        with suppress(OSError), DIRECT.open(f"{self.url}/health", timeout=5):
            return True
        return False


class Install:
    """An environment of its own in `folder`, with vLLM and without patchkit."""

    def __init__(self, folder):
        self.folder, self.python = folder, fresh_install(folder / "venv")
        self.site_packages = folder / "venv" / SITE_PACKAGES
        self._vllm = self.python.with_name("vllm")
        self._variables = ENVIRONMENT | {"XDG_STATE_HOME": str(folder / "state")}

    def patchkit(self, *arguments):
        return cli(*arguments, "--python", self.python, **self._variables)

    def vllm(self, *arguments):
        """Run a command that ends by itself."""
        command, environment = [self._vllm, *arguments], os.environ | self._variables
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)

    @contextmanager
    def serve(self, *options, speculation=None, **variables):
        """Without `speculation`, it is plain decoding."""
        port = free_port()
        server = Server(f"http://127.0.0.1:{port}", self.folder / f"server-{port}")
        server.folder.mkdir()
        command = [self._vllm, "serve", MODEL, "--port", str(port), *OPTIONS.split(), *options]
        command += ["--served-model-name", MODEL]  # offline, vLLM would name the cache's folder
        if speculation:
            # Only with json-args does this flag take a file.
            (server.folder / "speculation.json").write_text(json.dumps(speculation))
            command += ["--speculative-config", "speculation.json"]
        environment = os.environ | self._variables | variables
        with serving(command, environment, server.folder, server.is_healthy):
            yield server
