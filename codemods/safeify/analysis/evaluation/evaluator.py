"""Works out what an expression can be, on demand and backwards from where it is used."""

from __future__ import annotations

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.attributes import Attributes
from safeify.analysis.evaluation.branches import options_taken
from safeify.analysis.evaluation.callers import Callers
from safeify.analysis.evaluation.calls import Calls
from safeify.analysis.evaluation.containers import Containers
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.guesses import Guesses
from safeify.analysis.evaluation.heap import Heap
from safeify.analysis.evaluation.hierarchy import Hierarchy
from safeify.analysis.evaluation.holders import Holders
from safeify.analysis.evaluation.libraries import Libraries
from safeify.analysis.evaluation.narrowing import narrowed
from safeify.analysis.evaluation.parameters import Parameters
from safeify.analysis.evaluation.registries import Registries
from safeify.analysis.evaluation.side_effects import SideEffects
from safeify.analysis.evaluation.values import Frame, Values, merge
from safeify.analysis.evaluation.variables import Variables
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.analysis.index.imports import Imports
from safeify.analysis.index.program import Program
from safeify.catalog.loading import Catalog
from safeify.sources.configs import Target
from safeify.sources.settings import Settings


class Evaluator(Engine):
    def __init__(
        self,
        program: Program,
        imports: Imports,
        catalog: Catalog,
        settings: Settings,
        targets: tuple[Target, ...],
    ) -> None:
        super().__init__(program, imports, catalog, settings)
        self.attributes: Attributes = Attributes(self)
        self.callers: Callers = Callers(self)
        self.calls: Calls = Calls(self)
        self.containers: Containers = Containers(self)
        self.guesses: Guesses = Guesses(self)
        self.heap: Heap = Heap(self)
        self.side_effects: SideEffects = SideEffects(self)
        self.hierarchy: Hierarchy = Hierarchy(self)
        self.holders: Holders = Holders(self)
        self.libraries: Libraries = Libraries(self)
        self.parameters: Parameters = Parameters(self)
        self.registries: Registries = Registries(self, targets)
        self.variables: Variables = Variables(self)

    def evaluate(self, expr: Expr, frame: Frame) -> Values:
        if expr is None:
            return v.ONLY_PLAIN
        tag = expr[0]
        if tag == f.NAME:
            found = self.variables.read(expr[1], expr[2], frame)
            return narrowed(self, found, expr, frame) if frame.scope.type_tests else found
        if tag == f.CONST:
            return self.constant(expr[1])
        if tag == f.CALL:
            return self.remember(frame.memo, expr[1], v.NOTHING, self.calls.result, expr[1], frame)
        if tag == f.ATTR:
            return self.remember(frame.memo, id(expr), v.NOTHING, self.attributes.read, expr, frame)
        if tag == f.PARAM:
            return self.parameters.value(expr[1], frame)
        if tag == f.DEF:
            return self.definition(frame.scope.module.scope(expr[1]), frame, expr[2])
        if tag == f.LAZY:
            return self.remember(frame.memo, expr[1], v.NOTHING, expr[1])
        if tag == f.IS_ZERO:
            return {self.make(v.IsZero, frame.scope, expr[1]): None}
        if tag == f.TEXT:
            return {self.make(v.Text, expr[1]): None}
        return self.remember(frame.memo, id(expr), v.NOTHING, self._evaluate_rare, expr, frame)

    def _evaluate_rare(self, expr: Expr, frame: Frame) -> Values:
        tag = expr[0]
        path = frame.scope.module.path
        if tag == f.IMPORT:
            return self.variables.imported(path, expr[1])
        if tag == f.FROM:
            return self.variables.imported_from(path, expr[1], expr[2])
        if tag == f.EITHER:
            either: Values = {}
            for option in options_taken(self, expr, frame):
                merge(either, self.evaluate(option, frame))
            return either
        if tag == f.ENTER:
            return self.calls.enter(self.evaluate(expr[1], frame))
        if tag == f.CAUGHT:
            own = self.hierarchy.instances_of(self.evaluate(expr[1], frame))
            word = frame.scope.module.word(expr[1])
            return own or {self.make(v.Caught, frame, expr[2], word): None}
        return self.containers.evaluate(expr, frame)
