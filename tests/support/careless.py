"""Random edits of a module, of the kinds that the static checks are there to catch."""

import ast
import re
import textwrap

ADDED = [
    "typo()",
    "{name}.typo",
    "print({name})",
    "{name} = 1",
    "{name}: int",
    "{name}: '{other}' = 1",
    "{name} += 1",
    "del {name}",
    "({name} := 1)",
    "global {name}",
    "import {name}",
    "def {name}(): ...",
    "class {name}({other}): ...",
    "for {name} in {other}: ...",
    "{name}(1, 2, 3, typo=4)",
    "self.typo",
    "self.{name}()",
    "self.{name}.typo",
    "{{'a': 1, 'a': {name}}}",
    "__all__ = ['{name}', 'typo']",
    "from {module} import {name}",
    "from {module} import *",
    "import {module}",
    "# {name}",
]
HEADERS = ["if TYPE_CHECKING:", "if {name}:", "def {name}():", "class {name}:", "with x as {name}:"]


def edit(text, chance, modules):
    """Return the text after one edit, which may not compile. It may import one of `modules`."""
    lines = text.splitlines(keepends=True)
    tree = ast.parse(text)
    found = [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
    outer = [inner for node in tree.body for inner in getattr(node, "body", [node])]
    headers = [node for node in found if isinstance(node, ast.FunctionDef)]
    stores = [node for node in found if re.match(r" *self\.\w+ = ", lines[node.lineno - 1])]
    node = chance.choice(chance.choice([found, found, tree.body, outer, headers, stores]) or found)
    start, stop, indent = node.lineno - 1, node.end_lineno, " " * node.col_offset
    own, line = "".join(lines[start:stop]), chance.randrange(start, stop)
    words = re.findall(r"[A-Za-z_]\w*", "".join(lines[max(start - 5, 0) : start + 5]))
    name, other = chance.choice(words), chance.choice(words)
    fields = {"name": name, "other": other, "module": chance.choice(modules)}
    match chance.randrange(14):
        case 0 | 1 | 2:
            lines.insert(start, f"{indent}{chance.choice(ADDED).format(**fields)}\n")
        case 3:
            del lines[start:stop]
        case 4:
            del lines[chance.choice([start, line])]
        case 5:
            lines[start] = re.sub(rf"\b{name}\b", chance.choice(["typo", other]), lines[start])
        case 6:
            header = chance.choice(HEADERS).format(**fields)
            lines[start:stop] = [f"{indent}{header}\n", textwrap.indent(own, "    ")]
        case 7:  # a changed copy
            lines.insert(chance.choice([start, stop]), own.replace("None", "1", 1))
        case 8:  # a move, which may be into another scope
            target = chance.choice(found)
            moved = textwrap.indent(textwrap.dedent(own), " " * target.col_offset)
            lines[start:stop] = [""] * (stop - start)
            lines.insert(target.lineno - 1, moved)
        case 9:
            lines[line : line + 2] = reversed(lines[line : line + 2])
        case 10:
            lines[start] = lines[start].replace("(self", "(self, extra", 1).replace(" = None", "")
        case 11:  # quotes that turn code into a string
            lines[start:stop] = [f"{indent}'''\n", own, f"{indent}'''\n"]
        case 12:
            lines[start] = re.sub(r"(self\.|def |class )(\w+)", r"\1\2_2", lines[start], count=1)
        case 13:
            lines[start:stop] = [re.sub(r"self\.\w+(?=\()|\(self, \w+", r"\g<0>_2", own)]
    return "".join(lines)
