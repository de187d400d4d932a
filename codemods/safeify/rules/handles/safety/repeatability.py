"""Whether code that opens a handle opens the same one when it runs later, in another process."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from safeify.analysis.found import Found
from safeify.catalog.effects import Does
from safeify.rules.handles.attributes import HandleAttribute
from safeify.rules.handles.guards import checks_process
from safeify.rules.handles.safety.files import FileEvents
from safeify.rules.handles.sharing import is_shared_opener
from safeify.semantic import nodes
from safeify.semantic.attributes import accesses_in
from safeify.semantic.classes import Method
from safeify.semantic.effects import is_bookkeeping
from safeify.semantic.files import Site
from safeify.semantic.globals import Access
from safeify.semantic.idle_writes import is_idle
from safeify.semantic.values import overlap

_VARYING: tuple[Does, ...] = ("varies", "drifts", "draws", "seeds", "makes-generator")
_REPEATING: tuple[Does, ...] = ("computes", "repeats", "reads-file", "makes-immutable", "sets-up")


@dataclass(frozen=True)
class Gap:
    """Something in the code that is not shown to repeat."""

    clause: str
    # It would make a fix unsafe. The other gaps are only a reason to prefer another form.
    is_doubt: bool = True


def is_settled(attribute: HandleAttribute, key: str, method: Method, before: ast.AST) -> bool:
    """Whether another attribute gets its only value in a constructor, ahead of a node."""
    cls = attribute.cls
    writes = attribute.model.attribute(cls, key).writes
    is_method = any(isinstance(each.member(key), nodes.Def) for each in cls.relatives)
    if is_method or not writes.complete or attribute.model.namespace(cls).is_set_later:
        return False
    for write in writes:
        if write.method == method and method.is_constructor:
            if method.file.flow.may_follow(write.node, before):
                return False
        elif not write.in_constructor or (
            write.owner not in method.owner.lineage and not write.field_of
        ):
            return False
        elif method.is_constructor or write.field_of:
            continue
        elif write.method and _is_run_before(attribute, method, write.site):
            return False
    return True


def _is_run_before(attribute: HandleAttribute, method: Method, write: Site) -> bool:
    """Whether a constructor may run a method, and then come to a write."""
    callers = attribute.model.calls.above(method.site.at(method.node.body[0]))
    calls = (caller.site.node for caller in callers if caller.inside == write.inside)
    return not callers.complete or any(write.file.flow.may_follow(write.node, c) for c in calls)


def _renews_in_each_process(function: Site) -> bool:
    """Whether it is a getter that compares process ids, and so is written to be run again."""
    tests = (node for node in nodes.own_nodes(function.node) if isinstance(node, ast.Compare))
    is_checked = any(checks_process(function.at(test)) for test in tests)
    return is_checked or is_shared_opener(function.node)


class Repetition:
    """Looks at the code that one method would run again."""

    def __init__(self, attribute: HandleAttribute, opened: Site, events: FileEvents) -> None:
        self._attribute, self._opened, self._events = attribute, opened, events
        self._model = attribute.model

    def gaps(self, late: Iterable[ast.AST], renewed: set[str]) -> Iterator[Gap]:
        """`late` are the method's nodes that run again; `renewed`, the attributes made anew."""
        model, sites = self._model, [self._opened.at(node) for node in late]
        yield from self._in_nodes(sites)
        below = model.calls.below_sites([site for site in sites if isinstance(site.node, ast.Call)])
        if not below.complete:
            yield Gap(f"its opening ({self._opened.where}) runs too much code to read it all")
        functions = {visit.function for visit in below if not visit.guessed}
        for definition in sorted(functions):
            function = model.site(definition)
            if _renews_in_each_process(function):
                continue
            yield from self._in_nodes(
                [function.at(node) for node in nodes.own_nodes(function.node)]
            )
            for read in model.globals.in_function(definition):
                writes = self._changes_to(read)
                if not writes.complete:
                    yield Gap(f"too many files use `{read.binding.name}` to tell if it changes")
                for write in writes:
                    if write.site.inside not in functions:  # What it changes itself is its cache.
                        yield Gap(
                            f"`{definition.name}` opens it, and depends on `{read.binding.name}`, "
                            f"which changes as the program runs ({write.site.where})"
                        )
            method = model.classes.method_around(function)
            if (
                method
                and method.node is function.node
                and method.owner in self._attribute.cls.relatives
            ):
                yield from self._on_self(method, renewed)

    def _changes_to(self, read: Access) -> Found[Access]:
        variables = self._model.globals
        if read.kind != "read" or not variables.may_be_written(read.origin):
            return Found()
        writes = variables.writes(read.origin)
        late = (w for w in writes if w.affects(read) and not w.site.file.runs_on_import(w.node))
        return Found(tuple(w for w in late if not is_idle(self._model, w)), writes.complete)

    def _in_nodes(self, sites: list[Site]) -> Iterator[Gap]:
        for site in sites:
            if isinstance(site.node, ast.Call):
                yield from self._in_call(site, site.node)
            if read := self._part_read(site):
                owner, word = read
                stores = self._stores_to(word) if word else ()
                change = next(chain(stores, self._changes_to_object(owner, word)), None)
                name = word or ast.unparse(owner.node)
                clause = f"its opening reads `{name}` ({owner.where}), which may change"
                yield Gap(f"{clause} ({change.where})") if change else Gap(clause, False)

    def _in_call(self, site: Site, node: ast.Call) -> Iterator[Gap]:
        call, effects = self._model.effects(site), self._model.catalog.effects
        given = (each for each in call.operands if isinstance(each, ast.Name | ast.Attribute))
        passed = tuple(n for each in given for n in site.file.resolve(each).library if "(" not in n)
        name = f"`{nodes.dotted(node.func)}` ({site.where})"
        is_timing = call.does("measures") and is_bookkeeping(site.file, node)
        varies = call.does(*_VARYING) or any(effects.find(does, passed) for does in _VARYING)
        if varies or (call.does("measures") and not is_timing):
            yield Gap(f"its opening uses {name}, which may answer differently the next time")
        elif call.is_own or call.callee.classes or call.handles or is_timing:
            return
        elif call.changes_a_file() and not call.does("makes-immutable"):
            yield Gap(f"its opening runs {name}, which would change files again")
        elif call.does("lists-files", "locates", "outputs", "once"):
            yield Gap(f"its opening runs {name}", False)
        elif any("(" not in each for each in call.names) and not call.does(*_REPEATING):
            is_foreign = self._attribute.is_pointer or bool(self._attribute.wrappers)
            yield Gap(f"its opening runs {name}, which may not do the same again", not is_foreign)

    def _part_read(self, site: Site) -> tuple[Site, str | None] | None:
        """The object and the key, for `cfg.split`, `cfg["split"]`, `cfg.get("split")` or a loop."""
        word: str | None
        match node := site.node:
            case ast.Subscript(owner, key, ast.Load()):
                word = nodes.string(key)
            case ast.Call(ast.Attribute(owner, "get" | "getenv"), [key, *_]):
                word = nodes.string(key)
            case ast.For(_, owner) | ast.comprehension(_, owner):
                word = None
            case ast.Attribute(owner, word, ast.Load()) if not nodes.call_of(site.file, node):
                method = self._model.classes.method_around(site)
                resolved = site.file.resolve(owner)
                is_library = bool(resolved.modules) or any("(" not in n for n in resolved.library)
                if is_library or (method and method.attribute(node)):
                    return None
            case _:
                return None
        is_saved = site.inside == self._opened.inside and word is None  # It is saved as a copy.
        holders = (site.at(each) for each in (owner, nodes.root_of(owner)))
        is_handle = any(map(self._attribute.carries, holders))
        return (
            None
            if is_handle or (is_saved and not isinstance(node, ast.Subscript))
            else (site.at(owner), word)
        )

    def _changes_to_object(self, owner: Site, word: str | None) -> Iterator[Site]:
        """What may change a part of an object, under any of its names, after the open."""
        model = self._model
        made = (origin.site for origin in model.origins(owner) if origin.is_whole)
        for site in (
            s for s in made if isinstance(s.node, ast.Call | ast.Dict | ast.List | ast.ListComp)
        ):
            for use in model.uses(site):
                is_changed = use.changes and overlap(use.part, (word,)) and not use.value.in_worker
                is_own = use.site.inside == site.inside == owner.inside != self._opened.inside
                if is_changed and not is_own and self._events.may_follow(use.when, self._opened):
                    yield use.site

    def _stores_to(self, word: str) -> Iterator[Site]:
        """The stores to a field of that name, of any object, that may follow the open."""
        model = self._model
        callers = model.calls.above(self._opened)
        near = {caller.path for caller in callers}
        paths = (p for p in model.project.files_using(word) if p in near or not callers.complete)
        for file in map(model.file, paths):
            for site in map(file.site, file.parsed.walk_naming(word)):
                node, method = site.node, None
                name = getattr(node, "attr", None) or nodes.string(getattr(node, "slice", None))
                if name == word and not isinstance(getattr(node, "ctx", None), ast.Load):
                    method = model.classes.method_around(site)
                    is_first = method and method.is_constructor and method.attribute(node)
                    if not is_first and self._events.may_follow(site, self._opened):
                        yield site

    def _on_self(self, helper: Method, renewed: set[str]) -> Iterator[Gap]:
        """A method that runs again must find, and leave, the object as it did."""
        attribute, opener = self._attribute, self._model.classes.method_around(self._opened)
        assert opener
        for access in accesses_in(helper):
            members = (cls.member(access.name) for cls in attribute.cls.relatives)
            if access.name in renewed or any(isinstance(member, nodes.Def) for member in members):
                continue
            stores = self._model.attribute(attribute.cls, access.name).stores
            if attribute.is_pointer and (
                all(isinstance(store.value, ast.Constant) for store in stores)
                or all(store.method == helper for store in stores)
            ):
                continue
            is_changed = any(use.changes for use in self._model.uses(access.site, "here"))
            if is_changed or not is_settled(attribute, access.name, opener, self._opened.node):
                yield Gap(
                    f"`{helper.name}` opens it, and depends on `{access.name}`, which can change "
                    f"({access.site.where})"
                )
