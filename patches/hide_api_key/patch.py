"""hide-api-key: SGLang keeps its keys to itself, and takes them from the environment."""

from patchkit import Evidence, Patch

from .variants import VARIANTS

PATCH = Patch(
    "hide-api-key",
    "Hide the API keys, and take them from the environment",
    description="""
    SGLang prints --api-key and --admin-api-key in its log, and gives both to whoever may read
    /server_info. With this they read <redacted> there, and in /get_server_info, the scheduler's
    internal state, Engine.get_server_info, its own gRPC server's info, and request and crash dumps.
    A dump's server_args becomes a plain namespace with the same fields. The message about a port
    that is in use no longer quotes the other process's command line. Requests need the keys as
    before. Change any key that an unpatched server has logged.

    A key on the command line still shows in `ps`, so set SGLANG_API_KEY and SGLANG_ADMIN_API_KEY
    instead. A flag wins over its variable. A variable that is set and empty stops the launch, where
    it would leave the server open. SGLang has an admin key from 0.5.8.

    With a key set, a server that would not check it refuses to start: gRPC, --encoder-only, the
    diffusion web UI, and a plugin's backend of `sglang serve`. Before 1.0.1 so do the diffusion
    server, the Rust server, several tokenizer workers, and up to 0.5.13 --enable-http2. On 1.0.1
    the diffusion server takes both variables.

    From 1.0.1 SGLang hides the keys by itself. There the patch says so, and adds the rest.

    The ports between SGLang's own processes, such as those for disaggregation, have no key with
    or without the patch: keep them off public networks. The router is another package.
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
                "diffusion servers where they check no key, and goes on if no key is set.",
                "On 1.0.1 the diffusion server's HTTP app, with no model behind it, needs the key "
                "from the environment, and its web UI is refused.",
            ],
            not_proven=["That those servers check no key was read in their source: none was run."],
        ),
        Evidence(
            releases=["sglang==0.5.13"],
            hardware="the same CPU",
            proven=["One case: keys from the environment are needed, and in none of those places."],
        ),
        Evidence(
            releases=[f"sglang==0.5.{it}" for it in (17, 19, 21, 23)],
            hardware="the same CPU",
            proven=["One case: keys from flags are needed, and are in none of those five places."],
        ),
    ],
)
