"""codemod.py STYLE ROOT: spec-disable as a whole-file libcst codemod, the benchmark's peer.

`usual` goes through `libcst.codemod`, as LibCST's tutorial does. `bare` only parses each file,
visits it once and writes it, which is as fast as the whole-file way gets. Neither checks or backs
up anything.
"""

import shutil
import sys
from pathlib import Path

import libcst as cst

PATCH = Path(__file__).parents[1] / "patches" / "spec_disable"
ADD_ARGUMENT = """parser.add_argument(
    "--speculative-disable-batch-threshold",
    type=int,
    help="Do not draft while the decode batch is larger than this. 0 always speculates.",
    default=ServerArgs.speculative_disable_batch_threshold,
)"""
HOOKS = {
    "self.draft": "(self.spec_gate or self).draft",
    "self.verify": "(self.spec_gate or self).verify",
    "self.draft_worker.draft": "(self.spec_gate or self.draft_worker).draft",
}


def dotted(node: cst.CSTNode) -> str:
    if isinstance(node, cst.Attribute):
        return f"{dotted(node.value)}.{node.attr.value}"
    return node.value if isinstance(node, cst.Name) else ""


def additions(statement: cst.BaseSmallStatement, is_server_args: bool) -> list[str]:
    match statement:
        case cst.ImportFrom(names=[cst.ImportAlias(name=cst.Name("ReasoningParser"))]):
            return ["from sglang.srt.speculative import spec_disable_args"] * is_server_args
        case cst.AnnAssign(target=cst.Name("speculative_accept_threshold_acc")):
            return ["speculative_disable_batch_threshold: int = 0"]
        case cst.Expr(value=cst.Call(args=[cst.Arg(value=cst.SimpleString(flag)), *_])):
            return [ADD_ARGUMENT] * (flag == '"--speculative-accept-threshold-acc"')
        case cst.Assign(value=cst.Call(func=cst.Name("DraftWorkerClass"))):
            return [
                "from sglang.srt.speculative import spec_disable_gate",
                "spec_disable_gate.install(self.draft_worker)",
            ]
    return []


class SpecDisable(cst.CSTTransformer):
    def __init__(self, is_server_args: bool) -> None:
        self.is_server_args = is_server_args

    def leave_SimpleStatementLine(
        self, original_node: cst.SimpleStatementLine, updated_node: cst.SimpleStatementLine
    ) -> cst.FlattenSentinel[cst.BaseStatement]:
        new = map(cst.parse_statement, additions(updated_node.body[0], self.is_server_args))
        return cst.FlattenSentinel([updated_node, *new])

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        hook = HOOKS.get(dotted(updated_node.func))
        return updated_node.with_changes(func=cst.parse_expression(hook)) if hook else updated_node

    def leave_FunctionDef(
        self, original_node: cst.FunctionDef, updated_node: cst.FunctionDef
    ) -> cst.FunctionDef:
        if not self.is_server_args or updated_node.name.value != "__post_init__":
            return updated_node
        docstring, *rest = updated_node.body.body
        first = cst.parse_statement("spec_disable_args.check_value(self)")
        last = cst.parse_statement("spec_disable_args.check_support(self)")
        block = updated_node.body.with_changes(body=[docstring, first, *rest, last])
        return updated_node.with_changes(body=block)

    def leave_ClassDef(
        self, original_node: cst.ClassDef, updated_node: cst.ClassDef
    ) -> cst.ClassDef:
        if updated_node.name.value not in ("EAGLEWorker", "EAGLEWorkerV2"):
            return updated_node
        body = [cst.parse_statement("spec_gate = None"), *updated_node.body.body]
        return updated_node.with_changes(body=updated_node.body.with_changes(body=body))


def bare(module: cst.Module, transformer: SpecDisable) -> cst.Module:
    return module.visit(transformer)


def usual(module: cst.Module, transformer: SpecDisable) -> cst.Module:
    from libcst.codemod import CodemodCommand, CodemodContext

    class Command(CodemodCommand):
        def transform_module_impl(self, tree: cst.Module) -> cst.Module:
            return tree.visit(transformer)

    return Command(CodemodContext()).transform_module(module)


def main(style: str, root: Path) -> None:
    transform = {"bare": bare, "usual": usual}[style]
    srt = root / "sglang" / "srt"
    workers = ("speculative/eagle_worker.py", "speculative/eagle_worker_v2.py")
    for name in ("server_args.py", "managers/scheduler.py", *workers):
        module = cst.parse_module((srt / name).read_bytes())
        (srt / name).write_bytes(transform(module, SpecDisable(name == "server_args.py")).bytes)
    shutil.copy(PATCH / "arguments.py", srt / "speculative" / "spec_disable_args.py")
    shutil.copy(PATCH / "gate.py", srt / "speculative" / "spec_disable_gate.py")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
