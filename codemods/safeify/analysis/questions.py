"""Answers the rules' questions in their own terms: definitions, calls and names."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from functools import partial

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.callers import function_of
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.values import Frame, Values
from safeify.analysis.facts import forms as f
from safeify.analysis.found import Found
from safeify.analysis.index.modules import Module, Scope
from safeify.analysis.index.watched import Watched
from safeify.analysis.model import Call, Crossings, Definition, Place, Resolved
from safeify.analysis.references import is_used_as_value
from safeify.analysis.routes.modes import Mode
from safeify.analysis.routes.reach import is_made_elsewhere, may_reach
from safeify.analysis.routes.roots import Root
from safeify.analysis.routes.sending import Sender
from safeify.analysis.routes.workers import Workers
from safeify.analysis.syntax import Syntax
from safeify.findings import Step

# A name that is bound in several ways is of the first of their kinds.
_KINDS_OF_GLOBALS = ("object", "data", "class", "function", "constant", "import")


class Questions:
    def __init__(self, evaluator: Evaluator, syntax: Syntax) -> None:
        self._ev = evaluator
        self._syntax = syntax
        self._workers = Workers(evaluator)
        self._chains: list[f.Expr] = []  # Memos go by identity, so these must live on.

    def _class(self, definition: Definition) -> v.Class:
        return self._ev.hierarchy.class_of(self._syntax.scope(definition))

    def value_of(self, definition: Definition, by_name: bool) -> Values:
        """What is sent, when a definition is seen to be; or with `by_name`, what its name means."""
        ev, scope = self._ev, self._syntax.scope(definition)
        if definition.kind == "module":
            return v.NOTHING
        if definition.kind == "factory":
            index = self._syntax.index_of_call(definition.place)
            return ev.evaluate([f.CALL, index], ev.any_frame(scope))
        if definition.kind == "class":
            return {ev.hierarchy.any_instance(self._class(definition)): None}
        if scope.binds == "instance" and scope.parent:
            instance = ev.hierarchy.any_instance(ev.hierarchy.class_of(scope.parent))
            return ev.attributes.of(instance, f.mangle(scope.name, scope.parent.name))
        is_decorated = not scope.is_local and bool(scope.decorators)
        return ev.definition(scope, raw=is_decorated and not by_name)

    def mro(self, cls: Definition) -> list[Definition | str]:
        if cls.kind != "class":
            return [cls]
        order = self._ev.hierarchy.mro(self._class(cls))
        return [base if isinstance(base, str) else base.scope.definition for base in order]

    def subclasses(self, cls: Definition) -> list[Definition]:
        below = (
            self._ev.hierarchy.subclasses(self._syntax.scope(cls)) if cls.kind == "class" else []
        )
        return sorted(subclass.scope.definition for subclass in below)

    def global_kinds(self, path: str) -> Mapping[str, str]:
        module = self._ev.program.module(path)
        return Watched(module.top.names, partial(self._kind_of_global, module))

    def _kind_of_global(self, module: Module, bindings: list[f.Binding]) -> str:
        own = [binding for binding in bindings if not binding.adds] or bindings
        if any(binding.run_in or self.is_guarded(module, binding.block) for binding in own):
            return "late"
        found = {self._kind_of(module, binding.value) for binding in own}
        return next(kind for kind in _KINDS_OF_GLOBALS if kind in found)

    def _kind_of(self, module: Module, value: f.Expr) -> str:
        if value and value[0] == f.DEF:
            return "class" if value[1] in module.class_indexes else "function"
        word = module.word(value)
        if word.endswith("()") and self._ev.program.files("class", word[:-2]):
            return "object"
        kinds = {f.IMPORT: "import", f.FROM: "import", f.CONST: "constant"}
        return kinds.get(value and value[0], "data")

    def _written_call(self, place: Place) -> tuple[Scope, int] | None:
        """The scope and index of the `ast.Call` at a place. Applying a decorator is none."""
        module = self._ev.program.module(place.path)
        index = module.call_at(place)
        if index is None or module.applies_decorator(index):
            return None
        return module.scope_of_call(index), index

    def around_call(self, place: Place) -> Definition | None:
        found = self._written_call(place)
        return found[0].definition if found else None

    def resolve_in_call(self, place: Place, part: int | str | None) -> Resolved:
        if not (found := self._written_call(place)):
            return Resolved()
        scope, index = found
        call = scope.module.calls[index]
        if part is None:
            self._ev.budget.renew(self._budget_for_callee(scope.module, index))
        parts: dict[int | str | None, f.Expr] = {None: call.callee}
        parts.update(enumerate(call.arguments))
        parts.update(pair for pair in call.keywords if pair[0])
        return self._resolved(parts[part], scope) if part in parts else Resolved()

    def may_outlive_caller(self, place: Place) -> bool:
        found = self._written_call(place)
        return found is None or _may_outlive(*found)

    def modules_named(self, path: str, words: tuple[str, ...]) -> tuple[str, ...]:
        chain: f.Expr = [f.NAME, words[0], f.NEVER - 1]
        for word in words[1:]:
            chain = [f.ATTR, chain, word]
        self._chains.append(chain)
        return self._resolved(chain, self._ev.program.module(path).top).modules

    def is_guarded(self, module: Module, block: int) -> bool:
        return any(outer.kind == "main" for outer in module.enclosing_blocks(block))

    def resolve(self, path: str, node: ast.AST) -> Resolved:
        lowered = self._syntax.lowered(path, node)
        if isinstance(node, ast.Constant):
            return Resolved(frozenset([node.value]))
        if lowered is None:
            return Resolved(unknown=True)
        return self._resolved(*lowered)

    def _resolved(self, expr: f.Expr, scope: Scope) -> Resolved:
        ev = self._ev
        values = ev.evaluate(expr, ev.any_frame(scope))
        callables: Values = {
            x: t for x, t in values.items() if type(x) in (v.Function, v.Method, v.Partial)
        }
        known = (
            v.Constant,
            v.Function,
            v.Method,
            v.Partial,
            v.Class,
            v.Instance,
            v.Package,
            v.Library,
        )
        files = (ev.imports.file(x.stem) for x in values if type(x) is v.Package)
        return Resolved(
            frozenset(x.value for x in values if type(x) is v.Constant),
            _sorted(frame.scope.definition for frame in self._workers.frames(callables)),
            _sorted(x.scope.definition for x in values if type(x) is v.Class),
            _sorted(x.cls.scope.definition for x in values if type(x) is v.Instance),
            tuple(sorted(file for file in files if file)),
            tuple(sorted({x.name for x in values if type(x) is v.Library})),
            unknown=not values or ev.budget.was_cut or any(type(x) not in known for x in values),
            is_container={type(x) for x in values if x not in ev.constant(None)} == {v.Box},
        )

    def callers(self, function: Definition) -> list[Call]:
        if function.kind in ("module", "factory"):
            return []
        ev, scope = self._ev, self._syntax.scope(function)
        found = [call for call in self._base_init_calls(scope) if function in call.callees]
        for target in self._called_as(scope):
            ev.budget.renew(limits.CALLERS)
            for caller in ev.callers.of(target):
                if not caller.handed:
                    place = caller.scope.place(caller.module.calls[caller.call].span)
                    found.append(
                        Call(place, caller.scope.definition, (function,), (), caller.doubt > 0)
                    )
        return sorted(dict.fromkeys(found), key=lambda call: call.place)

    def has_unknown_callers(self, function: Definition) -> bool:
        if function.kind in ("module", "factory"):
            return False
        ev = self._ev
        for target in self._called_as(self._syntax.scope(function)):
            ev.budget.renew(limits.CALLERS)
            ev.callers.of(target)
            if ev.budget.was_cut or is_used_as_value(ev, target):
                return True
        return False

    def may_reach(
        self, first: Place, ways: tuple[tuple[Definition, Place, bool], ...], by_name: bool
    ) -> bool:
        calls: dict[Scope, dict[int | None, bool]] = {}
        for code, place, is_last in ways:
            scope, index = self._written_call(place) or (self._syntax.scope(code), None)
            known = calls.setdefault(scope, {})
            known[index] = is_last or known.get(index, False)
        start = self._written_call(first)
        self._ev.budget.renew(limits.CALLERS)
        return not (start and start[0] in calls) or may_reach(self._ev, *start, calls, by_name)

    def is_made_elsewhere(self, method: Definition, script: str) -> bool:
        self._ev.budget.renew(limits.CALLERS)
        return is_made_elsewhere(self._ev, self._syntax.scope(method), script)

    def held_by(self, path: str, node: ast.AST) -> Found[Definition]:
        ev, lowered = self._ev, self._syntax.lowered(path, node)
        if lowered is None:
            return Found(complete=False)
        cuts = ev.budget.cuts
        values = ev.evaluate(lowered[0], ev.any_frame(lowered[1]))
        place = Place(path, getattr(node, "lineno", 0), 0)
        sender = Sender(ev, Workers(ev), ())
        mode = Mode(at_start=True, in_test=True)
        sender.send([Root(place, values, mode, (Step(path, place.line, "copied"),))])
        made = (value.cls if type(value) is v.Instance else value for value in sender.reached)
        found = {x.scope.definition for x in made if isinstance(x, v.Function | v.Class)}
        was_cut = ev.budget.cuts != cuts
        return Found(tuple(sorted(found)), not was_cut and v.UNKNOWN not in values, was_cut)

    def would_send(self, path: str, name: str, attribute: str | None) -> Crossings:
        ev = self._ev
        values = ev.attributes.of(ev.variables.package_of(path), name)
        values = ev.attributes.of_all(values, attribute) if attribute else values
        route = (Step(path, 1, f"`{name}` is handed over"),)
        modes = Mode(at_start=True, in_test=True), Mode()  # Only the second notes shared objects.
        roots = [Root(Place(path, 1, 0), values, mode, route) for mode in modes]
        return Sender(ev, Workers(ev), ()).send(roots).crossings()

    def _called_as(self, scope: Scope) -> list[Scope]:
        """For `__init__`, the classes that have it as their constructor; else the scope itself."""
        if not (scope.name == "__init__" and scope.is_method and scope.parent):
            return [scope]
        hierarchy = self._ev.hierarchy
        owner = hierarchy.class_of(scope.parent)
        family = [owner, *hierarchy.subclasses(scope.parent)]
        return [cls.scope for cls in family if hierarchy.defining(cls, "__init__") is owner]

    def _base_init_calls(self, scope: Scope) -> list[Call]:
        """For `__init__`, the calls such as `super().__init__()` in its subclasses."""
        if not (scope.name == "__init__" and scope.is_method and scope.parent):
            return []
        return [
            self._call(init.module, index, self._ev.any_frame(init))
            for cls in self._ev.hierarchy.subclasses(scope.parent)
            for init in cls.scope.children_named("__init__")
            for index, word in zip(init.calls, init.called_words, strict=True)
            if word == "__init__"
        ]

    def calls_in(self, definition: Definition, receiver: Definition | None) -> list[Call]:
        ev, scope = self._ev, self._syntax.scope(definition)
        frame = ev.any_frame(scope)
        if receiver is not None and receiver.kind == "class" and scope.binds != "nothing":
            cls = self._class(receiver)
            value = cls if scope.binds == "class" else ev.hierarchy.any_instance(cls)
            frame = ev.frame(scope, frame.outer, value)
        calls = () if definition.kind == "factory" else scope.calls
        return [self._call(scope.module, index, frame) for index in calls]

    def calls_to(self, names: tuple[str, ...], outliving: bool) -> list[Call]:
        ev = self._ev
        wanted = {ev.catalog.canonical(name) for name in names}
        sites = list(ev.libraries.possible_calls(sorted(wanted)))
        sites = [(m, i) for m, i in sites if not outliving or _may_outlive(m.scope_of_call(i), i)]
        calls = [self._call(m, index, ev.any_frame(m.scope_of_call(index))) for m, index in sites]
        return sorted((c for c in calls if wanted.intersection(c.library)), key=lambda c: c.place)

    def _budget_for_callee(self, module: Module, index: int) -> int:
        """Less for a method that none of the project's classes has, such as an array's."""
        callee = module.calls[index].callee
        is_method = callee and callee[0] == f.ATTR
        is_foreign = is_method and not self._ev.program.files("member", callee[2])
        return limits.UNLIKELY_RECEIVER if is_foreign else limits.CALLEE

    def _call(self, module: Module, index: int, frame: Frame) -> Call:
        ev = self._ev
        ev.budget.renew(self._budget_for_callee(module, index))
        callees = ev.calls.callees(index, frame)
        frames = self._workers.frames(callees)
        sure = [callee for callee, doubt in frames.items() if not doubt]
        library = {x.name for x in callees if type(x) is v.Library}
        library |= {ev.libraries.name_of(scope) for x in callees if (scope := function_of(x))}
        return Call(
            frame.scope.place(module.calls[index].span),
            frame.scope.definition,
            _sorted(callee.scope.definition for callee in sure or frames),
            tuple(sorted(library - {""})),
            guessed=bool(frames) and not sure,
        )


def _may_outlive(scope: Scope, index: int) -> bool:
    result = [f.CALL, index]
    outer = [scope]
    while outer[-1].parent:
        outer.append(outer[-1].parent)
    holders = {n for n, bound in scope.names.items() for b in bound if b.value == result}

    def carries(value: f.Expr) -> bool:
        if value and value[0] == f.MAPPING:
            return any(carries(item) for _, item in value[1])
        return bool(value) and (value == result or (value[0] == f.NAME and value[1] in holders))

    inner = [scope]
    for each in inner if holders else ():
        inner += each.children
    is_function = scope.kind in ("function", "lambda")
    bindings = (b for s in outer[is_function:] for bound in s.names.values() for b in bound)
    running = {each.index for each in inner}
    kept: list[f.Binding | f.Exit | f.Store] = [
        binding for binding in bindings if binding.run_in in running
    ]
    for each in inner:
        kept += each.returns
        kept += [s for s in each.stores if s.adds or not _is_self(s.owner)]
    return any(carries(record.value) for record in kept)


def _is_self(expr: f.Expr) -> bool:
    return bool(expr) and expr[:2] == [f.NAME, "self"]


def _sorted(definitions: Iterable[Definition]) -> tuple[Definition, ...]:
    return tuple(sorted(set(definitions)))
