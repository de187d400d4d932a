"""The parts of an initializer: what the parent sends, and what the worker does with it."""

from __future__ import annotations

import ast
import builtins
import itertools
import keyword
from collections.abc import Iterable
from dataclasses import dataclass, field

from safeify.rewrite.edits import InsertAfter
from safeify.rewrite.edits.startup import COLLECTED, Value, tuple_of
from safeify.rules.startup.spelling import Speller, Spelling
from safeify.rules.startup.workers import Launch, Workers
from safeify.semantic import nodes
from safeify.semantic.files import Site
from safeify.semantic.globals import Access
from safeify.semantic.model import Model
from safeify.semantic.references import Global
from safeify.semantic.types import Types


@dataclass(frozen=True)
class Need:
    """A global that the workers of one launch lack."""

    variable: Global
    in_place: bool  # its object was changed, and other names or holders may have that object
    writes: tuple[Access, ...]
    reads: tuple[Access, ...]


def public_name(model: Model, read: Access) -> Global:
    """The variable of a read's object: `cfg` rather than `__C`, if it is read by that name."""
    named = model.globals.references.origin(read.binding)
    return named if model.globals.root(named) == (read.origin, ()) else read.origin


@dataclass
class Transfer:
    """A part of an initializer."""

    values: list[Value] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    rebinds: list[str] = field(default_factory=list)
    spellings: list[Spelling] = field(default_factory=list)
    # The code that makes a value out of date, if it runs before the last worker starts.
    spoilers: list[Site] = field(default_factory=list)
    is_late: bool = False  # its values cannot be written where the workers are made
    may_be_large: bool = False
    is_plain: bool = False  # it is small, surely pickles, and workers only read it
    doubt: str | None = None
    subject: str = ""  # what it hands over, for a docstring
    declarations: list[InsertAfter] = field(default_factory=list)
    variable: Global | None = None  # if all that it does is to bind this global of its module


class Transfers:
    """Spells what the transfers of one initializer send, and keeps its parameters' names apart."""

    def __init__(self, workers: Workers, launch: Launch, speller: Speller) -> None:
        self.workers = workers
        self.launch = launch
        self.speller = speller
        self._model = workers.model
        self._taken = {COLLECTED}
        # A value's code where the workers are made, if a local variable hides its name there.
        self.at_launch: dict[str, str] = {}
        self._sent: dict[str, Value] = {}
        self._hidden: set[str] = set()

    def parameter(self, wanted: str, *avoided: str) -> str:
        """A free name for a parameter. It hides nothing that the initializer's body may use."""
        name, file = wanted.strip("_") or "value", self.speller.file
        name = name.lower() if name.isupper() else name
        numbered = (f"parent_{name}_{number}" for number in itertools.count(2))
        return self._reserve(
            each
            for each in itertools.chain([name, f"parent_{name}"], numbered)
            if each.isidentifier()
            and not (keyword.iskeyword(each) or hasattr(builtins, each) or each in avoided)
            and not file.global_named(each).bindings
        )

    def _reserve(self, names: Iterable[str]) -> str:
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def spell(self, transfer: Transfer, spelling: Spelling) -> str:
        transfer.spellings.append(spelling)
        site, first = self.workers.site(self.launch), spelling.code.partition(".")[0]
        self._taken.add(first)
        if not site.file.scopes.lookup(first, site.file.scopes.around(site.node)).is_global:
            self.at_launch[spelling.code] = f'globals()["{first}"]' + spelling.code[len(first) :]
            self._hidden.add(first)
        return spelling.code

    def send(self, transfer: Transfer, code: str, name: str, kind: str | None = None) -> str:
        names = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name))
        transfer.is_late |= code not in self.at_launch and any(n.id in self._hidden for n in names)
        if code not in self._sent:
            self._sent[code] = Value(self.parameter(name), code, kind)
        transfer.values.append(self._sent[code])
        return transfer.values[-1].parameter

    def assign(self, transfer: Transfer, target: str, name: str, kind: str | None = None) -> None:
        transfer.body.append(f"{target} = {self.send(transfer, target, name, kind)}")

    def assign_if_present(self, transfer: Transfer, namespace: str, target: str, name: str) -> None:
        """Send a tuple of the value, which is empty while there is none."""
        code = f'{tuple_of([target])} if "{name}" in {namespace} else ()'
        parameter = self.send(transfer, code, f"maybe_{name.strip('_')}")
        transfer.body.append(f"if {parameter}:\n    {target} = {parameter}[0]")

    def type_of(self, variable: Global) -> str | None:
        """Its annotation or evident type, if the initializer's module can write that."""
        file, home = self._model.file(variable.path), self.speller.file
        kind = Types(file, self._model.files).of_variable(file.global_named(variable.name))
        line = self.workers.site(self.launch).line
        for node in ast.walk(kind) if kind else ():
            if isinstance(node, ast.Name):
                bindings = file.global_named(node.id).bindings
                is_early = file is home and all(
                    file.runs_on_import(each) and nodes.end(each)[0] < line for each in bindings
                )
                if not (is_early if bindings else hasattr(builtins, node.id)):
                    return None
        return ast.unparse(kind) if kind else None


def values_on_import(model: Model, variable: Global) -> list[Site | None]:
    """What its module gives a global. None stands for a value that is not written out."""
    file = model.file(variable.path)
    binders = filter(file.runs_on_import, model.globals.binders(variable))
    values = (nodes.assigned_value(file, node) for node in binders)
    return [file.site(value) if value else None for value in values]
