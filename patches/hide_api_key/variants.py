"""The edits for each range of SGLang releases. The first variant that matches is used."""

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
UNPROTECTED_SERVERS = [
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


def _set_up_keys(open_servers: list[str], more: str = "", args: str = ARGS) -> Edit:
    """Take the keys from the environment, and refuse the options whose server would ignore them."""
    code = f"""
        api_keys.take_from_environment(self, "api_key", "admin_api_key")
        api_keys.refuse_open_server(self, {_string_literals(open_servers)})
        {more}
        """
    return Insert(f"{args}.__post_init__", code, at="start")


def _only_backends(*protected: str) -> Edit:
    code = f"api_keys.refuse_open_backend(registered.name, {_string_literals(protected)})"
    return Insert(f"{SERVE}:serve", code, before="registered.backend.run(request)")


def _string_literals(words: Sequence[str]) -> str:
    return ", ".join(f'"{word}"' for word in words)


def _hide(scope: str, settings: str = "dataclasses.asdict(...)") -> Edit:
    return Wrap(scope, settings, "api_keys.hidden(...)")


def _hide_dump(method: str, name: str) -> Edit:
    code = f"{name}.update(api_keys.hidden({name}))"
    return Insert(f"{TOKENIZER}.{method}", code, after=f"{name} = ...")


def _variant(
    name: str, when: list[str], hooks: list[Edit], port_wait: str = PORT_WAIT, upstream: str = ""
) -> Variant:
    modules = dict.fromkeys(hook.subject for hook in hooks)
    edits = [
        AddModule("sglang.srt.api_keys", HERE / "api_keys.py"),
        *(AddImport(module, "from sglang.srt import api_keys") for module in modules),
        *hooks,
        # This error quoted the command line of the port's owner, often a previous server.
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
ONLY_LLM = [_set_up_keys(UNPROTECTED_SERVERS), _only_backends("llm")]
HIDE_DUMPS = [
    _hide_dump("_dump_data_to_file", "to_dump_with_server_args"),
    _hide_dump("dump_requests_before_crash", "data_to_dump_with_server_args"),
]
# Before `resolved_dict` existed, each report read the fields itself.
HIDE_EACH_REPORT = [
    *HIDE_DUMPS,
    OWN_REPR,
    _hide(f"{ENTRY}.http_server"),
    _hide(f"{ENTRY}.engine:Engine.get_server_info"),
    Insert(
        "sglang.srt.managers.scheduler:Scheduler.get_internal_state",
        "ret = api_keys.hidden(ret)",
        before="return ...",
    ),
]
HIDE_REPORT_AND_COMMAND = [
    *ONLY_LLM,
    *HIDE_DUMPS,
    _hide(f"{ARGS}.resolved_dict", "{field.name: ... for field in ...}"),
    Wrap(f"{ARGS}.launch_command", "getattr(...)", "api_keys.hidden_text(...)"),
]

VARIANTS = [
    _variant(  # 1.0.1
        "upstream hides the keys",
        [
            f"{SERVER_ARGS}:redact_server_args_secrets",
            "sglang.srt.arg_groups.serving_hook:handle_admin_api_key_env",
        ],
        [
            _set_up_keys(
                ["--grpc-mode"],
                # The HTTP encoder checks the admin key alone.
                'api_keys.refuse_open_server(self, "--encoder-only", keys=["api_key"])',
            ),
            _set_up_keys(["--webui"], args=DIFFUSION_ARGS),
            _only_backends("llm", "diffusion"),
        ],
        upstream="it hides the keys in its reports",
    ),
    _variant(  # 0.5.22 to 0.5.23
        "one report, the launch command, upstream's repr",
        ["sglang.srt.utils.common:build_server_info"],
        [
            *HIDE_REPORT_AND_COMMAND,
            Wrap(f"{ARGS}.__repr__", "', '.join(...)", "api_keys.hidden_text(...)"),
        ],
    ),
    _variant(  # 0.5.20 to 0.5.21
        "one report, the launch command",
        [f"{ARGS}.launch_command"],
        [*HIDE_REPORT_AND_COMMAND, OWN_REPR],
    ),
    _variant(  # 0.5.19
        "one report",
        [f"{ARGS}.resolved_dict"],
        [
            *ONLY_LLM,
            *HIDE_DUMPS,
            OWN_REPR,
            _hide(f"{ARGS}.resolved_dict", "resolution_projection(self)"),
        ],
    ),
    _variant(  # 0.5.18
        "several reports, a gRPC bridge, backends",
        [GRPC_BRIDGE, BACKENDS],
        [*ONLY_LLM, *HIDE_EACH_REPORT, _hide(GRPC_BRIDGE)],
    ),
    _variant(  # 0.5.14 to 0.5.17
        "several reports, a gRPC bridge",
        [GRPC_BRIDGE],
        [_set_up_keys(UNPROTECTED_SERVERS), NO_DIFFUSION, *HIDE_EACH_REPORT, _hide(GRPC_BRIDGE)],
    ),
    _variant(  # 0.5.5 to 0.5.9
        "several reports, a gRPC server",
        [GRPC_SERVER],
        [_set_up_keys(UNPROTECTED_SERVERS), NO_DIFFUSION, *HIDE_EACH_REPORT, _hide(GRPC_SERVER)],
        port_wait="sglang.srt.utils.common:wait_port_available",
    ),
    _variant(  # 0.5.10 to 0.5.13, whose HTTP/2 server starts before the keys' check is added
        "several reports",
        [PORT_WAIT],
        [_set_up_keys([*UNPROTECTED_SERVERS, "--enable-http2"]), NO_DIFFUSION, *HIDE_EACH_REPORT],
    ),
]
