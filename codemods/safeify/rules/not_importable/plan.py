"""Turns a selection into the edits that move it."""

from __future__ import annotations

import ast
import itertools
import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from safeify.rewrite.annotations import is_fully_annotated
from safeify.rewrite.edits import Edit, Import, InsertAfter, InsertBefore
from safeify.rewrite.edits.modules import Contents, ExtendModule, MoveOut, StartModule
from safeify.rewrite.text import first_line
from safeify.rules.diagnosis import Fix, Refused
from safeify.rules.not_importable.destination import Destination
from safeify.rules.not_importable.doubts import doubts
from safeify.rules.not_importable.imports import as_edit, bound_object, imports_for
from safeify.rules.not_importable.selection import Definition, Selection
from safeify.rules.startup.workers import Workers
from safeify.semantic import nodes
from safeify.semantic.files import File
from safeify.semantic.scopes import Variable
from safeify.semantic.types import Types
from safeify.sources.entry_points import WORKER_MODULE_MARK, is_notebook
from safeify.sources.notebooks.magics import has_magic
from safeify.sources.notebooks.script import cell_at
from safeify.wording import listed_names


def plan_move(workers: Workers, file: File, roots: list[ast.stmt], destination: Destination) -> Fix:
    """Raises `Refused`."""
    selection = Selection(workers.model, file, roots)
    if any(has_magic(_lines(file, statement)) for statement in selection.statements):
        raise Refused(
            "the code that would move has a magic or a shell line, which a module cannot run",
            "write that line in plain Python, and run again",
        )
    plan = _Plan(selection, destination, workers)
    edits = (*plan.module_edits(), *plan.sharing_edits(), *plan.imports_back())
    doubt = next(doubts(selection, workers, plan.first_import()), None)
    return Fix(plan.summary(), edits, frozenset([destination.path]), doubt)


def _lines(file: File, statement: ast.stmt) -> str:
    return "\n".join(file.parsed.lines[statement.lineno - 1 : statement.end_lineno])


class _Plan:
    def __init__(self, selection: Selection, destination: Destination, workers: Workers) -> None:
        self._workers = workers
        self._selection, self._destination = selection, destination
        self._file = file = selection.file
        self._is_notebook = is_notebook(file.path)
        self._moved = [v for s in selection.statements for v in selection.names_bound_by(s)]
        # Each statement after which the module must get new values, with those bindings.
        self._to_share: dict[ast.stmt, list[ast.AST]] = defaultdict(list)
        bindings = (each for v in selection.shared for each in selection.own_bindings(v))
        for binding in sorted(bindings, key=nodes.start):
            if not self._is_shared_already(binding):
                self._to_share[file.statement(binding)].append(binding)

    def summary(self) -> str:
        selection, module = self._selection, posixpath.basename(self._destination.path)
        names = [variable.name for variable in self._moved]
        text = (
            f"Move {listed_names(names)} to `{module}`, and import {'them' if names[1:] else 'it'}."
        )
        if self._to_share:
            text += (
                f" Set {listed_names([v.name for v in selection.shared])} there after each binding."
            )
        if self._is_notebook:
            text += " After an edit to that module, restart the kernel or use `%autoreload`"
            text += " and set the values again." if selection.shared else "."
        return text

    # --- The module

    def module_edits(self) -> Iterator[Edit]:
        file, destination, existing = self._file, self._destination, self._destination.existing
        imports = imports_for(self._selection, destination)
        shared = self._selection.shared
        if existing:
            shared = [each for each in shared if not existing.global_named(each.name).bindings]
        placeholders = [self._placeholder(variable, imports) for variable in shared]
        if existing:
            self._check_no_clash(existing, imports)
        source = posixpath.basename(file.path)
        contents = Contents(
            file.parsed,
            imports=tuple(dict.fromkeys(imports)),
            shared=tuple(placeholders),
            note=f"{source} sets {'these' if shared[1:] else 'this'}.",
            statements=tuple(self._selection.statements),
        )
        if existing:
            yield ExtendModule(destination.path, contents)
        else:
            docstring = f"{WORKER_MODULE_MARK}, as they cannot import {source}."
            yield StartModule(destination.path, docstring, contents)

    def _placeholder(self, variable: Variable, imports: list[Import | ast.stmt]) -> str:
        """The line that binds a shared value until it is set. Adds what its type must import."""
        file, path = self._file, self._destination.path
        if self._is_notebook or not is_fully_annotated(file.tree):
            return f"{variable.name} = None"
        declared = Types(file, self._selection.model.files).of_variable(variable)
        names = [n.id for n in ast.walk(declared) if isinstance(n, ast.Name)] if declared else []
        needed = [each for each in map(file.global_named, names) if each.bindings]
        if declared is None or not all(each.is_import or each in self._moved for each in needed):
            imports.append(Import(path, "typing", "Any"))
            return f"{variable.name}: Any = None"
        imports += (as_edit(file, each.bindings[0], path) for each in needed if each.is_import)
        imports.append(Import(path, "typing", "cast"))
        return f"{variable.name} = cast({json.dumps(ast.unparse(declared))}, None)"

    def _check_no_clash(self, module: File, imports: list[Import | ast.stmt]) -> None:
        taken = [v.name for v in self._moved if module.global_named(v.name).bindings]
        for variable in self._selection.shared:
            values = [
                nodes.assigned_value(module, b)
                for b in module.global_named(variable.name).bindings[:1]
            ]
            if values and not self._is_set_by_file(variable) and not nodes.is_none(values[0]):
                taken.append(variable.name)
        for each in imports:
            if isinstance(each, Import) and each.name != "*":
                name = each.alias or each.name or each.module.partition(".")[0]
                theirs = module.global_named(name)
                if theirs.bindings and not (
                    theirs.is_import
                    and bound_object(as_edit(module, theirs.bindings[0], "")) == bound_object(each)
                ):
                    taken.append(name)
        if taken:
            raise Refused(
                f"{self._destination.path} already has another `{taken[0]}`",
                "rename one of the two, and run again",
            )

    # --- The file that the code leaves

    def imports_back(self) -> Iterator[Edit]:
        """Adjacent statements leave one import behind."""
        file, selection, destination = self._file, self._selection, self._destination
        runs: list[list[ast.stmt]] = []
        for statement in selection.statements:
            if runs and self._are_adjacent(runs[-1][-1], statement):
                runs[-1].append(statement)
            else:
                runs.append([statement])
        for run in runs:
            variables = [v for statement in run for v in selection.names_bound_by(statement)]
            wanted = list(filter(self._is_still_wanted, variables))
            names = sorted(variable.name for variable in wanted)
            if self._imports_at_the_top or not names or self._is_mid_cell(run):
                yield from (Import(file.path, destination.dotted, name) for name in names)
                yield MoveOut(file.path, tuple(run), "")
            else:
                is_for_others = not self._is_notebook and not all(
                    map(selection.is_read_outside, wanted)
                )
                code = destination.import_of(names) + "  # noqa: F401" * is_for_others
                yield MoveOut(file.path, tuple(run), code)

    def _is_mid_cell(self, run: list[ast.stmt]) -> bool:
        """Whether an import in its place would interrupt a cell, and can join the first ones."""
        file, selection, body = self._file, self._selection, self._file.tree.body
        first = next((each for each in body if isinstance(each, ast.Import | ast.ImportFrom)), None)
        if not (self._is_notebook and first) or selection.shared or run[-1] not in body[:-1]:
            return False
        text, above = file.parsed.text, first_line(file.parsed, run[0]) - 1
        cell = cell_at(text, run[0].lineno)
        is_followed = self._are_adjacent(run[-1], body[body.index(run[-1]) + 1])
        before = [n for n in range(1, above + 1) if file.parsed.lines[n - 1].strip()][-1:]
        is_preceded = any(cell_at(text, n - 1) == cell for n in before)
        is_later = nodes.start(first) < nodes.start(run[0])
        is_between = is_followed and is_preceded and is_later
        return is_between and not any(doubts(selection, self._workers, first))

    def _are_adjacent(self, upper: ast.stmt, lower: ast.stmt) -> bool:
        block = self._file.flow.block(upper)
        text = self._file.parsed.text
        same_cell = cell_at(text, upper.lineno) == cell_at(text, lower.lineno)
        return lower in block and block.index(lower) == block.index(upper) + 1 and same_cell

    def _is_still_wanted(self, variable: Variable) -> bool:
        """In a notebook, magics and people use names that no code does."""
        if self._is_notebook or self._selection.is_read_outside(variable):
            return True
        project, path = self._file.project, self._file.path
        return any(variable.name in project.text(other) for other in project.importers(path))

    @cached_property
    def _imports_at_the_top(self) -> bool:
        """Whether the import can join the file's others, since nothing runs before the code."""
        file = self._file
        last = file.top_statement(self._selection.statements[-1])
        above = file.tree.body[: file.tree.body.index(last) + 1]
        is_quiet = all(
            isinstance(each, ast.Import | ast.ImportFrom | Definition)
            or self._selection.holds(each)
            or nodes.is_literal(getattr(each, "value", None))
            for each in above
        )
        is_plain = not self._is_notebook and len(self._destination.packages) == 1
        is_used = all(
            map(self._selection.is_read_outside, filter(self._is_still_wanted, self._moved))
        )
        return is_plain and is_quiet and is_used

    def first_import(self) -> ast.stmt:
        """The top-level statement at which the module will first be imported."""
        file = self._file
        earlier = (n for n in nodes.own_nodes(file.tree) if self._destination.is_source_of(file, n))
        places = [*earlier, *self._selection.statements, *self._to_share]
        return file.top_statement(min(places, key=nodes.start))

    # --- Values that the file computes

    def sharing_edits(self) -> Iterator[Edit]:
        file, destination = self._file, self._destination
        if not self._to_share:
            return
        first = file.top_statement(next(iter(self._to_share)))
        if not any(
            nodes.start(b) < nodes.start(first)
            for b in file.global_named(destination.name).bindings
        ):
            if self._imports_at_the_top and destination.packages[0]:
                yield Import(file.path, destination.packages[0], destination.name)
            elif self._imports_at_the_top:
                yield Import(file.path, destination.name)
            else:
                yield InsertBefore(file.path, first, destination.import_of_module(), blank_after=1)
        for statement, bindings in self._to_share.items():
            code = "\n".join(dict.fromkeys(map(self._sharing_code, bindings)))
            if isinstance(statement, ast.For | ast.AsyncFor | ast.With | ast.AsyncWith):
                yield InsertBefore(file.path, statement.body[0], code)
            else:
                yield InsertAfter(file.path, statement, code)

    def _sharing_code(self, binding: ast.AST) -> str:
        file, name = self._file, nodes.bound_name(binding)
        if not isinstance(binding, ast.Name | ast.alias) or isinstance(
            file.parent(binding), ast.NamedExpr
        ):
            raise Refused(
                f"line {nodes.line_of(binding)} binds `{name}` in the middle of a statement",
                f"bind `{name}` with a plain assignment, or pass it as an argument, and run again",
            )
        target = f"{self._destination.name}.{name}"
        is_deleted = isinstance(getattr(binding, "ctx", None), ast.Del)
        return f"del {target}" if is_deleted else f"{target} = {name}"

    def _is_shared_already(self, binding: ast.AST) -> bool:
        """Whether an earlier fix has put its line among those that follow the binding."""
        statement = self._file.statement(binding)
        block = self._file.flow.block(statement)
        following = getattr(statement, "body", None) or block[block.index(statement) + 1 :]
        shares = itertools.takewhile(self._name_shared_by, following)
        return nodes.bound_name(binding) in map(self._name_shared_by, shares)

    def _is_set_by_file(self, variable: Variable) -> bool:
        return any(map(self._is_shared_already, variable.bindings))

    def _name_shared_by(self, statement: ast.stmt) -> str | None:
        targets = getattr(statement, "targets", [None])
        return nodes.attribute_of(targets[0], self._destination.name)
