"""full-help: vLLM's --help lists the flags, and not only their groups."""

from pathlib import Path

from patchkit import Check, Evidence, Patch, Replace

PARSING = "vllm.utils.argparse_utils"
PARSER = f"{PARSING}:FlexibleArgumentParser"

PATCH = Patch(
    "full-help",
    "Make --help list every flag, so that grep finds them",
    description="""
    `vllm serve --help` lists only the groups of flags, so `vllm serve --help | grep specul`
    prints nothing. With this patch, --help and -h list every flag with its description, in every
    vLLM command.

    The text is the same on a terminal and in a pipe, since `ssh -t` and `docker run -t` make a
    pipe look like a terminal. --help=ModelConfig still shows one group, and --help=max-model-len
    one flag.
    """,
    usage="vllm serve --help | grep specul",
    edits=[
        Replace(
            f"{PARSER}.format_help",
            "if self._subparsers is not None: ...",
            "if self._subparsers is not None or self._search_keyword is None: ...",
        ),
        # vLLM reads the flags' descriptions only if it sees that help was asked for.
        Replace("vllm.engine.arg_utils", '"--help" in arg', '"--help" in arg or arg == "-h"'),
    ],
    relies_on=[f"{PARSER}._search_keyword"],
    checks=[Check("--help lists the flags", PARSING, Path(__file__).parent / "check.py")],
    evidence=[
        Evidence(
            releases=["vllm==0.20.1", "vllm==0.36.0"],
            hardware="an x86-64 CPU, running vLLM's own command line on a stand-in platform",
            proven=[
                "`vllm serve --help` and -h list every flag with its description. Unpatched, no "
                "line contains `specul`.",
                "Every other command still prints its help, and help searches are unchanged.",
            ],
        ),
        Evidence(
            releases=["vllm==0.20.1"],
            hardware="an x86-64 CPU, with vLLM compiled from its sdist",
            proven=[
                "--help lists vLLM's speculation flags and that of spec-disable, and the patched "
                "install serves SmolLM2-135M-Instruct."
            ],
        ),
    ],
)
