"""A class of the project, with its lineage, methods, fields and slots."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from safeify.analysis.model import Definition
from safeify.catalog.classes import Base, BasePickling, ClassDecorator
from safeify.semantic import nodes
from safeify.semantic.files import File, Files, Site
from safeify.semantic.nodes import Def

CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "__attrs_post_init__")
PICKLING_METHODS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
COPYING_METHODS = (*PICKLING_METHODS, "__copy__", "__deepcopy__")
_NOT_FIELDS = ("ClassVar", "InitVar", "KW_ONLY")


@dataclass(frozen=True)
class Method:
    owner: Class
    node: Def

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def file(self) -> File:
        return self.owner.file

    @property
    def site(self) -> Site:
        return Site(self.file, self.node)

    @cached_property
    def self_name(self) -> str:
        return nodes.self_name(self.node) or "self"

    @cached_property
    def definition(self) -> Definition:
        return self.file.definition(self.node)

    @property
    def label(self) -> str:
        return f"`{self.owner.name}.{self.name}`"

    @property
    def is_constructor(self) -> bool:
        return self.name in CONSTRUCTORS

    def attribute(self, node: ast.AST | None) -> str | None:
        """The key in `__dict__`, if the node is an attribute of this method's `self`."""
        name = nodes.attribute_of(node, self.self_name)
        return name and nodes.mangle(name, self.owner.name)

    @cached_property
    def self_loads(self) -> list[ast.expr]:
        """Each mention of `self`, in nested functions too, and each `super()`."""
        parameters = nodes.positional(self.node)
        if not parameters or "staticmethod" in nodes.decorators(self.node):
            return []
        supers = [n for n in nodes.own_nodes(self.node) if nodes.called_name(n) == "super"]
        found = [*self.file.variable(parameters[0]).loads, *supers]
        return sorted((node for node in found if isinstance(node, ast.expr)), key=nodes.start)


class Class:
    """Its file is parsed only once its own code is asked about."""

    def __init__(self, classes: Classes, definition: Definition) -> None:
        self.classes = classes
        self.project = classes.files.project
        self.definition = definition
        self.name = definition.name
        self.path = definition.place.path
        self.names = self.project.members(definition)  # all that its own body binds

    def __repr__(self) -> str:
        return f"<class {self.path}:{self.definition.symbol}>"

    @property
    def file(self) -> File:
        return self.classes.files.get(self.path)

    @cached_property
    def node(self) -> ast.ClassDef:
        node = self.project.node(self.definition)
        assert isinstance(node, ast.ClassDef), self.definition
        return node

    # --- The hierarchy

    @cached_property
    def lineage(self) -> list[Class]:
        """Itself and its bases in the project, in the order of look-up."""
        return self.classes.all_of(self.project.mro(self.definition))

    @cached_property
    def subclasses(self) -> list[Class]:
        return self.classes.all_of(self.project.subclasses(self.definition))

    @cached_property
    def relatives(self) -> list[Class]:
        """The classes whose methods may run on one of its instances."""
        return list(dict.fromkeys(b for each in (self, *self.subclasses) for b in each.lineage))

    @cached_property
    def library_bases(self) -> list[str]:
        """Their canonical names, with "?" for a base that could not be resolved."""
        return [
            base if isinstance(base, str) else "collections.namedtuple"
            for base in self.project.mro(self.definition)
            if isinstance(base, str) or base.kind == "factory"
        ]

    @cached_property
    def base_entries(self) -> list[Base | None]:
        """What the catalog says of each of its library bases."""
        return [self.project.catalog.base(name) for name in self.library_bases]

    @property
    def inherited_pickling(self) -> BasePickling:
        """The least obliging way in which one of its library bases is pickled."""
        ways = {entry.pickling if entry else "unknown" for entry in self.base_entries}
        order: tuple[BasePickling, ...] = ("discards", "bypasses", "unknown", "restores")
        return next((way for way in order if way in ways), "plain")

    @property
    def is_exception(self) -> bool:
        return any(entry and entry.is_exception for entry in self.base_entries)

    # --- Members

    def has(self, *names: str) -> bool:
        """Whether it or one of its bases in the project binds one of some names. No parse."""
        return any(not each.names.isdisjoint(names) for each in self.lineage)

    @cached_property
    def members(self) -> dict[str, ast.stmt]:
        """The statement that binds each name in its own body. For a property, the getter."""
        found: dict[str, ast.stmt] = {}
        for node in nodes.own_nodes(self.node):
            if isinstance(node, Def | ast.ClassDef):
                accessors = (f"{node.name}.setter", f"{node.name}.deleter")
                if not any(nodes.dotted(item) in accessors for item in node.decorator_list):
                    found[nodes.mangle(node.name, self.name)] = node
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    if isinstance(target, ast.Name):
                        found[nodes.mangle(target.id, self.name)] = node
        return found

    def member(self, name: str) -> ast.stmt | None:
        return self.members.get(name) if name in self.names else None

    def definer(self, name: str, after: Class | None = None) -> Class | None:
        """The class whose member an instance gets; with `after`, the one that `super()` gets."""
        start = self.lineage.index(after) + 1 if after in self.lineage else 0
        return next((each for each in self.lineage[start:] if each.member(name)), None)

    def method(self, name: str, after: Class | None = None) -> Method | None:
        owner = self.definer(name, after)
        return owner.own_method(name) if owner else None

    def own_method(self, name: str) -> Method | None:
        node = self.member(name)
        return self.method_of(node) if isinstance(node, Def) else None

    def method_of(self, node: Def) -> Method:
        return self._methods[node]

    @cached_property
    def _methods(self) -> dict[Def, Method]:
        return {n: Method(self, n) for n in nodes.own_nodes(self.node) if isinstance(n, Def)}

    @cached_property
    def own_methods(self) -> list[Method]:
        """Those in its own body that take an instance."""
        unbound = {"staticmethod", "classmethod"}
        return [
            m for node, m in self._methods.items() if unbound.isdisjoint(nodes.decorators(node))
        ]

    def methods(self) -> Iterator[Method]:
        """Its own and all that it inherits, the overridden ones too."""
        for each in self.lineage:
            yield from each.own_methods

    def chain(self, name: str) -> list[Method]:
        """A method, and the inherited ones that it goes on to call."""
        found = []
        method = self.method(name)
        while method:
            found.append(method)
            method = self.method(name, method.owner) if nodes.delegates(method.node) else None
        return found

    def callee(self, method: Method, node: ast.AST | None) -> Method | None:
        """The method of the same object that a call in a method runs."""
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
            return None
        name, receiver = node.func.attr, node.func.value
        if attribute := method.attribute(node.func):
            return self.method(attribute)
        if nodes.called_name(receiver) == "super":
            return self.method(name, after=method.owner)
        word = nodes.last_name(receiver)
        bases = [base for base in self.lineage if base.name == word and base is not method.owner]
        is_on_self = node.args and nodes.is_name(node.args[0], method.self_name)
        return bases[0].method(name) if bases and is_on_self else None

    def spell(self, attribute: str) -> str:
        """An attribute as this class's own methods write it: `__id` for `_Job__id`."""
        private = attribute.removeprefix(f"_{self.name.lstrip('_')}")
        return private if nodes.mangle(private, self.name) == attribute else attribute

    # --- Dataclasses and slots

    @cached_property
    def _generated(self) -> tuple[ClassDecorator, ast.expr] | None:
        known = self.project.catalog.class_decorators
        for node in self.node.decorator_list if self.project.is_decorated(self.definition) else ():
            function = node.func if isinstance(node, ast.Call) else node
            for name in self.file.resolve(function).library:
                if name in known:
                    return known[name], node
        return None

    @property
    def generator(self) -> str | None:
        """`dataclass` or `attrs`, if a decorator writes its `__init__`."""
        return self._generated[0].style if self._generated else None

    def option(self, name: str) -> object:
        """A constant option of that decorator, such as `slots`, or its default."""
        if not self._generated:
            return None
        entry, node = self._generated
        value = nodes.keyword(node, name) if isinstance(node, ast.Call) else None
        return value.value if isinstance(value, ast.Constant) else getattr(entry, name, None)

    @property
    def has_generated_slots(self) -> bool:
        return bool(self.option("slots"))

    @property
    def is_frozen(self) -> bool:
        return any(each.option("frozen") for each in self.lineage)

    @cached_property
    def fields(self) -> dict[str, ast.Assign | ast.AnnAssign]:
        """The dataclass or attrs fields that it declares."""
        found: dict[str, ast.Assign | ast.AnnAssign] = {}
        for node in self.node.body if self.generator else ():
            if isinstance(node, ast.AnnAssign):
                annotation = ast.unparse(node.annotation)
                if not any(word in annotation for word in _NOT_FIELDS):
                    found[nodes.mangle(nodes.dotted(node.target), self.name)] = node
            elif isinstance(node, ast.Assign) and self.declares_field(node.value):
                found[nodes.mangle(nodes.dotted(node.targets[0]), self.name)] = node
        return found

    def declares_field(self, value: ast.AST | None) -> bool:
        """Whether a value is a call such as `field(...)`."""
        return self.project.catalog.effects.method("declares-field", nodes.called_name(value))

    def factory_of(self, value: ast.AST | None) -> ast.expr | None:
        """The function that makes a field's default."""
        if not (isinstance(value, ast.Call) and self.declares_field(value)):
            return None
        if nodes.called_name(value) == "Factory" and value.args and not value.keywords:
            return value.args[0]
        named = nodes.keyword(value, "default_factory") or nodes.keyword(value, "factory")
        return named or self.factory_of(nodes.keyword(value, "default"))

    @cached_property
    def own_slots(self) -> list[str] | None:
        """Empty if it declares none, and None if they are computed."""
        if self.has_generated_slots:
            return list(self.fields)
        names = self._declared_slots
        return names and [nodes.mangle(n, self.name) for n in names if not nodes.is_dunder(n)]

    @cached_property
    def _declared_slots(self) -> list[str] | None:
        node = self.member("__slots__")
        if not isinstance(node, ast.Assign | ast.AnnAssign) or not node.value:
            return []
        try:
            value = ast.literal_eval(node.value)
            names = [value] if isinstance(value, str) else list(value)
        except (ValueError, TypeError):
            return None
        return sorted(names) if isinstance(value, set) else names

    @property
    def has_slots(self) -> bool:
        return any(each.own_slots != [] for each in self.lineage)

    @property
    def has_dict(self) -> bool:
        """Whether its instances have a `__dict__`."""
        return any(entry is None or entry.has_dict for entry in self.base_entries) or any(
            "__dict__" in (each._declared_slots or ())
            if each.member("__slots__")
            else not each.has_generated_slots
            for each in self.lineage
        )


class Classes:
    """Makes each class once."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self._made: dict[Definition, Class] = {}
        self.method_around = cache(self._method_around)

    def of(self, definition: Definition) -> Class:
        if definition not in self._made:
            self._made[definition] = Class(self, definition)
        return self._made[definition]

    def all_of(self, definitions: Iterable[Definition | str]) -> list[Class]:
        """Those that a `class` statement of the project defines."""
        return [self.of(d) for d in definitions if not isinstance(d, str) and d.kind == "class"]

    def definition_around(self, code: Definition | None) -> Definition | None:
        """The innermost class that some code is or is in. Nothing is parsed."""
        while code and code.kind != "class":
            code = self.files.project.enclosing(code)
        return code

    def _method_around(self, site: Site) -> Method | None:
        """The innermost method that is, or holds, a node."""
        file = site.file
        for node in (site.node, *file.ancestors(site.node)):
            if isinstance(node, Def):
                holders = (n for n in file.ancestors(node) if isinstance(n, ast.ClassDef | Def))
                if isinstance(owner := next(holders, None), ast.ClassDef):
                    return self.of(file.definition(owner)).method_of(node)
        return None
