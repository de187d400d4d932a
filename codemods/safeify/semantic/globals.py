"""Where code reads, rebinds and changes the project's module-level variables."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import Literal, NamedTuple

from safeify import limits
from safeify.analysis.found import Found
from safeify.analysis.model import Definition
from safeify.semantic import nodes
from safeify.semantic.arguments import bind
from safeify.semantic.files import Files, Site
from safeify.semantic.global_values import GlobalValues
from safeify.semantic.mentions import Mentions
from safeify.semantic.references import Global, Reference, References
from safeify.semantic.uses import Reach, Uses
from safeify.semantic.values import WHOLE, Part, Use, first_key, overlap

# A `doubt` is a call of code that cannot be read, and that may change the object.
AccessKind = Literal["read", "bind", "change", "remove", "doubt"]
ANY_NAME = "*"  # of a global that is set by a computed name
NAME_ONLY: Part = ("",)  # The name is looked up, and nothing in its object is read.


class Access(NamedTuple):
    kind: AccessKind
    binding: Global  # the name as this code looks it up
    origin: Global  # the variable that the object was first bound to
    part: Part  # of that object
    site: Site
    made_at: Site | None = None  # for a change, the expression itself; `site` may be a call of it

    @property
    def path(self) -> str:
        return self.site.path

    @property
    def node(self) -> ast.AST:
        return self.site.node

    @property
    def line(self) -> int:
        return self.site.line

    @property
    def is_change(self) -> bool:
        return self.kind in ("change", "remove")

    def affects(self, read: Access) -> bool:
        """Whether this write may alter what a read gets."""
        return self.may_affect(read) and (self.kind == "bind" or overlap(self.part, read.part))

    def may_affect(self, read: Access) -> bool:
        """As `affects`, but whatever lies under one attribute or key counts as one thing."""
        if self.kind == "bind":
            return self.binding in (read.binding, (read.binding.path, ANY_NAME))
        is_same = self.kind != "read" and self.origin == read.origin
        return is_same and overlap(self.part[:1], read.part[:1])


class Globals:
    def __init__(self, files: Files, references: References, uses: Uses) -> None:
        self._files = files
        self._project = files.project
        self._uses = uses
        self.references = references
        self.in_function = cache(self._in_function)
        self._writes = cache(self._find_writes)
        self.may_be_written = cache(self._may_be_written)
        self.reads_written = cache(self._reads_written)
        self.named_by = cache(self._find_named_by)
        self._values = values = GlobalValues(files, references)
        self.kind, self.binders = values.kind, values.binders
        self.root, self.is_immutable = values.root, values.is_immutable
        self.computed_stores = cache(self._find_computed_stores)
        self._mentions = Mentions(
            files.project, references, lambda path: bool(self.computed_stores(path))
        )

    # --- What some code does

    def _in_function(self, function: Definition, *, only_written: bool = False) -> list[Access]:
        """The accesses in a function's own body, and in the callees that it gives a global to.

        With `only_written`, a global that nothing may write after its import is passed over.
        """
        if only_written and not self.reads_written(function):
            return []
        site = self._files.site(function)
        return self.in_nodes(site.path, nodes.body_of(site.node), only_written=only_written)

    def in_nodes(
        self, path: str, roots: Iterable[ast.AST], *, only_written: bool = False
    ) -> list[Access]:
        """The accesses that some statements make as they run."""
        file = self._files.get(path)
        sites = (file.site(node) for node in nodes.executed(roots))
        references = filter(None, map(self.references.at, sites))
        wanted = (each for each in references if not only_written or self._is_to_written(each))
        return list(dict.fromkeys(a for reference in wanted for a in self._through(reference)))

    def _is_to_written(self, reference: Reference) -> bool:
        node = reference.site.node
        if reference.kind != "load" or not isinstance(node, ast.expr):
            return True
        start = Global(reference.site.path, nodes.last_name(nodes.root_of(node)))
        return self.kind(start) == "late" or any(
            map(self.may_be_written, (reference.binding, reference.origin))
        )

    def _through(self, reference: Reference) -> Iterator[Access]:
        site, binding, origin = reference.site, reference.binding, reference.origin
        start = nodes.root_of(site.node) if isinstance(site.node, ast.Attribute) else None
        if reference.kind == "module":
            start = nodes.root_of(site.node)  # type: ignore[arg-type]
        if isinstance(start, ast.Name) and site.file.variable(start).is_global:
            module = Global(site.path, start.id)
            yield Access("read", module, module, NAME_ONLY, site.at(start))
        if reference.kind == "bind":
            if isinstance(site.parent, ast.AugAssign):
                yield Access("read", binding, origin, WHOLE, site)
            yield Access("bind", binding, origin, WHOLE, site)
        elif reference.kind == "module":
            yield from self._of_namespace(reference)
        elif self.kind(origin) is None or self._values.is_inert(origin):
            yield Access("read", binding, origin, WHOLE, site)
        else:
            yield from self._of_object(reference, self._uses.of(site, "here"))

    def _of_namespace(self, reference: Reference) -> Iterator[Access]:
        for use in self._uses.of(reference.site, "here"):
            variable = Global(reference.binding.path, first_key(use.part) or ANY_NAME)
            if use.changes and len(use.part) < 2:
                yield Access("bind", variable, variable, WHOLE, use.when)
            elif (first_key(use.part) or use.changes) and not use.inside:
                kind: AccessKind = "change" if use.changes else "read"
                yield Access(kind, variable, variable, use.part[1:], use.when)

    def _of_object(self, reference: Reference, uses: Found[Use]) -> Iterator[Access]:
        site, binding = reference.site, reference.binding
        root, prefix = self.root(reference.origin)
        is_definition = self._values.is_definition(reference.origin)
        is_foreign = self.kind(reference.origin) == "import"
        yield Access("read", binding, root, NAME_ONLY, site)
        if uses.met_limit:
            yield Access("read", binding, root, prefix, site)
            yield Access("doubt", binding, root, (*prefix, None), site)
        for use in uses:
            part = (*prefix, *use.part)
            if use.changes:
                # A library's object, such as a framework's `cfg`, is known only by this name.
                kind: AccessKind = "remove" if use.kind == "remove" else "change"
                if not _fills_on_read(use):
                    kind = "doubt" if is_foreign else kind
                    yield Access(kind, binding, root, part, use.when, use.site)
                continue
            if use.may_change and not is_foreign and self._may_be_changed(reference.origin, use):
                yield Access("doubt", binding, root, (*part, None), use.when, use.site)
            if _is_followed(use) or (is_definition and not use.part):
                continue
            # `RATE = cfg.rate` is a value of its own, unless code looks inside it.
            is_own_value = prefix and not use.part and use.kind != "call"
            yield Access(
                "read",
                binding,
                *((reference.origin, WHOLE) if is_own_value else (root, part)),
                site,
            )

    def _may_be_changed(self, variable: Global, use: Use) -> bool:
        """A part that is only handed on is taken for a number or a string."""
        if use.kind == "method":
            return use.name != "__iadd__" or not (use.part or self.is_immutable(variable))
        return not (use.part or self._values.is_definition(variable) or self.is_immutable(variable))

    # --- What the project does to one variable

    def writes(self, variable: Global, reach: Reach = "everywhere") -> Found[Access]:
        """All that rebinds it or changes its object, following each mention as far as `reach`.

        Incomplete at a limit, or if the object goes further than that.
        """
        if self.kind(variable) is None and not self._may_be_written_by_name(variable):
            return Found(tuple(self._computed_writes(variable)))
        if self.kind(variable) is None and hasattr(builtins, variable.name):
            # No code changes a builtin, but another file may give the module one in its place.
            binds = (a for each in self.references.binding(variable) for a in self._through(each))
            own = (access for access in binds if access.kind == "bind")
            return Found((*self._computed_writes(variable), *own))
        mentions = 0 if self.kind(variable) else len(self.references.to(variable))
        return self._writes(variable, reach if mentions <= limits.MENTIONS_OF_UNBOUND else "here")

    def _find_writes(self, variable: Global, reach: Reach) -> Found[Access]:
        references = self.references.to(variable)
        found, complete = list(self._computed_writes(variable)), references.complete
        is_sure = True
        for reference in references:
            if reference.kind == "bind":
                found += [a for a in self._through(reference) if a.binding == variable]
            elif reference.origin == variable and self._may_lead_to_a_change(reference):
                # Once the answer is incomplete anyway, the far ways are not worth their cost.
                is_near = reach == "here" or not complete
                uses = self._uses.changing(reference.site, "here" if is_near else "process")
                complete &= not (uses.met_limit or (reach == "here" and any(map(_leaves, uses))))
                in_parent = [use for use in uses if not use.value.in_worker]
                sure = tuple(use for use in in_parent if not _is_far_fetched(reference, use))
                is_sure &= len(sure) == len(in_parent) or _is_constant(_part_at(reference))
                found += self._of_object(reference, Found(sure))
        found += self._through_instances.get(variable, ())
        for twin in self._values.bound_with(variable):
            found += [write for write in self.writes(twin, reach) if write.kind != "bind"]
        writes = (access for access in found if access.kind not in ("read", "doubt"))
        return Found(tuple(dict.fromkeys(writes)), complete and is_sure)

    @cached_property
    def _through_instances(self) -> dict[Global, list[Access]]:
        """By class, the stores such as `type(x).size = 1` and `self.__class__.size += 1`."""
        found: dict[Global, list[Access]] = {}
        for path in sorted(self._project.files_changing("__class__")):
            file = self._files.get(path)
            for code in self._project.code_with(path, "__class__", "type"):
                is_changing = "__class__" in self._project.summary(code).changed
                for node in nodes.own_nodes(self._files.site(code).node) if is_changing else ():
                    for access in self._stores_through_instance(file.site(node)):
                        found.setdefault(access.origin, []).append(access)
        return found

    def _stores_through_instance(self, site: Site) -> Iterator[Access]:
        match site.node:
            case ast.Attribute(
                (ast.Attribute(owner, "__class__") | ast.Call(ast.Name("type"), [owner])) as cls,
                name,
                ast.Store(),
            ):
                classes = site.file.resolve(owner).instances
                for base in dict.fromkeys(b for each in classes for b in self._project.mro(each)):
                    if not isinstance(base, str):
                        variable = Global(base.place.path, base.symbol)
                        yield Access("change", variable, variable, (name,), site.at(cls))

    def _may_lead_to_a_change(self, reference: Reference) -> bool:
        outer = reference.site.parent
        if not self._values.is_definition(reference.origin):
            return not (self._values.is_inert(reference.origin) or self._picks_inert(reference))
        if isinstance(outer, ast.Attribute):
            is_read = isinstance(outer.ctx, ast.Load)
            return not (is_read and outer.attr in self._values.inert_members(reference.origin))
        site = reference.site
        is_renamed = self.kind(reference.origin) == "class" and site.file.assigned_variable(
            site.node
        )
        is_opened = nodes.called_name(outer) in ("setattr", "vars")
        return bool(is_renamed) or is_opened or self._is_given_to_setter(reference)

    def _picks_inert(self, reference: Reference) -> bool:
        """Whether it only takes an item from a table of constants that nothing stores into."""
        item, table = reference.site.parent, reference.origin
        is_read = isinstance(item, ast.Subscript) and isinstance(item.ctx, ast.Load)
        if not (is_read and self.kind(table) == "data" and self._values.has_inert_items(table)):
            return False
        return not self._mentions.is_stored_into(table)

    def _is_given_to_setter(self, reference: Reference) -> bool:
        """Whether a class is the argument of a function that stores into that parameter."""
        site = reference.site
        call = nodes.receiving_call(site.file, site.node)
        if not call or self.kind(reference.origin) != "class":
            return False
        return any(
            given is site.node and name in self._project.summary(function).changed
            for function in site.file.callee(call).functions
            if self._project.summary(function).changed
            for name, given in bind(site.at(call), self._files.site(function)).given.items()
        )

    def _computed_writes(self, variable: Global) -> Iterator[Access]:
        """`globals().update(...)`, `globals()[key] = ...` and `setattr(module, key, ...)`."""
        stores = self.computed_stores(variable.path)
        if not stores:
            return
        file, name = self._files.get(variable.path), variable.name
        # A name that is computed is taken to be that of data, and not of a function or a class.
        is_data = all(nodes.assigned_value(file, node) for node in self.binders(variable))
        is_data &= not hasattr(builtins, name) and not name.startswith("__")
        for store in stores:
            if store.binding == variable or (store.binding.name == ANY_NAME and is_data):
                yield store

    def _find_computed_stores(self, home: str) -> list[Access]:
        """The writes to a module's globals that go through its own object or dict."""
        accesses = (a for each in self.references.to_module(home) for a in self._of_namespace(each))
        return [access for access in accesses if access.kind != "read"]

    # --- What can be ruled out without parsing

    def _may_be_written(self, variable: Global) -> bool:
        """False only if nothing rebinds or changes it once its module is imported."""
        return self.kind(variable) != "import" and bool(
            self._may_be_written_by_name(variable)
            or variable in self._through_instances
            or any(self._computed_writes(variable))
        )

    def _may_be_written_by_name(self, variable: Global) -> bool:
        is_data = self.kind(variable) in ("late", "object", "data")
        return is_data or self._mentions.is_stored_into(variable)

    def _reads_written(self, function: Definition) -> bool:
        """False only if no global that its own code names may be written."""
        return any(map(self.may_be_written, self._mentions.globals_of(function)))

    def _find_named_by(self, function: Definition) -> set[Global]:
        """The globals that its own code may name, and those whose objects these stand for."""
        named = self._mentions.globals_of(function)
        return {*named, *(self.root(variable)[0] for variable in named)}


def _is_followed(use: Use) -> bool:
    """Whether the search went on from a use, so that what is read shows further on."""
    if use.kind == "store":
        outer = use.site.parent
        targets = nodes.targets_of(use.site.file, use.site.node)
        names = [t for t in targets if isinstance(t, ast.Name)]
        return (
            len(names) == len(targets) > 0
            and not isinstance(outer, ast.withitem)
            and all(use.site.file.variable(name).scope.kind == "function" for name in names)
        )
    if use.kind == "method" and use.call:
        return bool(use.keys or use.site.file.callee(use.call).functions)
    return use.kind == "pass" and use.name != "__init__"


def _is_far_fetched(reference: Reference, use: Use) -> bool:
    """Whether a setting is taken out of a global and changed far away, with no sign that it is
    more than a number or a string."""
    if not (use.changes and use.value.detached):
        return False
    part = _part_at(reference)
    if part == reference.site:
        return False
    found = part.resolve()
    is_made = any(name.endswith("()") for name in found.library)
    return not (found.is_container or found.instances or is_made)


def _part_at(reference: Reference) -> Site:
    """`cfg.train["rate"]`, for the `cfg` in it."""
    part = reference.site
    while isinstance(outer := part.parent, ast.Attribute | ast.Subscript):
        if outer.value is not part.node or nodes.call_of(part.file, outer):
            break
        part = part.at(outer)
    return part


def _is_constant(site: Site) -> bool:
    found = site.resolve()
    return not (found.unknown or found.library or found.classes or found.functions or found.modules)


def _leaves(use: Use) -> bool:
    """Whether the value goes where a search with the reach "here" does not."""
    return use.kind == "return" or (use.kind == "store" and not _is_followed(use))


def _fills_on_read(use: Use) -> bool:
    """Whether a getter makes the change, as one that fills in a default or a cache does."""
    calls = (site.node for site in use.value.calls)
    return any(isinstance(getattr(node, "ctx", None), ast.Load) for node in calls)
