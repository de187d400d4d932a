"""Follows a value forwards, through variables, calls, containers and attributes, to its uses."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from safeify import limits
from safeify.analysis.found import Found
from safeify.analysis.model import Definition
from safeify.semantic import nodes
from safeify.semantic.attributes import Attributes
from safeify.semantic.calls import Calls
from safeify.semantic.classes import Classes
from safeify.semantic.files import Site
from safeify.semantic.nodes import Function
from safeify.semantic.passing import Passing
from safeify.semantic.references import References
from safeify.semantic.storing import Search, Storing
from safeify.semantic.values import (
    KEPT,
    HandedTo,
    Key,
    Outcome,
    PutInto,
    Tracked,
    Unfinished,
    Use,
    key_of,
)

Reach = Literal[
    "here",  # this code and the functions that it is passed to, up to a store or a return
    "process",  # also through attributes, globals and returns
    "everywhere",  # also into workers
]
_COMPARISONS = {ast.Is: "is", ast.IsNot: "is", ast.In: "in", ast.NotIn: "in"}


class Uses:
    def __init__(
        self, classes: Classes, attributes: Attributes, references: References, calls: Calls
    ) -> None:
        self._search = Search(
            classes.files, classes, attributes, references, calls, self._of_function
        )
        self._past_getters = replace(self._search, enters_getters=False)
        # A search within a search starts none of its own, so that its cost is bounded.
        self._inner = replace(self._search, uses_of_function=lambda _: Found(complete=False))
        self._known: dict[object, Found[Use]] = {}

    def of(
        self, site: Site, reach: Reach = "everywhere", *, parts: bool = True, results: bool = False
    ) -> Found[Use]:
        """The uses of an expression's value, or of what a parameter, target or `def` binds.

        With `parts`, its attributes and items are followed too, and with `results`, what its
        methods return. Incomplete at the limit, or if the value itself escapes; a part or a
        holder that escapes is only listed.
        """
        return self.of_all((site,), reach, parts=parts, results=results)

    def of_all(
        self,
        sites: tuple[Site, ...],
        reach: Reach = "everywhere",
        *,
        parts: bool = True,
        results: bool = False,
    ) -> Found[Use]:
        """As `of`, for one value that several expressions give."""
        return self._follow(self._search, sites, reach, parts, results)

    def changing(self, site: Site, reach: Reach) -> Found[Use]:
        """As `of`, for finding the changes to a value. Getters' own changes may be left out.

        A config's `__getattr__` can take thousands of steps, which matter only for naming the
        part that is changed afterwards.
        """
        outside = self._follow(self._past_getters, (site,), reach, True, False)
        return self.of(site, reach) if any(use.changes for use in outside) else outside

    def _follow(
        self, base: Search, sites: tuple[Site, ...], reach: Reach, parts: bool, results: bool
    ) -> Found[Use]:
        key = id(base), sites, reach, parts, results
        if key not in self._known:
            search = replace(
                base,
                is_wide=reach != "here",
                enters_workers=reach == "everywhere",
                follows_parts=parts,
                follows_results=results,
                is_of_function=any(isinstance(site.node, Function) for site in sites),
            )
            self._known[key] = _Follower(search).run(sites)
        return self._known[key]

    def _of_function(self, function: Definition) -> Found[Use]:
        site = self._search.files.site(function)
        return self._follow(self._inner, (site,), "everywhere", False, False)


class _Follower:
    """One search. Each step looks at the expression around the value."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._stores = Storing(search)
        self._passing = Passing(search, self._stores)

    def run(self, sites: tuple[Site, ...]) -> Found[Use]:
        # Steps are lazy, so that those still waiting at the limit cost nothing.
        pending = [self._origin(Tracked(site)) for site in sites]
        uses, seen, escapes, met_limit = [], set(), False, False
        for outcome in itertools.chain.from_iterable(pending):
            if outcome in seen:
                continue
            seen.add(outcome)
            if isinstance(outcome, Use):
                uses.append(outcome)
                escapes |= outcome.kind == "escape" and outcome.value.is_itself
            elif len(seen) - len(uses) > limits.STEPS_OF_A_VALUE:
                met_limit = True
                break
            elif isinstance(outcome, Unfinished):
                met_limit = self._stores.is_cut = True
            elif isinstance(outcome, PutInto):
                pending.append(self._stores.put_into(outcome))
            elif isinstance(outcome, HandedTo):
                pending.append(self._passing.handed(outcome))
            elif self._search.wants(outcome):
                pending.append(self._step(outcome))
        return Found(tuple(uses), not (escapes or met_limit), met_limit)

    def _origin(self, value: Tracked) -> Iterator[Outcome]:
        node = value.site.node
        if isinstance(node, nodes.DefOrClass):
            for decorator in node.decorator_list:
                yield from self._passing.decorated(value, decorator)
        if nodes.bound_name(node):
            yield from self._stores.loads(value)
        else:
            yield value

    def _step(self, value: Tracked) -> Iterator[Outcome]:
        file, node, outer = value.site.file, value.site.node, value.site.parent
        if nodes.is_tested(file, node):
            yield Use("test", value)
            return
        match outer:
            case ast.Attribute(attr="__dict__" | "__class__", ctx=ast.Load()):
                yield from (Use("inspect", value, outer.attr), value.at(outer))
            case ast.Attribute() if call := nodes.call_of(file, outer):
                yield from self._passing.as_receiver(value, call)
            case ast.Attribute():
                yield from self._member(value, outer, outer.attr)
            case ast.Subscript() if outer.value is node:
                yield from self._member(value, outer, key_of(value, outer.slice))
            case ast.Subscript() | ast.Set() | ast.SetComp():
                yield Use("compare", value, "key")
                yield from (
                    [] if isinstance(outer, ast.Subscript) else [value.at(outer).wrapped(None)]
                )
            case ast.Call() if outer.func is node:
                is_held = value.inside and value.inside[0] != KEPT
                yield from [] if is_held else [Use("call", value._replace(inside=()), call=outer)]
                yield from self._passing.special(value, "__call__")
            case ast.Call() | ast.keyword() | ast.Starred():
                yield from self._passing.as_argument(value)
            case ast.Tuple() | ast.List() if isinstance(outer.ctx, ast.Load):
                is_placed = not any(isinstance(item, ast.Starred) for item in outer.elts)
                position = next(i for i, item in enumerate(outer.elts) if item is node)
                yield Use("store", value)
                yield value.at(outer).wrapped(position if is_placed else None)
            case ast.Dict() | ast.DictComp():
                yield from self._in_dict(value, outer)
            case ast.ListComp() | ast.GeneratorExp():
                yield from (Use("store", value), value.at(outer).wrapped(None))
            case ast.BoolOp() | ast.IfExp() | ast.Await():
                yield value.at(outer)
            case ast.BinOp() if value.inside:
                yield value.at(outer)._replace(inside=(None, *value.inside[1:]))
            case ast.Compare():
                yield from self._compared(value, outer)
            case ast.For() | ast.AsyncFor() | ast.comprehension():
                yield Use("iterate", value)
                is_dict = bool(value.inside) and isinstance(value.inside[0], str)
                if not is_dict and (item := value.unwrapped(None)):
                    yield from self._stores.assigned(item, outer.target)
            case ast.Assign() | ast.AnnAssign() | ast.NamedExpr() | ast.withitem():
                yield from [Use("enter", value)] if isinstance(outer, ast.withitem) else ()
                yield from [value.at(outer)] if isinstance(outer, ast.NamedExpr) else ()
                # A generator that serves as a context manager gives what it yields.
                is_yielded = isinstance(outer, ast.withitem) and value.inside[:1] == (None,)
                given = value._replace(inside=value.inside[1:]) if is_yielded else value
                for target in nodes.targets_of(file, node):
                    yield from self._stores.assigned(given, target)
            case ast.AugAssign() if value.inside and outer.value is node:
                yield PutInto(outer.target, value._replace(inside=(None, *value.inside[1:])))
            case ast.Return() | ast.Lambda():
                yield from self._passing.returned(value)
            case ast.Yield() | ast.YieldFrom():
                yield from self._passing.returned(
                    value.wrapped(None) if isinstance(outer, ast.Yield) else value
                )
            case ast.arguments():
                function = file.parent(outer)
                assert isinstance(function, Function)
                parameter = next(
                    arg for arg, default in nodes.defaults(function) if default is node
                )
                yield Use("store", value, parameter.arg)
                yield from self._stores.loads(value.at(parameter))
            case ast.FunctionDef() | ast.ClassDef() if node in outer.decorator_list:
                yield Use("call", value)
            case ast.Expr():
                pass
            case _:
                yield Use("read", value)

    def _member(
        self, value: Tracked, step: ast.Attribute | ast.Subscript, key: Key
    ) -> Iterator[Outcome]:
        """An attribute or item of the value is read, set or deleted."""
        is_update = isinstance(value.site.file.parent(step), ast.AugAssign) and not isinstance(
            step.ctx, ast.Load
        )
        if isinstance(step.ctx, ast.Del):
            yield Use("remove", value, keys=(key,))
        elif isinstance(step.ctx, ast.Store):
            yield Use("change", value, keys=() if key == "__dict__" else (key,))
            yield from [Use("read", value, keys=(key,))] if is_update else ()
        elif isinstance(getattr(step, "slice", None), ast.Slice | ast.List | ast.Compare):
            yield Use("read", value)  # The result may be a copy.
            yield from (
                [value.at(step)._replace(inside=(None, *value.inside[1:]))] if value.inside else ()
            )
        elif member := value.at(step).unwrapped(key):
            is_dropped = isinstance(member.site.parent, ast.Expr) or not self._search.wants(member)
            yield Use("read", value, keys=(key,)) if is_dropped else member
        is_entered = self._search.enters_getters or not isinstance(step.ctx, ast.Load)
        if is_entered and not value.inside and self._search.follows_parts:
            yield from self._passing.accessors(value, step)

    def _in_dict(self, value: Tracked, outer: ast.Dict | ast.DictComp) -> Iterator[Outcome]:
        node = value.site.node
        pairs = (
            [(outer.key, outer.value)]
            if isinstance(outer, ast.DictComp)
            else zip(outer.keys, outer.values, strict=True)
        )
        for key, item in pairs:
            if key is node:
                yield Use("compare", value, "key")
            elif item is node and key is None:
                yield value.at(outer) if value.inside else Use("read", value)
            elif item is node and key is not None:
                yield from (Use("store", value), value.at(outer).wrapped(key_of(value, key)))

    def _compared(self, value: Tracked, outer: ast.Compare) -> Iterator[Outcome]:
        name = _COMPARISONS.get(type(outer.ops[0]), "==")
        if name == "in" and outer.left is not value.site.node:
            is_item = value.inside[:1] == (None,) or isinstance(next(iter(value.inside), ""), int)
            # A `__getattr__` asks its table about the one name that is being looked up.
            asker = getattr(value.site.file.function_around(outer), "name", "")
            key = key_of(value, outer.left) if asker == "__getattr__" else None
            yield (
                Use("compare", value._replace(inside=value.inside[1:]), name)
                if is_item and nodes.string(outer.left) is None
                else Use("read", value, name, keys=(key,) if isinstance(key, str) else ())
            )
        elif type(outer.ops[0]) in (ast.Lt, ast.LtE, ast.Gt, ast.GtE):
            yield Use("read", value)
        else:
            yield Use("compare", value, name)
