"""The facts of the C interface: types from a parser, numbers from the compiler, symbols from the library."""

import os
import re
import subprocess
from pathlib import Path

from conftest import BINARY
from pycparser import CParser, c_ast, c_generator

INCLUDE = Path(__file__).parents[2] / "include"
LIBRARY = BINARY.parent / "liblamella.so"
CC = os.environ.get("CC", "cc")

# The others may not even grow: a caller's compiler has fixed their size, and nothing tells the library so.
OWNED_BY_THE_LIBRARY = {"lam_function_info"}
MAY_CHANGE = {"LAM_API", "LAM_VERSION_MINOR", "LAM_VERSION_PATCH"}


def output(*command, text=None):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def exports(library):
    return {line.split()[-1] for line in output("nm", "--dynamic", "--defined-only", library).splitlines()}


def soname(library):
    return re.search(r"SONAME +(\S+)", output("objdump", "-p", library))[1]


class Anonymous(c_ast.NodeVisitor):
    """Takes the names out of a type, as those of parameters bind nobody."""

    def visit_TypeDecl(self, node):
        node.declname = None


def spelling(type_):
    Anonymous().visit(type_)
    return c_generator.CGenerator().visit(c_ast.Typename(None, [], None, type_))


class Headers(c_ast.NodeVisitor):
    """Collects facts, and the expressions whose values make further ones."""

    def __init__(self, include, folder):
        self.include, self.folder = include, folder
        self.facts, self.numbers, self.functions = set(), [], set()
        self.source = "".join(
            f"#include <lamella/{header.name}>\n" for header in sorted(include.glob("lamella/*.h"))
        )

        # The parser knows no extensions, and so gets stand-ins for the system's headers.
        (folder / "stddef.h").write_text("#pragma once\ntypedef int size_t;")
        (folder / "stdint.h").write_text("#pragma once\ntypedef int int32_t, uint32_t, int64_t, uint64_t;")
        preprocess = [CC, "-E", "-xc", "-", "-nostdinc", "-U__GNUC__", f"-I{folder}", f"-I{include}"]
        for node in CParser().parse(output(*preprocess, text=self.source)).ext:
            if node.coord.file.startswith(str(include)):
                self.visit(node)
        for name in re.findall(r"(?m)^#define (LAM_\w+)", output(*preprocess, "-dM", text=self.source)):
            if name not in MAY_CHANGE:
                self.numbers.append(("macros", f"{name} = %d", name))

    def visit_Decl(self, node):
        if not isinstance(node.type, c_ast.FuncDecl):
            return self.generic_visit(node)
        self.functions.add(node.name)
        self.facts.add((Path(node.coord.file).name, f"{node.name} is {spelling(node.type)}"))

    def visit_Typedef(self, node):
        self.facts.add((f"{Path(node.coord.file).name} types", node.name))
        if isinstance(getattr(node.type, "type", None), c_ast.Struct | c_ast.Enum):
            self.generic_visit(node)
        else:
            self.facts.add((node.name, spelling(node.type)))

    def visit_Enum(self, node):
        name = f"enum {node.name}"
        self.numbers.append((name, "%d bytes", f"sizeof({name})"))
        self.numbers += [(name, f"{value.name} = %d", value.name) for value in node.values.enumerators]

    def visit_Struct(self, node):
        name, fields = f"struct {node.name}", node.decls or []
        for place, field in enumerate(fields, 1):
            self.numbers.append(
                (
                    name,
                    f"{place}. {field.name} is {spelling(field.type)} at %d",
                    f"offsetof({name}, {field.name})",
                )
            )
        if fields and fields[0].name == "struct_size":
            # A later field would lie in that padding, which an older caller may leave undefined.
            last = fields[-1].name
            padding = f"sizeof({name}) - offsetof({name}, {last}) - sizeof((({name} *)0)->{last})"
            self.numbers.append((name, "ends with %d bytes of padding", padding))
        elif fields and node.name not in OWNED_BY_THE_LIBRARY:
            self.numbers.append((name, f"{len(fields)} fields in %d bytes", f"sizeof({name})"))

    def all_facts(self):
        prints = "".join(f'printf("%lld\\n", (long long)({number}));' for _, _, number in self.numbers)
        program = f"{self.source}#include <stdio.h>\nint main(void) {{ {prints} }}"
        output(CC, "-xc", "-", f"-I{self.include}", "-o", self.folder / "probe", text=program)
        values = map(int, output(self.folder / "probe").split())
        return self.facts | {
            (subject, fact % value) for (subject, fact, _), value in zip(self.numbers, values, strict=True)
        }


def facts(folder):
    library = {("library", name) for name in exports(LIBRARY) | {soname(LIBRARY)}}
    return Headers(INCLUDE, folder).all_facts() | library
