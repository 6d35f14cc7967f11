"""Rewrite the Python expressions in a formula so that a row has the same value in any table."""

import ast
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

QUOTED = r"""`[^`]*`|'[^']*'|"[^"]*\""""


def with_powers(code: str) -> str:
    """Replace `^` with `**` outside quotes, so that it is a power as in R, with that precedence."""
    return re.sub(rf"({QUOTED})|\^", lambda found: found[1] or "**", code)


class Expression:
    """One factor of a formula, such as ``I(`air temp` - `air temp`.mean())``."""

    def __init__(self, code: str, columns: list[str]) -> None:
        self.aliases: dict[str, str] = {}

        def aliased(found: re.Match[str]) -> str:
            if not found[0].startswith("`"):
                return found[0]
            return self.aliases.setdefault(found[0], f"_column_{len(self.aliases)}_")

        self.tree = ast.parse(re.sub(QUOTED, aliased, code), mode="eval").body
        self.columns = {name: name for name in columns}
        self.columns |= {alias: name.strip("`") for name, alias in self.aliases.items()}

    def raised(self) -> set[str]:
        """The columns that take part in a power."""
        powers = (n for n in ast.walk(self.tree) if isinstance(getattr(n, "op", None), ast.Pow))
        return {name for power in powers for name in self._read_by(power)}

    def statistics(self, table: pd.DataFrame, functions: Mapping[str, Any]) -> dict[str, Any]:
        """Map the code of each summary of a column, such as `depth.mean()`, to its value."""
        names = {**functions, **{k: table.get(name) for k, name in self.columns.items()}}
        found = {}

        def note(node: ast.expr) -> None:
            value = eval(ast.unparse(node), names) if self._read_by(node) else None
            several = isinstance(value, np.ndarray) and value.shape[:1] != (len(table),)
            if several or np.isscalar(value):
                found[self._code(node)] = np.asarray(value).tolist()
            else:
                _each_part(node, note)

        _each_part(self.tree, note)
        return found

    def replacing(self, names: Mapping[str, str]) -> str:
        """The code, with each subexpression that `names` lists replaced by its name."""
        code = self._code

        class Replace(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> ast.AST:
                name = names.get(code(node))
                return ast.Name(name) if name else self.generic_visit(node)

        return code(Replace().visit(self.tree))

    def _read_by(self, node: ast.AST) -> set[str]:
        names = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        return {self.columns[name] for name in names if name in self.columns}

    def _code(self, node: ast.AST) -> str:
        code = ast.unparse(node)
        for name, alias in self.aliases.items():
            code = code.replace(alias, name)
        return code


def _each_part(node: ast.AST, visit: Callable[[ast.expr], None]) -> None:
    """Visit the nearest calls, attributes and subscripts below a node."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Call | ast.Attribute | ast.Subscript):
            visit(child)
        elif not isinstance(child, ast.Lambda | ast.ListComp | ast.GeneratorExp):
            _each_part(child, visit)
