"""Finds out whether a new handle must start where the old one stood."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Literal

from safeify.analysis.model import Definition
from safeify.catalog.handles import Position
from safeify.rules.handles.attributes import HandleAttribute, run_by
from safeify.rules.handles.wrappers import position_of
from safeify.semantic import nodes
from safeify.semantic.arguments import argument
from safeify.semantic.classes import PICKLING_METHODS
from safeify.semantic.files import Site
from safeify.semantic.model import Model
from safeify.semantic.values import Use

Effect = Literal["none", "sets", "steps", "drains"]


@dataclass(frozen=True)
class Move:
    use: Use
    effect: Effect

    @property
    def iterates(self) -> bool:
        """A text file cannot tell its position while it is being iterated over."""
        site = self.use.site
        taker = nodes.receiving_call(site.file, site.node)
        if self.use.kind == "iterate" or isinstance(site.parent, ast.Compare):
            return True
        # Any library that is handed it may.
        return taker is not None and not site.file.is_builtin(taker.func, "getattr")

    @property
    def sites(self) -> list[Site]:
        """Its place, and those of the calls that took the handle there."""
        return [self.use.site, *reversed(self.use.value.calls)]


@dataclass(frozen=True)
class Reading:
    """How a handle with a position is read."""

    opening: list[Move]  # by the code that opens it, and by helpers of that code
    onward: list[Move]  # from wherever the handle then stands
    is_moved: bool  # something else seeks, and leaves the reading to others

    @property
    def steps(self) -> list[Move]:
        return [move for move in self.onward if move.effect == "steps"]


def reading(related: list[HandleAttribute]) -> Reading:
    model, store = related[0].model, related[0].stores[0]
    moves = [
        Move(use, effect)
        for attribute in related
        if (position := position_of(attribute))
        for use in attribute.uses
        if use.when.inside.name not in PICKLING_METHODS
        if (effect := _effect(model, use.site, position)) != "none"
    ]
    moves.sort(key=lambda move: [nodes.end(site.node) for site in move.sites[::-1]])
    # A method that opens only now and then goes on, at other times, from where the handle stood.
    opener, flow = store.method, store.site.file.flow
    tests = (
        n for n, _ in flow.path(store.statement, opener.node) if isinstance(n, ast.If | ast.Try)
    )
    fresh = opener.node if opener.is_constructor else next(tests, opener.node)
    anchors = [move for move in moves if move.effect == "sets"]
    opening, onward = [], []
    for move in moves:
        when = move.use.when
        if when.inside == opener.definition:
            is_first = flow.contains(fresh, when.node)
        else:
            is_first = _serves_only(model, when.inside, opener.definition, ())
        if is_first:
            opening.append(move)
        elif move.effect != "sets" and not _is_anchored(model, move.sites, anchors, ()):
            onward.append(move)
    readers = {move.use.when.inside for move in moves if move.effect != "sets"} | {
        opener.definition
    }
    return Reading(opening, onward, any(each.use.when.inside not in readers for each in anchors))


def _effect(model: Model, site: Site, position: Position) -> Effect:
    node, parent = site.node, site.parent
    if call := nodes.method_call(site.file, node):
        name = nodes.last_name(call)
        if name in position.sets:
            whence = argument(call, "whence", 1) if name == "seek" else None
            relative = getattr(whence, "value", 0) == 1 or nodes.last_name(whence) == "SEEK_CUR"
            return "steps" if relative else "sets"
        if name == "fileno" and (taker := nodes.receiving_call(site.file, call)):
            effects = model.effects(site.at(taker))
            reads = effects.does("reads-on") and not effects.does("keeps-offset")
            return "steps" if reads else "none"
        if name not in position.advances:
            return "none"
        whole = name in ("readlines", "fetchall") or (name == "read" and position.tell)
        return "drains" if whole and not call.args else "steps"
    if isinstance(parent, ast.Attribute) and isinstance(parent.ctx, ast.Load):
        # A method that is taken, to be called elsewhere, or the stream beneath it.
        moves = parent.attr in (*position.advances, *position.sets, *position.beneath)
        return "steps" if moves else "none"
    if position.methods_only:
        return "none"
    if isinstance(parent, ast.Compare) and isinstance(parent.ops[0], ast.In | ast.NotIn):
        return "steps" if node is not parent.left else "none"
    if isinstance(parent, ast.For | ast.comprehension) and parent.iter is node:
        stops = any(isinstance(part, ast.Break | ast.Return) for part in nodes.descendants(parent))
        return "steps" if stops else "drains"
    is_iterator = isinstance(parent, ast.Return) and site.inside.name == "__iter__"
    if is_iterator or isinstance(parent, ast.YieldFrom | ast.Starred):
        return "drains"
    taker = nodes.receiving_call(site.file, node)
    return _effect_of_passing(model, site.at(taker), position) if taker else "none"


def _effect_of_passing(model: Model, site: Site, position: Position) -> Effect:
    call = model.effects(site)
    if site.file.is_builtin(call.node.func, "getattr") and len(call.node.args) > 1:
        name = nodes.string(call.node.args[1])  # One that is computed may be any method.
        return "drains" if name is None else "steps" if name in position.advances else "none"
    if call.is_own or call.does("inspects", "keeps-offset", "closes", "adds"):
        return "none"
    if call.does("seeks"):
        return "sets"
    if call.does("drains"):
        return "drains"
    if call.does("passes-items", "iterates") or any(entry.position for entry in call.handles):
        is_kept = ast.Attribute in map(type, nodes.targets_of(site.file, site.node))
        wrapped = _effect(model, site, position)
        return "none" if is_kept else "drains" if wrapped == "none" else wrapped
    if not position.advances and not position.neutral:  # A C pointer: only the names can tell.
        is_indexed = len(call.node.args) > 1 and not call.word.lower().startswith(("f", "next"))
        buffers = "byref" in map(nodes.last_name, call.node.args)
        return "steps" if call.does("reads-on") and (buffers or not is_indexed) else "none"
    # An archive or a map that is opened on it finds its own way. An iterator over it does not.
    return "none" if any(entry.kind in ("handle", "derived") for entry in call.handles) else "steps"


def _serves_only(
    model: Model, helper: Definition, opener: Definition, seen: tuple[Definition, ...]
) -> bool:
    callers = {edge.caller for edge in model.calls.edges_to(helper)} - {helper, *seen}
    is_private = callers and not (model.calls.is_entry(helper) or nodes.is_dunder(helper.name))
    return bool(is_private) and all(
        caller == opener or _serves_only(model, caller, opener, (*seen, helper))
        for caller in callers
    )


def _is_anchored(
    model: Model, sites: list[Site], anchors: list[Move], seen: tuple[Definition, ...]
) -> bool:
    """Whether the position is always set on the way to a read, in the process that reads."""
    if any(_follows_a_seek(model, site, anchors) for site in sites):
        return True
    function = sites[-1].inside
    if function in seen or model.calls.is_entry(function):
        return function in seen
    callers = [model.files.site_near(edge.place) for edge in model.calls.edges_to(function)]
    return bool(callers) and all(
        model.classes.method_around(caller)
        and _is_anchored(model, [caller], anchors, (*seen, function))
        for caller in callers
    )


def _follows_a_seek(model: Model, read: Site, anchors: list[Move]) -> bool:
    file, flow = read.file, read.file.flow
    function = file.function_around(read.node) or file.tree
    seeks = [s.node for move in anchors for s in move.sites if s.inside == read.inside]
    if not seeks and (method := model.classes.method_around(read)):
        seekers = {move.use.when.inside for move in anchors}
        calls = (call for call in nodes.calls_in(function) if method.attribute(call.func))
        seeks = [call for call in calls if not seekers.isdisjoint(run_by(model, read.at(call)))]
    for seek in list(seeks):
        # A seek that is skipped only where the handle stands right already.
        tests = (test for test, _ in flow.conditions(seek))
        asking = [test for test in tests if "tell" in map(nodes.last_name, nodes.calls_in(test))]
        if any(flow.contains(test, read.node) for test in asking):
            return True
        seeks += asking
    others = [seek for seek in seeks if not flow.contains(seek, read.node)]
    return any(flow.dominates(seek, read.node) for seek in others) or flow.always_passes(
        others, read.node
    )
