"""An attribute that holds handles: the statements that fill it, and the uses of what it holds."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from safeify.analysis.found import Found
from safeify.analysis.model import Definition, Passage
from safeify.catalog.handles import Handle
from safeify.rules.handles.openings import (
    Opening,
    handle_kinds,
    is_empty_container,
    named_for,
    openings_in,
)
from safeify.semantic import nodes
from safeify.semantic.attributes import AttributeAccess
from safeify.semantic.classes import Class, Method
from safeify.semantic.files import File, Site
from safeify.semantic.model import Model
from safeify.semantic.values import Use

_KEY_WORDS = ("key", "name", "split", "field", "group", "column", "path")


@dataclass(frozen=True)
class Store:
    """A place that puts a handle in an attribute, or with `fills` in a container there."""

    site: Site  # `self.x`
    method: Method
    value: ast.expr
    fills: bool

    @property
    def statement(self) -> ast.stmt:
        return self.site.statement


@dataclass(eq=False)
class HandleAttribute:
    model: Model
    cls: Class  # whose code opens it
    key: str  # in `__dict__`, so mangled if private
    passage: Passage
    stored_at: list[Site] = field(default_factory=list)
    found: list[Opening] = field(default_factory=list)  # by the route search
    nested: bool = False  # the handles are in a container
    senders: list[Definition] = field(default_factory=list)  # the sent classes that pickle it
    # The project's classes that stand for the handle here, as `Reader` does in `Reader(path, "r")`.
    wrappers: tuple[Definition, ...] = ()

    @property
    def name(self) -> str:
        return self.cls.spell(self.key)

    @property
    def stem(self) -> str:
        return self.name.strip("_")

    @property
    def kinds(self) -> list[Handle]:
        return [opening.entry for opening in self.found]

    @property
    def is_pointer(self) -> bool:
        return any(entry.kind == "pointer" for entry in self.kinds)

    def is_own(self, method: Method | None) -> bool:
        """Whether every object that runs a method is an instance of the class."""
        return method is not None and self.cls in method.owner.lineage

    # --- Accesses

    @cached_property
    def accesses(self) -> list[AttributeAccess]:
        """Those to its instances, and the writes to objects that could be anything."""
        found = self.model.attribute(self.cls, self.key).accesses
        return [a for a in found if not a.field_of and (a.certain or a.kind != "read")]

    @property
    def reads(self) -> list[AttributeAccess]:
        return [access for access in self.accesses if access.kind == "read"]

    @cached_property
    def stores(self) -> list[Store]:
        found = []
        for access in self.accesses:
            file, node, fills = access.file, access.node, access.kind != "store"
            value = file.added_to(node) if fills else file.source_of(node)
            if not (access.method and value) or access.by_name or self.is_blank(file, value):
                continue
            if (not fills and access.site in self.stored_at) or self.carries(file.site(value)):
                found.append(Store(access.site, access.method, value, fills))
        return found

    @cached_property
    def other_writes(self) -> list[AttributeAccess]:
        """The assignments and deletions that open nothing."""
        opening = {store.site for store in self.stores}
        return [a for a in self.accesses if a.kind != "read" and a.site not in opening]

    @staticmethod
    def is_blank(file: File, value: ast.AST | None) -> bool:
        return nodes.is_none(value) or is_empty_container(file, value)

    # --- What it is made from

    @cached_property
    def openings(self) -> list[Opening]:
        """The calls that make the handle, and those that make what it is made from."""
        found = list(self.found)
        for store in [] if self.wrappers else self.stores:
            found += (o for source in self.sources(store) for o in openings_in(self.model, source))
        return list({opening.site: opening for opening in found}.values())

    def sources(self, store: Store) -> list[Site]:
        """What a store stores, and the values of the locals in that which hold handles."""
        found = [store.site.at(store.value)]
        for source in found:
            for name in (n for n in nodes.descendants(source.node) if isinstance(n, ast.Name)):
                if isinstance(name.ctx, ast.Load) and self.carries(source.at(name)):
                    values = map(source.at, local_values(source.file, name))
                    found += [value for value in values if value not in found]
        return found

    @cached_property
    def made_from(self) -> set[str | None]:
        """The keys of the attributes that its stores read."""
        return {
            store.method.attribute(node)
            for store in self.stores
            for source in self.sources(store)
            for node in nodes.descendants(source.node)
        }

    def carries(self, site: Site) -> bool:
        """Whether an expression is a handle, or a container of some."""
        return any(self._handles_in(site))

    def _handles_in(self, site: Site) -> Iterator[Site]:
        """The expressions in one, or behind its locals, that are handles."""
        pending = [site.node]
        for node in pending:
            parts: Iterable[ast.AST] = ()
            match node:
                case ast.Name(ctx=ast.Load()):
                    parts = local_values(site.file, node)
                case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
                    pass
                case ast.Dict(_, parts) | ast.BoolOp(_, parts):
                    pass
                case ast.ListComp(item) | ast.SetComp(item) | ast.GeneratorExp(item):
                    parts = [item]
                case ast.DictComp(_, item):
                    parts = [item]
                case ast.IfExp(_, body, orelse):
                    parts = [body, orelse]
                case ast.Call() if named_for(site.file, "makes-container", node):
                    parts = [*node.args, *(given.value for given in node.keywords)]
            if isinstance(node, ast.expr) and self.is_handle(site.at(node)):
                yield site.at(node)
            pending += [part for part in parts if part not in pending]

    def is_handle(self, site: Site) -> bool:
        node = site.node
        if any(opening.site == site for opening in self.found):
            return True
        if self.is_pointer and isinstance(node, ast.Call):
            # What C returns may be an address that looks like any number.
            is_foreign = any("dll" in name.lower() for name in self.model.effects(site).names)
            if is_foreign or named_for(site.file, "opens-pointer", node):
                return True
        if self.wrappers and isinstance(node, ast.Call | ast.Name):
            return not set(self.wrappers).isdisjoint(site.resolve().instances)
        return any(entry.only_with != "" or self._is_member(site) for entry in handle_kinds(site))

    def _is_member(self, site: Site) -> bool:
        """Whether what comes out of a group is a dataset, and not data that was read from one."""
        wholes = (origin.site for origin in self.model.origins(site) if origin.is_whole)
        for source in wholes:
            if isinstance(source.node, ast.Subscript):
                return is_key(source.at(source.node.slice))
            if isinstance(source.node, ast.Call) and not self.model.effects(source).is_own:
                return True
        return False

    # --- Uses

    @cached_property
    def _searches(self) -> list[Found[Use]]:
        made = [each for s in self.stores for each in self._handles_in(s.site.at(s.value))]
        origins = made or [opening.site for opening in self.found]
        origins += [] if self.nested else [read.site for read in self.reads if not read.by_name]
        return [self.model.uses_of_all(tuple(dict.fromkeys(origins)), parts=False)]

    @cached_property
    def uses(self) -> list[Use]:
        """What code does with the handle itself, under any name."""
        return _distinct(self._searches)

    @cached_property
    def derived_uses(self) -> list[Use]:
        """Those, and the uses of the handles that its methods give, such as cursors."""
        found = list(self.uses)
        for use in found:
            call = nodes.method_call(use.site.file, use.site.node)
            if call and handle_kinds(use.site.at(call)):
                made = _distinct([self.model.uses(use.site.at(call), parts=False)])
                found += [each for each in made if each not in found]
        return found

    @property
    def is_followed_to_the_end(self) -> bool:
        """Whether no search for its accesses or uses met its limit."""
        accesses = self.model.attribute(self.cls, self.key).accesses
        return accesses.complete and not any(found.met_limit for found in self._searches)

    def is_read_by(self, site: Site) -> bool:
        """Whether some code reads the attribute, itself or through the functions that it runs."""
        reads = [read.site for read in self.reads if read.method]
        if any(
            read.file is site.file and site.file.flow.contains(site.node, read.node)
            for read in reads
        ):
            return True
        return not run_by(self.model, site).isdisjoint(read.inside for read in reads)


def _distinct(searches: list[Found[Use]]) -> list[Use]:
    uses = (use for found in searches for use in found if use.value.is_itself)
    return list({(use.site, use.when): use for use in uses}.values())


def run_by(model: Model, *sites: Site) -> set[Definition]:
    """The functions that some code runs, however indirectly."""
    return {visit.function for visit in model.calls.below_sites(sites) if not visit.guessed}


def called(use: Use) -> str:
    """The name of the method that a use calls on the value, if any."""
    return nodes.last_name(nodes.method_call(use.site.file, use.site.node))


def local_values(file: File, name: ast.Name) -> list[ast.expr]:
    """What a function has put in a local, or added to it, ahead of a read."""
    variable = file.variable(name)
    if variable.is_global:
        return []
    bindings = file.flow.reaching(variable, name)
    values = [file.source_of(binding) for binding in bindings if not _is_loop_target(file, binding)]
    values += [file.added_to(n) for n in variable.loads if nodes.start(n) < nodes.start(name)]
    return sorted(filter(None, values), key=nodes.start)


def _is_loop_target(file: File, binding: ast.AST) -> bool:
    source = file.source_of(binding)
    return source is not None and isinstance(file.parent(source), ast.For | ast.comprehension)


def is_key(index: Site) -> bool:
    """Whether an index names a member of a group, rather than picking data out of an array."""
    node = index.node
    if isinstance(node, ast.Slice | ast.Tuple | ast.Constant):
        return nodes.string(node) is not None
    has_text = any(map(nodes.string, nodes.descendants(node))) and not isinstance(
        node, ast.Subscript
    )
    if has_text or isinstance(node, ast.JoinedStr) or nodes.called_name(node) in ("str", "format"):
        return True
    if constants := index.resolve().constants:
        return any(isinstance(value, str) for value in constants)
    file, group = index.file, ast.dump(getattr(index.parent, "value", node))
    bindings = file.variable(node).bindings if isinstance(node, ast.Name) else []
    loops = (file.source_of(binding) for binding in bindings if _is_loop_target(file, binding))
    counting = {"range", "len"}
    sources = [
        part
        for loop in filter(None, loops)
        if counting.isdisjoint(map(nodes.last_name, nodes.calls_in(loop)))
        for part in nodes.descendants(loop)
    ]
    # Iterating over a group gives its keys.
    return any(
        ast.dump(part) == group or any(word in nodes.last_name(part).lower() for word in _KEY_WORDS)
        for part in (node, *sources)
    )


def related_sets(attributes: list[HandleAttribute]) -> list[list[HandleAttribute]]:
    """Groups the attributes that are made from one another, or from one local."""
    sets: list[list[HandleAttribute]] = []
    for current in attributes:
        linked = [each for each in sets if any(_are_related(current, other) for other in each)]
        sets = [each for each in sets if each not in linked]
        members = [current, *(other for each in linked for other in each)]
        sets.append(sorted(members, key=attributes.index))
    return sorted(sets, key=lambda each: attributes.index(each[0]))


def _are_related(first: HandleAttribute, second: HandleAttribute) -> bool:
    values = {store.value for store in first.stores}
    is_one_value = any(store.value in values for store in second.stores)
    if is_one_value or first.key in second.made_from or second.key in first.made_from:
        return True
    methods = {store.method.definition for store in first.stores}
    own = {opening.site for opening in first.openings if opening.site.inside in methods}
    return any(opening.site in own for opening in second.openings)
