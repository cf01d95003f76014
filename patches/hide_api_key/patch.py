"""hide-api-key: SGLang redacts its API keys, and reads them from the environment."""

from patchkit import Evidence, Patch

from .variants import VARIANTS

PATCH = Patch(
    "hide-api-key",
    "Hide the API keys, and take them from the environment",
    description="""
    SGLang prints --api-key and --admin-api-key in its log, and returns both from /server_info. This
    patch shows <redacted> instead, and lets you pass the keys in environment variables. Requests
    need the keys as before. Change any key that an unpatched server has logged.

    The keys are also redacted in /get_server_info, the scheduler's internal state,
    Engine.get_server_info, the built-in gRPC server's info, and request and crash dumps. A dump's
    server_args becomes a plain namespace with the same fields. The "port in use" message no longer
    quotes the other process's command line.

    A key on the command line still shows in `ps`, so set SGLANG_API_KEY and SGLANG_ADMIN_API_KEY
    instead. A flag overrides its variable. An empty variable stops the launch, because it would
    leave the server open. SGLang has had an admin key since 0.5.8.

    If a key is set, servers that would not check it refuse to start: gRPC, --encoder-only, the
    diffusion web UI, and plugin backends of `sglang serve`. Before 1.0.1 that includes the
    diffusion server, the Rust server and multiple tokenizer workers; up to 0.5.13 it includes
    --enable-http2. On 1.0.1 the diffusion server reads both variables.

    Since 1.0.1, SGLang redacts the keys itself, and the patch adds only the rest.

    The ports between SGLang's own processes, such as those for disaggregation, have no key with
    or without the patch: keep them off public networks. The router is another package.
    """,
    usage="""
    export SGLANG_API_KEY=... SGLANG_ADMIN_API_KEY=...    # flags would show in `ps`
    python -m sglang.launch_server --model-path MODEL
    """,
    variants=VARIANTS,
    evidence=[
        Evidence(
            releases=["sglang==0.5.9", "sglang==1.0.1"],
            hardware="an x86-64 CPU, running launch_server on a tiny random model",
            proven=[
                "Neither key is in the log, /server_info, /get_server_info, a request dump or a "
                "crash dump. Unpatched, 0.5.9 has both keys in each of them.",
                "With keys from the environment or from flags, a request without the right key is "
                "refused, and one with it is served.",
                "The message about a port that is in use holds no key. Unpatched, it does.",
            ],
            not_proven=[
                "Engine.get_server_info and gRPC's report ran only on a stand-in for the engine "
                "(0.5.9, 0.5.13, 0.5.17), where they held no key. No server ran on several nodes."
            ],
        ),
        Evidence(
            releases=["sglang==0.5.13", "sglang==1.0.1"],
            hardware="the same CPU",
            proven=[
                "`sglang serve` refuses the gRPC, encoder, Rust, HTTP/2, multi-tokenizer and "
                "diffusion servers where they check no key, and starts if no key is set.",
                "On 1.0.1 the diffusion server's HTTP app, with no model behind it, needs the key "
                "from the environment, and its web UI is refused.",
            ],
            not_proven=[
                "The servers that are refused were never started. That they check no key is known "
                "only from their source."
            ],
        ),
        Evidence(
            releases=["sglang==0.5.13"],
            hardware="the same CPU",
            proven=["Keys from the environment are enforced, and are not in logs, info or dumps."],
        ),
        Evidence(
            releases=[f"sglang==0.5.{micro}" for micro in (17, 19, 21, 23)],
            hardware="the same CPU",
            proven=["Keys from flags are enforced, and are not in logs, info or dumps."],
        ),
    ],
)
