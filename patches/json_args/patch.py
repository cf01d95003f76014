"""json-args: a hook in vLLM's parser that rewrites the arguments before argparse reads them."""

from pathlib import Path

from patchkit import AddImport, AddModule, Check, Evidence, Insert, Patch

HERE = Path(__file__).parent
PARSING = "vllm.utils.argparse_utils"
ARG_UTILS = "vllm.engine.arg_utils"

PATCH = Patch(
    "json-args",
    "Take JSON flags from files, and explain mangled JSON",
    description="""
    JSON on a command line seldom survives ssh, systemd or a wrapper script. With this patch, every
    JSON flag of vLLM also accepts the path of a JSON or YAML file: --speculative-config,
    --compilation-config, --hf-overrides, --lora-modules and the rest, in every vLLM command and in
    a --config file. A path is relative to the working directory. A file can be up to 1 MiB.

    In YAML, times, dates and values with a leading zero (0123456) are read as strings. So is a
    number whose key ends in revision, name, model, tokenizer, path or dir.

    Dotted flags override a file: `--speculative-config.num_speculative_tokens 5` changes that one
    setting and keeps the others. A list given this way replaces the file's list.

    JSON mangled by shell quoting gets an error that shows what vLLM received, and a correct way to
    pass the same settings. The repaired JSON is never used, since a wrong guess wastes a launch.
    """,
    usage="vllm serve MODEL --speculative-config spec.yaml",
    edits=[
        AddModule("vllm.utils.json_args", HERE / "words.py"),
        AddModule("vllm.utils.json_args_files", HERE / "files.py"),
        AddModule("vllm.utils.json_args_mangled", HERE / "mangled.py"),
        AddImport(PARSING, "from vllm.utils import json_args"),
        Insert(
            f"{PARSING}:FlexibleArgumentParser.parse_args",
            "processed_args = json_args.expand(self, processed_args, dict_args)",
            before="for dict_arg, dict_value in dict_args.items(): ...",
        ),
    ],
    # JSON flags are recognized by these conversion functions.
    relies_on=[
        f"{ARG_UTILS}:_compute_kwargs.parse_dataclass",
        f"{ARG_UTILS}:_expand_json_human_readable_numbers",
        f"{ARG_UTILS}:optional_type._optional_type",
        f"{ARG_UTILS}:parse_type._parse_type",
        f"{ARG_UTILS}:union_dict_and_str",
    ],
    checks=[
        Check("JSON flags take a file, and mangled JSON is explained", ARG_UTILS, HERE / "check.py")
    ],
    evidence=[
        Evidence(
            releases=["vllm==0.20.1", "vllm==0.36.0"],
            hardware="an x86-64 CPU, running vLLM's own command line on a stand-in platform",
            proven=[
                "Each flag of `vllm serve` that is known to take JSON "
                "gives the same value from a file as from the command line.",
                "JSON and YAML files with a BOM, CRLF, tabs or UTF-16, and paths in a --config "
                "file. Dotted flags override a file.",
                "JSON that bash has mangled gets the error, and the form that the error offers "
                "gives the settings that were meant. Unpatched, it gets `cannot be converted to "
                "<function loads>`, and so does a path.",
                "What parsed without the patch parses to the same values with it.",
            ],
        ),
        Evidence(
            releases=["vllm==0.20.1"],
            hardware="an x86-64 CPU, with vLLM compiled from its sdist",
            proven=[
                "It serves SmolLM2-135M-Instruct with --speculative-config from a JSON file, and "
                "with a dotted flag that overrides the file."
            ],
            not_proven=["Serving a model, except on 0.20.1 with --speculative-config from a file."],
        ),
    ],
)
