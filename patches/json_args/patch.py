"""json-args: one hook in vLLM's parser, which sees the words just before argparse does."""

from pathlib import Path

from patchkit import AddImport, AddModule, Check, Evidence, Insert, Patch

HERE = Path(__file__).parent
PARSING = "vllm.utils.argparse_utils"
ARG_UTILS = "vllm.engine.arg_utils"

PATCH = Patch(
    "json-args",
    "Take JSON flags from files, and explain mangled JSON",
    description="""
    JSON on a command line seldom survives ssh, systemd or a wrapper script. With this, each of
    vLLM's JSON flags also takes the path of a JSON or YAML file: `--speculative-config spec.yaml`.
    That holds for --compilation-config, --hf-overrides, --lora-modules and the rest, in each of
    vLLM's commands and in a --config file. A path is relative to the working directory, and a file
    holds at most 1 MiB.

    In YAML, a value with a leading zero, such as 0123456, is text, and so are times and dates. So
    is a number under a key that ends in revision, name, model, tokenizer, path or dir.

    Dotted flags go on top of a file: with `--speculative-config.num_speculative_tokens 5` beside
    it, the file's other settings stay. A list that is given so replaces the file's list.

    JSON that has lost its quotes gets an error that shows what arrived, and the same settings in a
    form that works. It is never repaired and used, since a wrong guess would cost a launch.
    """,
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
    # A JSON flag is known by the function that converts it.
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
                "file. Dotted flags go on top of a file.",
                "JSON that bash has mangled gets the error, and the form that the error offers "
                "gives the settings that were meant. Unpatched, it gets `cannot be converted to "
                "<function loads>`, and so does a path.",
                "What parsed without the patch parses to the same values with it.",
            ],
            not_proven=["The tests end where the arguments are parsed: no model was served."],
        )
    ],
)
