"""The real `vllm` command, as far as its parsed arguments. No engine starts."""

import json
import subprocess
from dataclasses import dataclass

from copies import patched_copy
from harness import HERE, environment_for
from jobs import start_driver


@dataclass
class Parsed:
    exit_code: int
    output: str
    values: dict  # each as its repr


class CommandLine:
    """`help_flag` is in the process's own arguments, where vLLM looks for it as it is imported."""

    def __init__(self, python, release, folder, help_flag, *patches):
        tree = patched_copy(release, folder, *patches)
        command = [python, HERE / "parser_driver.py", "serve", help_flag]
        environment = environment_for(tree, folder) | {"PYTHONHASHSEED": "0"}
        self.driver = start_driver(command, environment, folder)
        self.outline = self._reply()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.driver.communicate()

    def __call__(self, line, cwd="/"):
        """Parses `vllm LINE`, after bash has split and unquoted it."""
        split = subprocess.check_output(["bash", "-fc", rf"printf '%s\0' {line}"], text=True)
        job = {"words": split.split("\0")[:-1], "cwd": str(cwd)}
        print(json.dumps(job), file=self.driver.stdin, flush=True)
        return Parsed(**self._reply())

    def serve(self, options, cwd="/"):
        return self(f"serve model {options}", cwd)

    def values(self, options, cwd="/"):
        parsed = self.serve(options, cwd)
        assert parsed.exit_code == 0, parsed.output
        return parsed.values

    def _reply(self):
        replies = (line for line in self.driver.stdout if line.startswith("reply "))
        return json.loads(next(replies).removeprefix("reply "))
