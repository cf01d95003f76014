"""Where each era of SGLang gives its keys away. The first variant that fits is used."""

from collections.abc import Sequence
from pathlib import Path

from patchkit import AddImport, AddMethod, AddModule, Check, Edit, Insert, Replace, Variant, Wrap

HERE = Path(__file__).parent
SERVER_ARGS = "sglang.srt.server_args"
ARGS = f"{SERVER_ARGS}:ServerArgs"
ENTRY = "sglang.srt.entrypoints"
TOKENIZER = "sglang.srt.managers.tokenizer_manager:TokenizerManager"
GRPC_SERVER = f"{ENTRY}.grpc_server:SGLangSchedulerServicer.GetServerInfo"
GRPC_BRIDGE = f"{ENTRY}.grpc_bridge:RuntimeHandle.get_server_info"
SERVE = "sglang.cli.serve"
BACKENDS = "sglang.cli.serve_backends:ServeBackendRegistry"
DIFFUSION_ARGS = "sglang.multimodal_gen.runtime.server_args.server_args:ServerArgs"
# Before 1.0.1, each of these starts a server that checks no key.
OPEN = [
    "--encoder-only",
    "--grpc-mode",
    "--smg-grpc-mode",
    "--tokenizer-worker-num",
    "SGLANG_RUST_SERVER",
]
PORT_WAIT = "sglang.srt.utils.network:wait_port_available"
CHECK = Check(
    "the key comes from the environment, and ServerArgs does not show it",
    SERVER_ARGS,
    HERE / "check.py",
)


def _keys(open_servers: list[str], more: str = "", args: str = ARGS) -> Edit:
    """Take the keys from the environment, and refuse the options whose server would ignore them."""
    code = f"""
        api_keys.take_from_environment(self, "api_key", "admin_api_key")
        api_keys.refuse_open_server(self, {_words(open_servers)})
        {more}
        """
    return Insert(f"{args}.__post_init__", code, at="start")


def _only_backends(*protected: str) -> Edit:
    code = f"api_keys.refuse_open_backend(registered.name, {_words(protected)})"
    return Insert(f"{SERVE}:serve", code, before="registered.backend.run(request)")


def _words(words: Sequence[str]) -> str:
    return ", ".join(f'"{word}"' for word in words)


def _hide(scope: str, settings: str = "dataclasses.asdict(...)") -> Edit:
    return Wrap(scope, settings, "api_keys.hidden(...)")


def _hide_dump(method: str, name: str) -> Edit:
    code = f"{name}.update(api_keys.hidden({name}))"
    return Insert(f"{TOKENIZER}.{method}", code, after=f"{name} = ...")


def _era(
    name: str, when: list[str], hooks: list[Edit], port_wait: str = PORT_WAIT, upstream: str = ""
) -> Variant:
    modules = dict.fromkeys(hook.subject for hook in hooks)
    edits = [
        AddModule("sglang.srt.api_keys", HERE / "api_keys.py"),
        *(AddImport(module, "from sglang.srt import api_keys") for module in modules),
        *hooks,
        # It quoted the command line of whatever holds the port, which is often the last server.
        Replace(
            port_wait,
            "error_message = ...",
            'error_message = f"{port_name} is used by {process.name()}, {pid=}"',
            within="for i in range(timeout_s): ...",
        ),
    ]
    return Variant(name, edits, when=when, upstream_has=upstream, checks=[CHECK])


OWN_REPR = AddMethod(ARGS, "def __repr__(self):\n    return api_keys.describe(self)")
NO_DIFFUSION = Insert(
    SERVE, 'api_keys.refuse_open_backend("diffusion")', before="execute_serve_cmd(...)"
)
# From 0.5.18 `sglang serve` has backends: diffusion, and those of plugins.
ONLY_LLM = [_keys(OPEN), _only_backends("llm")]
UNTIL_FIXED = [
    _hide_dump("_dump_data_to_file", "to_dump_with_server_args"),
    _hide_dump("dump_requests_before_crash", "data_to_dump_with_server_args"),
]
# Before there was resolved_dict, each report took the fields by itself.
EACH_REPORT = [
    *UNTIL_FIXED,
    OWN_REPR,
    _hide(f"{ENTRY}.http_server"),
    _hide(f"{ENTRY}.engine:Engine.get_server_info"),
    Insert(
        "sglang.srt.managers.scheduler:Scheduler.get_internal_state",
        "ret = api_keys.hidden(ret)",
        before="return ...",
    ),
]
WITH_COMMAND = [
    *ONLY_LLM,
    *UNTIL_FIXED,
    _hide(f"{ARGS}.resolved_dict", "{field.name: ... for field in ...}"),
    Wrap(f"{ARGS}.launch_command", "getattr(...)", "api_keys.hidden_text(...)"),
]

VARIANTS = [
    _era(  # 1.0.1
        "upstream hides the keys",
        [
            f"{SERVER_ARGS}:redact_server_args_secrets",
            "sglang.srt.arg_groups.serving_hook:handle_admin_api_key_env",
        ],
        [
            _keys(
                ["--grpc-mode"],
                # The HTTP encoder checks the admin key alone.
                'api_keys.refuse_open_server(self, "--encoder-only", keys=["api_key"])',
            ),
            _keys(["--webui"], args=DIFFUSION_ARGS),
            _only_backends("llm", "diffusion"),
        ],
        upstream="it hides the keys in its reports",
    ),
    _era(  # 0.5.22 to 0.5.23
        "one report, the launch command, upstream's repr",
        ["sglang.srt.utils.common:build_server_info"],
        [*WITH_COMMAND, Wrap(f"{ARGS}.__repr__", "', '.join(...)", "api_keys.hidden_text(...)")],
    ),
    _era(  # 0.5.20 to 0.5.21
        "one report, the launch command", [f"{ARGS}.launch_command"], [*WITH_COMMAND, OWN_REPR]
    ),
    _era(  # 0.5.19
        "one report",
        [f"{ARGS}.resolved_dict"],
        [
            *ONLY_LLM,
            *UNTIL_FIXED,
            OWN_REPR,
            _hide(f"{ARGS}.resolved_dict", "resolution_projection(self)"),
        ],
    ),
    _era(  # 0.5.18
        "several reports, a gRPC bridge, backends",
        [GRPC_BRIDGE, BACKENDS],
        [*ONLY_LLM, *EACH_REPORT, _hide(GRPC_BRIDGE)],
    ),
    _era(  # 0.5.14 to 0.5.17
        "several reports, a gRPC bridge",
        [GRPC_BRIDGE],
        [_keys(OPEN), NO_DIFFUSION, *EACH_REPORT, _hide(GRPC_BRIDGE)],
    ),
    _era(  # 0.5.5 to 0.5.9
        "several reports, a gRPC server",
        [GRPC_SERVER],
        [_keys(OPEN), NO_DIFFUSION, *EACH_REPORT, _hide(GRPC_SERVER)],
        port_wait="sglang.srt.utils.common:wait_port_available",
    ),
    _era(  # 0.5.10 to 0.5.13, whose HTTP/2 server starts before the keys' check is added
        "several reports",
        [PORT_WAIT],
        [_keys([*OPEN, "--enable-http2"]), NO_DIFFUSION, *EACH_REPORT],
    ),
]
