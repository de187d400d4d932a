"""One attribute of a class's instances: everywhere that the project reads, sets or deletes it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate
from typing import Literal

from safeify import limits
from safeify.analysis.found import Found, nearest
from safeify.analysis.model import Definition
from safeify.semantic import nodes
from safeify.semantic.classes import Class, Classes, Method
from safeify.semantic.files import File, Site

AccessKind = Literal["read", "store", "update", "delete"]  # an update is as in `self.n += 1`
_BY_NAME: dict[str, AccessKind] = {
    **dict.fromkeys(("getattr", "hasattr", "__getattribute__"), "read"),
    **dict.fromkeys(("setattr", "__setattr__"), "store"),
    **dict.fromkeys(("delattr", "__delattr__"), "delete"),
}
_SPECIAL_METHODS = {
    (ast.Attribute, ast.Load): "__getattr__",
    (ast.Attribute, ast.Store): "__setattr__",
    (ast.Subscript, ast.Load): "__getitem__",
    (ast.Subscript, ast.Store): "__setitem__",
}


@dataclass(frozen=True)
class AttributeAccess:
    kind: AccessKind
    name: str  # the key in `__dict__`, so mangled if private
    # `obj.x`; `obj.__dict__["x"]`; a call that names it, such as `getattr`; or a field's statement.
    site: Site
    value: ast.expr | None = None  # what a store stores, where that is written out
    method: Method | None = None  # the method, if it goes through that method's `self`
    field_of: Class | None = None  # the dataclass, if it is the declaration of a field
    certain: bool = True  # false if the object could not be resolved

    @property
    def node(self) -> ast.AST:
        return self.site.node

    @property
    def file(self) -> File:
        return self.site.file

    @property
    def owner(self) -> Class | None:
        """The class whose own code makes it. None from outside."""
        return self.method.owner if self.method else self.field_of

    @property
    def in_constructor(self) -> bool:
        return bool(self.field_of or (self.method and self.method.is_constructor))

    @property
    def by_name(self) -> bool:
        """Whether it names the attribute in a string."""
        return isinstance(self.node, ast.Call | ast.Subscript)

    @property
    def clears(self) -> bool:
        return self.kind == "delete" or (self.kind == "store" and nodes.is_none(self.value))

    @property
    def is_hasattr(self) -> bool:
        return self.kind == "read" and nodes.called_name(self.node) == "hasattr"

    @property
    def asks_if_present(self) -> bool:
        """Whether it is a `hasattr`, or a `getattr` with a default."""
        node = self.node
        if self.kind != "read" or not isinstance(node, ast.Call):
            return False
        return self.is_hasattr or len(node.args) > 2

    @property
    def is_test(self) -> bool:
        """Whether it asks if there is a value."""
        parent = self.site.parent
        has_fallback = isinstance(parent, ast.BoolOp) and self.node is not parent.values[-1]
        return has_fallback or self.asks_if_present or nodes.is_tested(self.file, self.node)


class Attribute:
    """An attribute of the instances of a class and of its subclasses."""

    def __init__(self, attributes: Attributes, cls: Class, name: str) -> None:
        self._attributes = attributes
        self.cls = cls
        self.name = name

    @cached_property
    def own(self) -> list[AttributeAccess]:
        """The accesses that the class's relatives make through `self`, the bases' first."""
        order = dict.fromkeys([*reversed(self.cls.lineage), *self.cls.relatives])
        return [access for cls in order for access in self._attributes.in_class(cls, self.name)]

    @cached_property
    def outside(self) -> Found[AttributeAccess]:
        """The accesses that other code makes, to what is or may be one of the instances."""
        return self._attributes.from_outside(self.cls, self.name)

    @property
    def accesses(self) -> Found[AttributeAccess]:
        return Found((*self.own, *self.outside), self.outside.complete)

    @property
    def reads(self) -> Found[AttributeAccess]:
        return self._of_kind("read", "update")

    @property
    def stores(self) -> Found[AttributeAccess]:
        return self._of_kind("store", "update")

    @property
    def writes(self) -> Found[AttributeAccess]:
        """The stores and the deletions."""
        return self._of_kind("store", "update", "delete")

    @property
    def own_stores(self) -> list[AttributeAccess]:
        return [access for access in self.own if access.kind in ("store", "update")]

    def _of_kind(self, *kinds: AccessKind) -> Found[AttributeAccess]:
        found = self.accesses
        return Found(tuple(access for access in found if access.kind in kinds), found.complete)

    @cached_property
    def always_set(self) -> bool:
        """Whether every instance has it once it is constructed."""
        return all(map(self._is_constructed_by, (self.cls, *self.cls.subclasses)))

    def _is_constructed_by(self, cls: Class) -> bool:
        maker = next((c for c in cls.lineage if c.generator or c.member("__init__")), None)
        if maker and not maker.own_method("__init__"):
            if any(self.name in each.fields for each in maker.lineage):
                return True
            method = cls.method("__post_init__") or cls.method("__attrs_post_init__")
        else:
            method = cls.method("__init__")
        return method is not None and self.is_always_set_by(method, cls)

    def is_always_set_by(self, method: Method, cls: Class, _open: tuple[Method, ...] = ()) -> bool:
        """Whether a method sets it on an instance of `cls` before each return."""
        setters = [a.node for a in accesses_in(method) if (a.kind, a.name) == ("store", self.name)]
        for node in nodes.own_nodes(method.node):
            callee = cls.callee(method, node)
            if callee and callee not in _open:
                setters += [node] if self.is_always_set_by(callee, cls, (*_open, callee)) else []
        return method.file.flow.always_runs(setters, method.node)


class Attributes:
    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._files = classes.files
        self._project = classes.files.project
        self._homes = cache(lambda cls: {each.path for each in cls.relatives})
        self._in_method = cache(accesses_in)
        self.in_class = cache(self._find_in_class)
        self.run_by = cache(self._run_by)
        self._made: dict[tuple[Class, str], Attribute] = {}
        self._in_class: dict[Class, dict[str, list[AttributeAccess]]] = {}
        self._in_file: dict[tuple[str, str], list[tuple[AttributeAccess, ast.expr]]] = {}

    def of(self, cls: Class, name: str) -> Attribute:
        if (cls, name) not in self._made:
            self._made[cls, name] = Attribute(self, cls, name)
        return self._made[cls, name]

    def _run_by(self, access: Site) -> list[Definition]:
        """The project's properties and special methods that `a.b` or `a[b]` may run."""
        step, found = access.node, []
        assert isinstance(step, ast.Attribute | ast.Subscript)
        name, is_read = getattr(step, "attr", ""), isinstance(step.ctx, ast.Load)
        special = _SPECIAL_METHODS.get((type(step), type(step.ctx)), "")
        for cls in self._classes.all_of(access.file.resolve(step.value).instances):
            if definer := next((base for base in cls.lineage if name in base.names), None):
                methods = self._project.children_named(definer.definition, name)
                found += methods[:1] if is_read else methods[1:2]
            elif cls.has(special) and not (name and is_read and self.of(cls, name).own_stores):
                found += [method.definition for method in [cls.method(special)] if method]
        return list(dict.fromkeys(found))

    def stores_of(self, cls: Class) -> list[AttributeAccess]:
        """All that a class and its bases store through `self`, the bases' first."""
        lists = (each for base in reversed(cls.lineage) for each in self._by_name(base).values())
        return [access for each in lists for access in each if access.kind in ("store", "update")]

    def _find_in_class(self, cls: Class, name: str) -> list[AttributeAccess]:
        """The accesses in one class's own body. Only the methods that have the word are parsed."""
        is_named = cls.path in self._paths_with(name) or name in cls.names
        is_named = is_named or self._project.is_decorated(cls.definition)
        if not is_named:
            return []
        bodies, words = cls.file.parsed.bodies, {name, cls.spell(name)}
        methods = (m for m in cls.own_methods if any(bodies.may_have(m.node, w) for w in words))
        return [access for access in self._made_by(cls, methods) if access.name == name]

    def _paths_with(self, name: str) -> list[str]:
        return self._project.files_using(name)

    def _by_name(self, cls: Class) -> dict[str, list[AttributeAccess]]:
        if cls not in self._in_class:
            by_name = self._in_class[cls] = {}
            for access in self._made_by(cls, cls.own_methods):
                by_name.setdefault(access.name, []).append(access)
        return self._in_class[cls]

    def _made_by(self, cls: Class, methods: Iterable[Method]) -> Iterator[AttributeAccess]:
        """The accesses that a class's fields and some of its methods make."""
        for name, node in cls.fields.items():
            yield AttributeAccess("store", name, cls.file.site(node), node.value, field_of=cls)
        for method in methods:
            yield from self._in_method(method)

    def from_outside(self, cls: Class, name: str) -> Found[AttributeAccess]:
        family = {each.definition for each in (cls, *cls.subclasses)}
        paths = sorted(self._paths_with(name), key=lambda path: not self._may_know(path, cls))
        searched, found = nearest(paths, limits.FILES_FOR_AN_ATTRIBUTE), []
        for path in searched:
            for access, owner in self._not_through_self(path, name):
                holder = access.file.resolve(owner)
                if not family.isdisjoint((*holder.instances, *holder.classes)):
                    found.append(access)
                elif self._is_unresolved(access.file, owner) and self._may_know(path, cls):
                    found.append(replace(access, certain=False))
        return Found(tuple(found), searched.complete)

    def is_common(self, name: str) -> bool:
        """Whether a name has too many accesses from outside to ask whose each of them is."""
        counts = (len(self._not_through_self(path, name)) for path in self._paths_with(name))
        return any(total > limits.ACCESSES_OF_A_NAME for total in accumulate(counts))

    def _is_unresolved(self, file: File, owner: ast.expr) -> bool:
        holder = file.resolve(owner)
        makers = (name.partition("()")[0] for name in holder.library)
        is_from_worker = any(name in self._project.catalog.boundaries for name in makers)
        is_known = holder.instances or holder.classes or holder.modules
        return not is_known and (is_from_worker or (holder.unknown and not holder.library))

    def _may_know(self, path: str, cls: Class) -> bool:
        """Whether an object of unknown class in a file is worth taking for an instance."""
        homes = self._homes(cls)
        if path in homes or not homes.isdisjoint(self._project.imports(path)):
            return True
        return path in self._paths_of_workers

    @cached_property
    def _paths_of_workers(self) -> set[str]:
        return {entry.function.place.path for entry in self._project.crossings.workers}

    def _not_through_self(self, path: str, name: str) -> list[tuple[AttributeAccess, ast.expr]]:
        """A file's accesses to a name on any object but a method's own, each with that object."""
        if (path, name) not in self._in_file:
            file = self._files.get(path)
            found: list[tuple[AttributeAccess, ast.expr]] = []
            words = {name, "__" + name.rpartition("__")[2]}
            named = (node for word in words for node in file.scopes.with_word(word))
            around = (file.parent(n) if isinstance(n, ast.Constant) else n for n in named)
            for node in dict.fromkeys(around):
                if isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
                    found += self._outside_access(file.site(node), name)
            self._in_file[path, name] = sorted(found, key=lambda each: nodes.start(each[0].node))
        return self._in_file[path, name]

    def _outside_access(self, site: Site, name: str) -> Iterator[tuple[AttributeAccess, ast.expr]]:
        for kind, word, owner, value in _match(site):
            if not name.endswith(word):
                continue
            method = self._classes.method_around(site)
            key = nodes.mangle(word, method.owner.name) if method else word
            is_own = method and method in method.owner.own_methods and owner in method.self_loads
            if key == name and not is_own:
                yield AttributeAccess(kind, name, site, value), owner


def accesses_in(method: Method) -> list[AttributeAccess]:
    """What one method reads, sets and deletes on its own object, in source order."""
    file, found = method.file, []
    for load in method.self_loads:
        for node, _ in zip(file.ancestors(load), range(3), strict=False):
            for kind, word, owner, value in _match(file.site(node)):
                if owner is load:
                    is_written_out = isinstance(node, ast.Attribute)
                    name = nodes.mangle(word, method.owner.name) if is_written_out else word
                    found.append(AttributeAccess(kind, name, file.site(node), value, method))
    return found


def _match(site: Site) -> Iterator[tuple[AccessKind, str, ast.expr, ast.expr | None]]:
    """The access that a node is, if any: its kind, the name, the object and the value stored."""
    node, parent = site.node, site.parent
    if isinstance(node, ast.Call):
        yield from _match_call(node)
        return
    if isinstance(node, ast.Attribute) and node.attr != "__dict__":
        word, owner = node.attr, node.value
    elif isinstance(node, ast.Subscript) and (holder := _dict_owner(node.value)):
        word, owner = nodes.string(node.slice) or "", holder
    else:
        return
    if not word or (isinstance(parent, ast.AnnAssign) and not parent.value):
        return
    if isinstance(node.ctx, ast.Store):
        kind: AccessKind = "update" if isinstance(parent, ast.AugAssign) else "store"
        yield kind, word, owner, nodes.assigned_value(site.file, node)
    else:
        yield "read" if isinstance(node.ctx, ast.Load) else "delete", word, owner, None


def _match_call(call: ast.Call) -> Iterator[tuple[AccessKind, str, ast.expr, ast.expr | None]]:
    word, arguments = nodes.called_name(call), call.args
    # `patch.object(job, "run")` sets the attribute, and deletes it afterwards.
    kind = "store" if nodes.dotted(call.func).endswith("patch.object") else _BY_NAME.get(word)
    if nodes.is_dunder(word) and arguments and nodes.string(arguments[0]):
        arguments = [getattr(call.func, "value", call.func), *arguments]
    if kind and len(arguments) > 1 and (name := nodes.string(arguments[1])):
        value = arguments[2] if kind == "store" and len(arguments) > 2 else None
        yield kind, name, arguments[0], value


def _dict_owner(node: ast.expr) -> ast.expr | None:
    """`obj`, for `obj.__dict__` and `vars(obj)`."""
    match node:
        case ast.Attribute(owner, "__dict__") | ast.Call(ast.Name("vars"), [owner]):
            return owner
    return None
