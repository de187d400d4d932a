"""Follows a value into the project's functions, and out of them again."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify import limits
from safeify.analysis.found import Found
from safeify.analysis.model import Definition
from safeify.semantic import nodes
from safeify.semantic.arguments import bind
from safeify.semantic.effects import CallEffects
from safeify.semantic.files import Site
from safeify.semantic.library_calls import LibraryCall
from safeify.semantic.nodes import Function
from safeify.semantic.storing import Search, Storing
from safeify.semantic.values import (
    HandedTo,
    Outcome,
    Tracked,
    Unfinished,
    Use,
)


class Passing:
    def __init__(self, search: Search, stores: Storing) -> None:
        self._search = search
        self._stores = stores

    def decorated(self, value: Tracked, decorator: ast.expr) -> Iterator[Outcome]:
        resolved = value.site.file.resolve(decorator)
        names = tuple(name.removesuffix("()") for name in resolved.library)
        effects = self._search.files.project.catalog.effects
        if resolved.functions or resolved.classes:
            yield Use("pass", value, nodes.last_name(decorator))
            yield HandedTo(decorator, value, 0)
        elif effects.find("compiles", names):
            yield Use("copy", value, names[0])
        elif not effects.find("computes", names):
            yield Use("escape", value, next(iter(names), nodes.dotted(decorator)))

    def as_receiver(self, value: Tracked, node: ast.Call) -> Iterator[Outcome]:
        call = CallEffects(value.site.file, node)
        methods = [] if value.inside else call.callee.functions
        for method in methods:
            function = self._search.files.site(method)
            if isinstance(function.parent, ast.ClassDef) and method.name == call.word:
                yield Use("method", value, call.word, node)
                if not self._is_unbound(value, function):
                    yield from self._as_self(value, method, node)
            elif member := value.at(node.func).unwrapped(call.word):  # an attribute holds it
                yield (
                    member if self._search.wants(member) else Use("read", value, keys=(call.word,))
                )
        if not methods:
            yield from LibraryCall(call, value).of_receiver()

    def _is_unbound(self, receiver: Tracked, method: Site) -> bool:
        """Whether it is called as in `Base.__init__(self)`, where the class is not its `self`."""
        found = receiver.site.resolve()
        takes_class = "classmethod" in nodes.decorators(method.node)
        owner = self._search.classes.method_around(method)
        is_inherited = owner and any(
            owner.owner in cls.lineage for cls in self._search.classes.all_of(found.classes)
        )
        return bool(is_inherited) and not (found.instances or takes_class)

    def as_argument(self, value: Tracked) -> Iterator[Outcome]:
        file, outer = value.site.file, value.site.parent
        is_spread = isinstance(outer, ast.Starred) or (
            isinstance(outer, ast.keyword) and not outer.arg
        )
        node = outer if isinstance(outer, ast.Call) else outer and file.parent(outer)
        if not isinstance(node, ast.Call):
            item = value.unwrapped(None) if node and isinstance(node, ast.expr) else None
            yield item.at(node).wrapped(None) if item and node else Use("read", value)
            return
        call = CallEffects(file, node)
        functions = [*call.callee.functions, *self._constructors(call.callee.classes)]
        for definition in functions:
            yield Use("pass", value, definition.name, node)
            yield from self._passed(
                value, value.site.at(node), self._search.files.site(definition), is_spread
            )
        fields = list(self._as_field(value, call)) if not functions else []
        yield from fields
        if (not functions and not fields) or call.boundaries or call.callee.library:
            item = value.unwrapped(None) if is_spread else value
            outcomes = LibraryCall(call, item).of_argument() if item else []
            yield from (
                o for o in outcomes if not (functions and getattr(o, "kind", "") == "escape")
            )

    def _constructors(self, classes: tuple[Definition, ...]) -> Iterator[Definition]:
        for cls in self._search.classes.all_of(classes):
            maker = next((c for c in cls.lineage if "__init__" in c.names or c.generator), None)
            if maker and (method := maker.own_method("__init__")):
                yield method.definition

    def _as_field(self, value: Tracked, call: CallEffects) -> Iterator[Outcome]:
        """As an argument of a dataclass or a named tuple."""
        keyword, arguments = getattr(value.site.parent, "arg", None), call.node.args
        position = next((i for i, given in enumerate(arguments) if given is value.site.node), None)
        for cls in self._search.classes.all_of(call.callee.classes):
            names = list(dict.fromkeys(name for c in reversed(cls.lineage) for name in c.fields))
            for name in (
                [keyword] if keyword else names if position is None else names[position:][:1]
            ):
                if names:
                    yield Use("store", value, name, call.node)
                    yield from self._stores.attribute_reads(value, cls.definition, name)
        if any("namedtuple" in name.lower() for name in self._tuple_bases(call)):
            yield Use("store", value, keyword or "", call.node)
            yield value.at(call.node).wrapped(None)

    def _tuple_bases(self, call: CallEffects) -> Iterator[str]:
        yield from call.callee.library
        yield from (
            b for c in self._search.classes.all_of(call.callee.classes) for b in c.library_bases
        )

    def _passed(
        self, value: Tracked, call: Site, callee: Site, is_spread: bool
    ) -> Iterator[Outcome]:
        function, node = callee.node, value.site.node
        assert isinstance(function, Function) and isinstance(call.node, ast.Call)
        binding, spec = bind(call, callee), function.args
        given: list[tuple[str | None, Tracked | None]] = []
        name, rests = binding.parameter_of(node), [spec.vararg, spec.kwarg]
        if is_spread:
            held = next(iter(value.inside), None)
            is_mapping = isinstance(value.site.parent, ast.keyword)
            rest = rests[is_mapping]
            given = [
                (each, value.unwrapped(each if is_mapping else i))
                for i, each in enumerate(binding.unfilled)
            ]
            given += [(rest.arg, value)] if rest and held not in binding.unfilled else []
        elif name and (
            binding.fits
            or isinstance(value.site.parent, ast.keyword)
            or nodes.called_name(call.node) == getattr(function, "name", "")
        ):
            given = [(name, value)]
        elif spec.vararg and any(each is node for each in binding.rest):
            given = [(spec.vararg.arg, value.wrapped(None))]
        elif spec.kwarg and (keyword := getattr(value.site.parent, "arg", None)) and not name:
            given = [(spec.kwarg.arg, value.wrapped(keyword))]
        else:  # After a `*`, or through a partial, its position is not known.
            given = [(each, value) for each in (name, *binding.unfilled)]
        parameters = {parameter.arg: parameter for parameter in nodes.all_parameters(function)}
        for each, item in given:
            if each and item:
                yield from self._entered(item, call, callee.at(parameters[each]))

    def handed(self, handed: HandedTo) -> Iterator[Outcome]:
        value = handed.value
        if value.in_worker and not self._search.enters_workers:
            return
        resolved = value.site.file.resolve(handed.function)
        for definition in (*resolved.functions, *self._constructors(resolved.classes)):
            callee = self._search.files.site(definition)
            assert isinstance(callee.node, Function)
            for parameter, item in _parameters_for(callee, handed):
                yield from self._entered(item, value.site.at(handed.function), callee.at(parameter))

    def accessors(self, value: Tracked, step: ast.Attribute | ast.Subscript) -> Iterator[Outcome]:
        """Enter the properties and special methods of the project that an access runs."""
        for method in self._search.attributes.run_by(value.site.at(step)):
            yield from self._as_self(value, method, step)

    def special(self, value: Tracked, name: str) -> Iterator[Outcome]:
        classes = (
            [] if value.inside else self._search.classes.all_of(value.site.resolve().instances)
        )
        for method in filter(None, (cls.method(name) for cls in classes if cls.has(name))):
            yield from self._as_self(value, method.definition, value.site.parent)

    def _as_self(self, value: Tracked, method: Definition, at: ast.AST | None) -> Iterator[Outcome]:
        if self._search.is_of_function and value.is_itself:
            return
        function = self._search.files.site(method)
        if at and isinstance(function.node, Function) and nodes.self_name(function.node):
            first = nodes.positional(function.node)[0]
            yield from self._entered(value, value.site.at(at), function.at(first))

    def _entered(self, value: Tracked, call: Site, parameter: Site) -> Iterator[Outcome]:
        calls = value.calls[: value.calls.index(call)] if call in value.calls else value.calls
        inner = value._replace(site=parameter, calls=(*calls, call))
        yield from self._stores.loads(inner)
        method = self._search.classes.method_around(parameter)
        if method and parameter.node in nodes.positional(method.node)[:1]:
            yield from (inner.at(n) for n in method.self_loads if isinstance(n, ast.Call))

    def returned(self, value: Tracked) -> Iterator[Outcome]:
        function, calls = value.site.inside, self._search.calls
        if value.calls and self._is_call_of(value.calls[-1], function):
            result = value._replace(site=value.calls[-1], calls=value.calls[:-1])
            is_loaded = isinstance(getattr(result.site.node, "ctx", ast.Load()), ast.Load)
            yield from [result] if is_loaded else ()
            return
        yield Use("send" if calls.is_entry(function) else "return", value)
        if self._search.is_wide and not self._stores.is_cut:
            # Where syntax runs a special method, its result is not followed.
            is_special = nodes.is_dunder(function.name)
            callers = (
                Found(calls.calls_of(function), False) if is_special else calls.callers(function)
            )
            written = [edge for edge in callers if edge.kind != "callback" and any(edge.place.end)]
            if len(written) > limits.CALLS_OF_A_RESULT:
                yield Unfinished()
                return
            for edge in written:
                yield from self._result(value.jumped(self._search.files.site(edge.place)), function)
            if not callers.complete and not calls.is_entry(function):
                yield from self._to_unseen_callers(value, function)

    def _result(self, value: Tracked, function: Definition) -> Iterator[Outcome]:
        """A call's result. That of a decorator takes the name of what it decorates."""
        node, decorated = value.site.node, value.site.parent
        decorators = getattr(decorated, "decorator_list", [])
        if decorated and node in decorators and not self._is_call_of(value.site, function):
            for outer in decorators[: decorators.index(node)]:
                yield from self.decorated(value.at(decorated), outer)
            yield from self._stores.loads(value.at(decorated))
        else:
            yield value

    def _to_unseen_callers(self, value: Tracked, function: Definition) -> Iterator[Outcome]:
        """Find the calls of a function that is used as a value, by following the function."""
        is_traceable = not nodes.is_dunder(function.name) and self._stores.may_look_for(
            function.name
        )
        uses = self._search.uses_of_function(function) if is_traceable else None
        if uses is not None and uses.met_limit:
            yield Unfinished()
        if uses is None or not uses.complete or any(u.kind == "call" and u.name for u in uses):
            yield Use("escape", value, f"the callers of {function.name}")
        for use in uses or ():
            if use.kind == "call" and not use.name:
                site = use.site.at(use.call or use.site.node)
                yield from self._result(value.jumped(site), function)

    def _is_call_of(self, call: Site, function: Definition) -> bool:
        if isinstance(call.node, ast.Call):
            return function in call.file.callee(call.node).functions
        return isinstance(call.node, ast.Attribute | ast.Subscript) and function.name in (
            nodes.last_name(call.node),
            "__getitem__",
            "__getattr__",
        )


def _parameters_for(callee: Site, handed: HandedTo) -> Iterator[tuple[ast.arg, Tracked]]:
    """The parameters that may get a value which a library passes on."""
    function, key, value = callee.node, handed.parameter, handed.value
    assert isinstance(function, Function)
    is_method = isinstance(callee.parent, ast.ClassDef) and nodes.self_name(function)
    leading, spec = nodes.positional(function)[bool(is_method) :], function.args
    if isinstance(key, int):
        # Some libraries put an argument of their own first, such as the worker's rank.
        required = len(leading) - len(spec.defaults)
        key += max(0, required - handed.count) if handed.count else 0
        chosen = leading[key : key + 1]
    else:
        chosen = [p for p in (*leading, *spec.kwonlyargs) if key in (None, p.arg)]
    yield from ((parameter, value) for parameter in chosen)
    if rest := None if chosen else spec.kwarg if isinstance(key, str) else spec.vararg:
        yield rest, value.wrapped(key if isinstance(key, str) else None)
