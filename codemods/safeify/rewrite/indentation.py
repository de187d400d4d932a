"""Moves statements to another depth with LibCST, which leaves the contents of strings alone."""

from __future__ import annotations

from typing import Any

import libcst as cst

from safeify.rewrite.style import FOUR_SPACES

_HEADER = "if _:\n"


def reindent(
    code: str, old: str, new: str, *, unit: str | None = None, docstrings: bool = True
) -> str:
    """Statements that stand at the indent `old`, at the indent `new`.

    With `unit`, each block inside them is indented by that. Without `docstrings`, the lines of
    docstrings stay where they are, like those of any string.
    """
    code = code.rstrip("\n")
    if "\n" not in code:
        return new + code.removeprefix(old)
    if old == new and unit is None:
        return code
    # The `pass` takes the comments above the first statement into the block.
    module = cst.parse_module(f"{_HEADER if old else ''}{old}pass\n{code}\n")
    body, footer = module.body, module.footer
    if old:
        block = cst.ensure_type(cst.ensure_type(body[0], cst.If).body, cst.IndentedBlock)
        outside = [line.with_changes(indent=False) for line in footer]
        body, footer = block.body, [*block.footer, *outside]  # type: ignore[assignment]
    module = module.with_changes(body=body, footer=footer)
    module = module.visit(_Shifter(old, new, module.default_indent, unit, docstrings))
    if new:
        block = cst.IndentedBlock(module.body, indent=new, footer=module.footer)
        module = module.with_changes(body=[cst.If(cst.Name("_"), block)], footer=())
    return module.code.partition("pass\n")[2].rstrip("\n")


class _Shifter(cst.CSTTransformer):
    """Adjusts what LibCST does not indent by itself."""

    def __init__(self, old: str, new: str, usual: str, unit: str | None, docstrings: bool) -> None:
        super().__init__()
        self._indents = [(old, new)]  # of each open block, before and after
        self._usual = usual
        self._unit = unit
        self._docstrings = docstrings
        self._documented: set[int] = set()
        self._fixed: set[int] = set()

    def _moved(self, text: str) -> str:
        old, new = self._indents[-1]
        first, *rest = text.split("\n")
        shallow = self._indents[0]
        for index, line in enumerate(rest):
            if line.strip() or index == len(rest) - 1:
                cut, put = (old, new) if line.startswith(old) else shallow
                rest[index] = put + line[len(cut) :] if line.startswith(cut) else line
        return "\n".join([first, *rest])

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.IndentedBlock):
            step = node.indent or self._usual
            old, new = self._indents[-1]
            self._indents.append((old + step, new + (self._unit or step)))
        elif isinstance(node, cst.FunctionDef | cst.ClassDef) and not self._docstrings:
            self._fixed.add(id(node.body.body[0]))
        elif isinstance(node, cst.SimpleStatementLine) and isinstance(node.body[0], cst.Expr):
            # Nothing reads any other string that stands alone.
            self._documented.update(() if id(node) in self._fixed else [id(node.body[0].value)])
        return True

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        node = updated_node
        if isinstance(node, cst.IndentedBlock):
            self._indents.pop()
            return node.with_changes(indent=self._unit or node.indent)
        if isinstance(node, cst.EmptyLine) and not node.comment:
            return node.with_changes(indent=False, whitespace=cst.SimpleWhitespace(""))
        if isinstance(node, cst.ParenthesizedWhitespace) and self._unit:
            hanging = node.last_line.value.replace(FOUR_SPACES, self._unit)
            return node.with_changes(last_line=cst.SimpleWhitespace(hanging))
        if isinstance(node, cst.SimpleWhitespace) or (
            isinstance(node, cst.SimpleString) and id(original_node) in self._documented
        ):
            return node.with_changes(value=self._moved(node.value)) if "\n" in node.value else node
        return updated_node
