"""A custom `lint-imports` contract. The built-in ones can forbid packages only by name."""

import sys

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, fields, output


class StandardLibraryOnly(Contract):
    """`package` imports only itself, the standard library and what `allowed` lists."""

    package = fields.StringField()
    allowed = fields.SetField(subfield=fields.StringField(), required=False)

    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        package = str(self.package)
        own = {package, *graph.find_descendants(package)}
        imports = {
            f"{importer} -> {imported}"
            for importer in own
            for imported in graph.find_modules_directly_imported_by(importer) - own
            if imported not in sys.stdlib_module_names
        }
        forbidden = sorted(imports.difference(self.allowed or ()))
        return ContractCheck(kept=not forbidden, metadata={"forbidden": forbidden})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for line in check.metadata["forbidden"]:
            output.print_error(line)
