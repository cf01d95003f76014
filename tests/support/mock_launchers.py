"""Two small frameworks that start the way SGLang and vLLM do, and then load and listen."""

from support import write

_SERVE = """
    import socket

    def serve(model):
        open(f"{model}/model.safetensors", "rb").read()
        socket.create_server(("127.0.0.1", 0))
    """
_FILES = {
    "huggingface_hub.py": """
        def try_to_load_from_cache(name, file, revision=None):
            return "config.json" if name == "org/cached" else None
        """,
    "uvloop.py": "from asyncio import run\n",
    "sglang/__init__.py": _SERVE,
    "sglang/srt/scheduler.py": "STEPS = 1\n",
    "sglang/srt/utils.py": """
        import os

        def get_device():
            if "NO_GPU" in os.environ:
                raise RuntimeError("none")
            return "cuda"

        def is_hopper():
            return "NO_GPU" not in os.environ
        """,
    "sglang/srt/server_args.py": """
        import argparse, json, os
        from sglang.srt.utils import is_hopper

        class ServerArgs(argparse.Namespace):
            def check_server_args(self):
                if self.tp_size % 2 and self.tp_size > 1:
                    raise ValueError(f"{self.tp_size} is odd, in {vars(self)}")
                if self.fp8 and not is_hopper():
                    raise ValueError("that type is not supported")
                if self.tp_size > 32:
                    most = json.load(open(f"{self.model_path}/config.json")).get("heads", 32)
                    assert self.tp_size <= most, "too many ranks"
                is_new = is_hopper()
                if self.tp_size == 6 and not is_new:
                    raise ValueError("that size is not supported")
                assert self.tp_size >= 0, "gpu_id must be positive, or the CUDA cache fails"
                if self.tp_size is None:
                    self.tp_size = is_hopper()
                else:
                    assert self.tp_size != 0
                assert self.page_size > 0, "page_size must be positive"
                exec(os.environ.get("ALSO", ""))

            def get_model_config(self):
                config = json.load(open(f"{self.model_path}/config.json"))
                return argparse.Namespace(hf_config=argparse.Namespace(**config))

        def prepare_server_args(argv):
            parser = argparse.ArgumentParser()
            parser.add_argument("--model-path", required=True)
            parser.add_argument("--device")
            parser.add_argument("--api-key")
            parser.add_argument("--fp8", action="store_true")
            parser.add_argument("--trust-remote-code", action="store_true")
            parser.add_argument("--tp-size", type=int, default=1)
            parser.add_argument("--pp-size", type=int, default=1)
            parser.add_argument("--page-size", type=int, default=1)
            parser.add_argument("--loader-config", help="JSON, which is read late")
            parser.add_argument("--speculative-algorithm")
            parser.add_argument("--speculative-draft-model-path")
            parser.add_argument("--speculative-num-steps", type=int)
            if "--config" in argv:
                argv = open(argv[argv.index("--config") + 1]).read().split()
            args = ServerArgs(**vars(parser.parse_args(argv)))
            args.speculative_num_steps = args.speculative_num_steps or 3
            return args
        """,
    "sglang/srt/models/toy.py": """
        class Plain: ...
        class Shared:
            def get_embed_and_head(self): ...
        class Ready(Shared):
            def set_eagle3_layers_to_capture(self): ...
        class Wrapper:
            def __getattr__(self, name): ...

        EntryClass = [Plain, Shared, Ready, Wrapper]
        """,
    "sglang/launch_server.py": """
        import sys
        from sglang import serve
        from sglang.srt.server_args import prepare_server_args

        serve(prepare_server_args(sys.argv[1:]).model_path)
        """,
    "vllm/__init__.py": _SERVE,
    "vllm/model_executor/models/registry.py": "",
    "vllm/platforms.py": """
        class current_platform:
            is_unspecified = lambda: False
        """,
    "vllm/engine/arg_utils.py": """
        from types import SimpleNamespace

        class EngineArgs(SimpleNamespace):
            def create_engine_config(self):
                given = self.speculative_config
                return SimpleNamespace(speculative_config=given and SimpleNamespace(**given))
        """,
    "vllm/entrypoints/cli/main.py": """
        import argparse, json, socket, sys, uvloop
        from vllm import serve
        from vllm.engine.arg_utils import EngineArgs

        async def run_server(args):
            socket.create_server(("127.0.0.1", 0))
            EngineArgs(**vars(args)).create_engine_config()
            serve(args.model_tag)

        def main():
            top = argparse.ArgumentParser()
            parser = top.add_subparsers().add_parser("serve")
            parser.add_argument("model_tag", nargs="?")
            for flag in ("--model", "--tokenizer", "--api-key"):
                parser.add_argument(flag)
            parser.add_argument("--speculative-config", type=json.loads, help="JSON")
            if "--early" in sys.argv:  # as json-args refuses, before argparse starts
                top.error("argument --early: refused")
            uvloop.run(run_server(top.parse_args()))
        """,
}


def install(venv, site_packages):
    write(site_packages, _FILES)
    script = venv / "bin/vllm"
    script.write_text(f"#!{venv}/bin/python\nfrom vllm.entrypoints.cli.main import main\nmain()\n")
    script.chmod(0o755)
