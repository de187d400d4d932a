"""Binds arguments to parameters."""

from __future__ import annotations

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.calls import shift_parts
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.values import Arguments, Frame, Part, Values, merge
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.analysis.index.modules import Scope


class Parameters:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator

    def argument(self, arguments: Arguments, position: int, keyword: str) -> tuple[Values, bool]:
        """What is passed by position or keyword, and whether it surely is."""
        ev = self._ev
        unsure = []
        for part in arguments.parts:
            key = part[0]
            if key == keyword or (type(key) is int and key == position):
                return ev.evaluate(part[1], part[2]), True
            if type(key) is v.Unpacked or key is v.ANY_KEY:
                unsure.append(part)
        found: Values = {}
        for part in unsure:
            is_mapping = type(part[0]) is v.Unpacked and part[0].mapping
            if keyword if is_mapping else position >= 0:
                wanted = frozenset([keyword if is_mapping else position])
                merge(found, ev.containers.look_up([part], wanted))
        return found, False

    def value(self, index: int, frame: Frame) -> Values:
        ev, scope = self._ev, frame.scope
        parameter = scope.parameters[index]
        bound = frame.receiver is not None or scope.binds != "nothing"
        if bound and index == 0 and parameter.kind == f.POSITIONAL:
            return self._receivers(frame)
        data = data_kind(parameter)
        if data == f.NUMERIC:
            return v.ONLY_OPAQUE
        question = (frame.memo, ("parameter", index), self._passed, index, bound, frame)
        if data:
            # What is declared as a number or a text is no object of the project's.
            given = ev.briefly(ev.afar, *question)
            return {x: t for x, t in given.items() if type(x) is not v.Instance} or v.ONLY_OPAQUE
        return self._passed(index, bound, frame) if frame.arguments else ev.afar(*question)

    def _passed(self, index: int, bound: bool, frame: Frame) -> Values:
        ev, scope = self._ev, frame.scope
        name, kind, has_default, default, annotation = scope.parameters[index]
        assert frame.outer is not None
        found: Values = {}
        if frame.arguments:
            sites, is_open = [(frame.arguments, v.CERTAIN)], False
        else:
            cuts = ev.budget.cuts
            sites, is_open = ev.callers.arguments_of(frame)
            if ev.budget.cuts != cuts:
                found[v.OPAQUE] = None
        needs_default = is_open or ev.settings.everywhere
        owner = scope.parent.name if scope.parent and scope.name == "__init__" else scope.name
        note = f"passed to `{owner}` as `{name}`"
        link = v.passing(len(sites), scope.name == "__init__")
        shared = scope if len(sites) > 1 else None
        for arguments, doubt in ev.budget.shared(sites):
            if kind in (f.REST, f.REST_KEYWORDS):
                given: Values = {self._rest(frame, index - bound, kind, arguments): None}
            else:
                position = index - bound if kind == f.POSITIONAL else -1
                given, surely = self.argument(arguments, position, name)
                needs_default = needs_default or not surely
            merge(found, v.step(given, arguments.path, arguments.line, note, doubt, link, shared))
        if needs_default and has_default:
            note = f"the default of `{name}` in `{owner}`"
            defaults = ev.evaluate(default, frame.outer)
            if self.is_public(scope):
                defaults = self.as_defaults(defaults)
            merge(found, v.step(defaults, scope.module.path, scope.line, note))
        # A decorator, such as Hydra's or click's, passes what the call leaves out.
        is_open = is_open or (not found and not has_default and bool(scope.decorators))
        if is_open or (v.UNKNOWN in found and annotation):
            found.pop(v.UNKNOWN, None)
            merge(found, self.unknown(annotation if kind < f.REST else None, frame.outer))
            if scope.name == "__init__" and type(frame.receiver) is v.Instance:
                merge(found, ev.registries.configured(name, frame.receiver.cls.scope))
        return found

    def is_public(self, function: Scope) -> bool:
        """Whether code outside the project may call it: it has a public name in a package."""
        owner = function.parent if function.name == "__init__" and function.parent else function
        is_hidden = function.is_local or function.module.is_test or owner.name.startswith("_")
        return not is_hidden and self._ev.imports.is_in_package(function.module.path)

    def as_defaults(self, values: Values) -> Values:
        """With the numbers marked as ones that can be set from outside."""
        return {
            self._ev.make(v.Constant, x.value, True)
            if type(x) is v.Constant and type(x.value) is int
            else x: origin
            for x, origin in values.items()
        }

    def unknown(self, annotation: Expr, frame: Frame) -> Values:
        """A parameter that no caller in sight fills, going by its annotation."""
        ev = self._ev
        if annotation is None:
            return v.ONLY_UNKNOWN
        if annotation[0] == f.CONST:
            return v.ONLY_PLAIN
        found: Values = {}
        for kind in ev.evaluate(annotation, frame):
            if type(kind) is v.Class:
                family = ev.hierarchy.instances_of({kind: None})
                merge(found, v.doubted(family, v.LIKELY if len(family) <= 3 else v.WIDE))
            elif type(kind) is v.Library and ev.libraries.knows(kind.name + "()"):
                # Its methods are known, but not where it was made, nor if it is a subclass.
                merge(found, v.doubted(ev.libraries.named(kind.name + "()"), v.LIKELY))
                found[v.UNKNOWN] = None
            elif kind is not v.PLAIN:
                found[v.UNKNOWN] = None
        return found or v.ONLY_UNKNOWN

    def _receivers(self, frame: Frame) -> Values:
        if frame.receiver is not None:
            return {frame.receiver: None}
        ev = self._ev
        assert frame.outer is not None
        family = ev.hierarchy.family(ev.make(v.Class, frame.outer.scope, frame.outer.outer))
        if frame.scope.binds == "class":
            return dict.fromkeys(family)
        running = [cls for cls in family if ev.callers.can_run_on(frame.scope, cls)]
        scope = frame.scope
        origin = v.Origin(v.CERTAIN, scope.module.path, scope.line, "", None, v.Link.SELF)
        instances = map(ev.hierarchy.any_instance, running)
        return dict.fromkeys(instances, origin if len(running) > 1 else None)

    def _rest(self, frame: Frame, position: int, kind: int, arguments: Arguments) -> v.Box:
        key = ("rest", kind, arguments)
        if key not in frame.memo:
            if kind == f.REST:
                parts = [p for p in shift_parts(arguments.parts, position) if not is_keyword(p)]
                frame.memo[key] = v.Box("sequence", parts)
            else:
                taken = frozenset(p.name for p in frame.scope.parameters if p.kind < f.REST)
                frame.memo[key] = v.Box("mapping", other_keywords(arguments.parts, taken))
        return frame.memo[key]  # type: ignore[no-any-return]


def data_kind(parameter: f.Parameter) -> str:
    """`SCALAR` or `NUMERIC` for a parameter that is declared as mere data, else ""."""
    annotation, kind = parameter.annotation, parameter.kind
    return annotation[1] if annotation and annotation[0] == f.CONST and kind < f.REST else ""


def is_keyword(part: Part) -> bool:
    key = part[0]
    return type(key) is str or (type(key) is v.Unpacked and key.mapping)


def other_keywords(parts: list[Part], taken: frozenset[str]) -> list[Part]:
    return [
        (key._replace(taken=key.taken | taken) if type(key) is v.Unpacked else key, expr, frame)
        for key, expr, frame in filter(is_keyword, parts)
        if key not in taken
    ]
