"""How one global reaches a worker: what the parent sends, and what the worker does with it."""

from __future__ import annotations

import ast
import builtins
import itertools
import keyword
from collections.abc import Iterable
from dataclasses import dataclass, field

from safeify.analysis.model import Definition
from safeify.catalog.startup import Container
from safeify.rewrite.edits import InsertAfter, ref
from safeify.rewrite.edits.startup import COLLECTED, Value, tuple_of
from safeify.rules.diagnosis import Refused
from safeify.rules.startup.absence import (
    declaration,
    is_bound,
    is_deleted_after_import,
    may_be_none,
)
from safeify.rules.startup.sendable import check_sendable, copy_doubts, import_doubts, is_plain_data
from safeify.rules.startup.spelling import Speller, Spelling
from safeify.rules.startup.workers import Launch, Workers, is_definition
from safeify.semantic import nodes
from safeify.semantic.classes import Class
from safeify.semantic.files import Site
from safeify.semantic.globals import ANY_NAME, Access
from safeify.semantic.model import Model
from safeify.semantic.references import Global
from safeify.semantic.types import Types
from safeify.semantic.values import first_key

_DESCRIPTORS = frozenset({"staticmethod", "classmethod", "property"})
_DISPLAYS: dict[type, str] = {
    ast.List: "builtins.list",
    ast.ListComp: "builtins.list",
    ast.Dict: "builtins.dict",
    ast.DictComp: "builtins.dict",
    ast.Set: "builtins.set",
    ast.SetComp: "builtins.set",
}


@dataclass(frozen=True)
class Need:
    """A global that the workers of one launch lack."""

    variable: Global
    in_place: bool  # its object was changed, and other names or holders may have that object
    writes: tuple[Access, ...]
    reads: tuple[Access, ...]


def public_name(model: Model, read: Access) -> Global:
    """The variable of a read's object: `cfg` rather than `__C`, if it is read by that name."""
    named = model.globals.references.origin(read.binding)
    return named if model.globals.root(named) == (read.origin, ()) else read.origin


@dataclass
class Transfer:
    """A part of an initializer."""

    values: list[Value] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    rebinds: list[str] = field(default_factory=list)
    spellings: list[Spelling] = field(default_factory=list)
    # The code that makes a value out of date, if it runs before the last worker starts.
    spoilers: list[Site] = field(default_factory=list)
    is_late: bool = False  # its values cannot be written where the workers are made
    may_be_large: bool = False
    is_plain: bool = False  # it is small, surely pickles, and workers only read it
    doubt: str | None = None
    subject: str = ""  # what it hands over, for a docstring
    declarations: list[InsertAfter] = field(default_factory=list)
    variable: Global | None = None  # if all that it does is to bind this global of its module


class Transfers:
    """Plans the transfers of one initializer, and keeps its parameters' names apart."""

    def __init__(self, workers: Workers, launch: Launch, speller: Speller) -> None:
        self.workers = workers
        self.launch = launch
        self.speller = speller
        self._model = workers.model
        self._globals = workers.model.globals
        self._taken = {COLLECTED}
        # A value's code where the workers are made, if a local variable hides its name there.
        self.at_launch: dict[str, str] = {}
        self._sent: dict[str, Value] = {}
        self._hidden: set[str] = set()

    def parameter(self, wanted: str, *avoided: str) -> str:
        """A free name for a parameter. It hides nothing that the initializer's body may use."""
        name, file = wanted.strip("_") or "value", self.speller.file
        name = name.lower() if name.isupper() else name
        numbered = (f"parent_{name}_{number}" for number in itertools.count(2))
        return self._reserve(
            each
            for each in itertools.chain([name, f"parent_{name}"], numbered)
            if each.isidentifier()
            and not (keyword.iskeyword(each) or hasattr(builtins, each) or each in avoided)
            and not file.global_named(each).bindings
        )

    def _reserve(self, names: Iterable[str]) -> str:
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def of(self, need: Need) -> Transfer:
        """Raises `Refused`."""
        transfer = Transfer()
        if need.in_place and self._globals.kind(need.variable) == "import":
            raise Refused(
                f"`{need.variable.name}` is a library's own object", "set it up in an initializer"
            )
        if not need.in_place:
            self._rebind(transfer, need.variable)
            transfer.is_plain = is_plain_data(self.workers, need.variable)
        elif not self._refill(transfer, need):
            self._rebind(transfer, need.variable)
            if holder := self._holder(need.variable):
                name = need.variable.name
                transfer.doubt = f"{holder.where} keeps the `{name}` that was made on import"
            self._rebind_other_names(transfer, need, every=True)
        else:
            self._rebind_other_names(transfer, need, every=False)
        transfer.subject = transfer.subject or f"`{public_name(self._model, need.reads[0]).name}`"
        if len(transfer.body) > 1:
            transfer.variable = None
        doubts = [
            *(spelling.doubt for spelling in transfer.spellings),
            *copy_doubts(self.workers, need.reads, need.in_place),
            *import_doubts(self.workers, self.launch, need.variable),
        ]
        transfer.doubt = transfer.doubt or next(filter(None, doubts), None)
        return transfer

    # --- A new object under the old name

    def _rebind(self, transfer: Transfer, variable: Global) -> None:
        writes = [write for write in self._globals.writes(variable) if write.kind == "bind"]
        for write in writes:
            if is_definition(write.node) and not self.workers.order.runs_on_import(write.site):
                if isinstance(write.node, ast.alias):
                    reason = f"{write.site.where} imports it, and pickle cannot send a module"
                    raise Refused(reason, "import it in the functions that use it")
                raise Refused(
                    f"{write.site.where} defines it, and pickle sends only its name",
                    f"give `{variable.name}` one definition, outside the guard",
                )
        origin = self._globals.references.origin(variable)
        check_sendable(self.workers, self.launch, origin if len(writes) < 2 else variable)
        sites = [write.site for write in writes]
        transfer.spoilers += sites
        transfer.may_be_large |= not self._globals.is_immutable(variable)
        is_own = variable.path == self.speller.file.path
        if not is_own and self._send_all_settings(transfer, variable, writes):
            return
        target = self._spell(transfer, self.speller.variable(variable))
        if target == variable.name:
            transfer.rebinds.append(variable.name)
        is_named, kind = target == variable.name, self._type_of(variable)
        if is_bound(self.workers, self.workers.site(self.launch), variable):
            source = self._source(transfer, variable, sites) or target
            transfer.body.append(f"{target} = {self._send(transfer, source, variable.name, kind)}")
            transfer.variable = variable if is_named and not transfer.doubt else None
        elif is_named and (default := declaration(self.workers, variable)):
            transfer.declarations.append(default)
            self._assign(transfer, target, variable.name)
        elif is_named and not may_be_none(self.workers, variable):
            parameter = self._send(transfer, f'globals().get("{target}")', target)
            transfer.body.append(f"if {parameter} is not None:\n    {target} = {parameter}")
        else:
            namespace = (
                "globals()" if is_own else f"vars({self.speller.module(variable.path).code})"
            )
            self._assign_if_present(transfer, namespace, target, variable.name)
            if is_deleted_after_import(self.workers, variable):
                error = "NameError" if is_own else "AttributeError"
                quietly = f"with {ref('contextlib.suppress')}({error}):"
                transfer.body[-1] += f"\nelse:\n    {quietly}\n        del {target}"

    def _source(self, transfer: Transfer, variable: Global, binds: list[Site]) -> str | None:
        """The name that `from ... import` gave its object, if the parent never has another."""
        in_worker = self._model.calls.runs_in(self.workers.site(self.launch).inside).worker
        if in_worker or len(binds) != 1 or not self.workers.order.runs_on_import(binds[0]):
            return None
        return self._spell(transfer, self.speller.variable(variable, by_any_name=True))

    def _send_all_settings(
        self, transfer: Transfer, variable: Global, writes: list[Access]
    ) -> bool:
        """A module whose names in capitals are set from a file has them all sent, read or not."""
        if not (variable.name.isupper() and any(w.binding.name == ANY_NAME for w in writes)):
            return False
        names = filter(str.isupper, self.workers.project.global_kinds(variable.path))
        settings = [Global(variable.path, name) for name in sorted(names)]
        try:
            for each in settings:
                check_sendable(self.workers, self.launch, each)
        except Refused:
            return False
        if not all(map(self._is_a_value, settings)):
            return False
        module = self._spell(transfer, self.speller.module(variable.path))
        code = f"{{k: v for k, v in vars({module}).items() if k.isupper()}}"
        parameter = self._send(transfer, code, f"{module.rpartition('.')[2]}_values")
        transfer.body.append(f"vars({module}).update({parameter})")
        transfer.subject = f"`{module}`"
        transfer.spoilers += [w.site for each in settings for w in self._globals.writes(each)]
        return True

    def _is_a_value(self, variable: Global) -> bool:
        """Whether a copy may take the place of its object, which other modules may hold."""
        writes = self._globals.writes(variable)
        is_changed = any(write.is_change for write in writes) or not writes.complete
        made = [each.resolve() for each in self._values(variable) if each]
        is_one = any(each.instances or "builtins.object()" in each.library for each in made)
        return not (is_changed or is_one)

    def _rebind_other_names(self, transfer: Transfer, need: Need, *, every: bool) -> None:
        """Workers may know the object, or a part that is replaced, by a name of their own."""
        for binding in dict.fromkeys(read.binding for read in need.reads):
            is_part = self._globals.root(self._globals.references.origin(binding))[1]
            if binding != need.variable and (every or is_part):
                self._rebind(transfer, binding)

    def _holder(self, variable: Global) -> Site | None:
        """A place that stores the object on import, other than under a global name."""
        file = self._model.file(variable.path)
        for binder in self._globals.binders(variable):
            for use in self._model.uses(file.site(binder), parts=False):
                is_kept = use.kind in ("store", "escape") and use.value.is_itself
                alias = use.site.file.assigned_variable(use.site.node)
                is_alias = alias is not None and alias.is_global
                if is_kept and not is_alias and self.workers.order.runs_on_import(use.when):
                    return use.when
        return None

    def _spell(self, transfer: Transfer, spelling: Spelling) -> str:
        transfer.spellings.append(spelling)
        site, first = self.workers.site(self.launch), spelling.code.partition(".")[0]
        self._taken.add(first)
        if not site.file.scopes.lookup(first, site.file.scopes.around(site.node)).is_global:
            self.at_launch[spelling.code] = f'globals()["{first}"]' + spelling.code[len(first) :]
            self._hidden.add(first)
        return spelling.code

    def _send(self, transfer: Transfer, code: str, name: str, kind: str | None = None) -> str:
        names = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name))
        transfer.is_late |= code not in self.at_launch and any(n.id in self._hidden for n in names)
        if code not in self._sent:
            self._sent[code] = Value(self.parameter(name), code, kind)
        transfer.values.append(self._sent[code])
        return transfer.values[-1].parameter

    def _assign(self, transfer: Transfer, target: str, name: str, kind: str | None = None) -> None:
        transfer.body.append(f"{target} = {self._send(transfer, target, name, kind)}")

    def _assign_if_present(
        self, transfer: Transfer, namespace: str, target: str, name: str
    ) -> None:
        """Send a tuple of the value, which is empty while there is none."""
        code = f'{tuple_of([target])} if "{name}" in {namespace} else ()'
        parameter = self._send(transfer, code, f"maybe_{name.strip('_')}")
        transfer.body.append(f"if {parameter}:\n    {target} = {parameter}[0]")

    def _type_of(self, variable: Global) -> str | None:
        """Its annotation or evident type, if the initializer's module can write that."""
        file, home = self._model.file(variable.path), self.speller.file
        kind = Types(file, self._model.files).of_variable(file.global_named(variable.name))
        line = self.workers.site(self.launch).line
        for node in ast.walk(kind) if kind else ():
            if isinstance(node, ast.Name):
                bindings = file.global_named(node.id).bindings
                is_early = file is home and all(
                    file.runs_on_import(each) and nodes.end(each)[0] < line for each in bindings
                )
                if not (is_early if bindings else hasattr(builtins, node.id)):
                    return None
        return ast.unparse(kind) if kind else None

    # --- New contents for the old object

    def _refill(self, transfer: Transfer, need: Need) -> bool:
        """False if the object's kind is not known well enough."""
        variable = need.variable
        container, cls = self.container(variable), self._class_of(variable)
        rebound = (w for w in self._globals.writes(variable) if w.kind == "bind")
        is_replaced = not all(self.workers.order.runs_on_import(w.site) for w in rebound)
        if not (container or cls) or not self._is_bound_on_import(variable):
            return False
        # If the name has been given another object since, workers have the old one by theirs.
        named = need.reads[0].binding if is_replaced else public_name(self._model, need.reads[0])
        spelling = self.speller.variable(named, by_any_name=not is_replaced)
        if cls and not container and (keys := self._attributes(need, cls)):
            self._set_attributes(transfer, need, cls, self._spell(transfer, spelling), keys)
        elif container or (cls and self._globals.kind(variable) != "class" and not cls.has_slots):
            check_sendable(self.workers, self.launch, variable)
            self._fill(transfer, need, container, self._spell(transfer, spelling))
            # The parts that the parent left alone are replaced by copies too.
            reads = [read for read, _ in self.workers.reads(self.launch) if read.origin == variable]
            transfer.doubt = next(copy_doubts(self.workers, reads, in_place=True), None)
        elif self._globals.kind(variable) == "class":
            raise Refused(
                f"the attributes of `{variable.name}` are set and read by computed names",
                "keep the settings in an instance or a dict",
            )
        else:
            return False
        transfer.may_be_large = True
        return True

    def _is_bound_on_import(self, variable: Global) -> bool:
        file = self._model.file(variable.path)
        return any(map(file.runs_on_import, self._globals.binders(variable)))

    def _fill(self, transfer: Transfer, need: Need, kind: Container | None, target: str) -> None:
        """Under fork the argument is the very object, so each form must then change nothing."""
        name, refill = (
            public_name(self._model, need.reads[0]).name,
            kind.refill if kind else "attributes",
        )
        removes = any(write.kind == "remove" for write in self._globals.writes(need.variable))
        removes |= self._grows_on_import(need.variable)
        if refill == "attributes" and kind:
            # Its parts may refer back to it, and a pickle of its `__dict__` leaves that one empty.
            parameter = self._send(transfer, target, name)
            transfer.body.append(f"vars({target}).update(vars({parameter}))")
            return
        if refill == "attributes":
            parameter = self._send(transfer, f"vars({target})", name)
            transfer.body.append(f"vars({target}).update({parameter})")
            return
        if kind and kind.copy:
            parameter = self._send(transfer, f"{kind.copy}({target})", name)
            transfer.spoilers += [read.site for read in self._mentions(need.variable)]
        else:
            parameter = self._send(transfer, target, name, self._type_of(need.variable))
        if refill in ("slice", "overwrite"):
            steps = [f"{target}[:] = {parameter}"]
        else:
            steps = [f"{target}.clear()"] if removes or refill != "update" else []
            steps.append(f"{target}.{refill.removeprefix('clear-')}({parameter})")
        if (cls := self._class_of(need.variable)) and cls.has_dict:
            steps.append(f"vars({target}).update(vars({parameter}))")
        if cls or len(steps) > 1 or refill == "overwrite":
            steps = ["\n    ".join([f"if {parameter} is not {target}:", *steps])]
        transfer.body += steps

    def _grows_on_import(self, variable: Global) -> bool:
        """Whether a worker's import may put in what the parent adds only after the start."""
        order, site = self.workers.order, self.workers.site(self.launch)
        changes = (write.site for write in self._globals.writes(variable) if write.is_change)
        return any(
            any(order.is_on_import(c) for each in order.frames(change).values() for c in each)
            and order.precedes(site, change)
            for change in changes
        )

    def _mentions(self, variable: Global) -> list[Access]:
        references = self._globals.references.to(variable)
        return [Access("read", variable, variable, (), each.site) for each in references]

    def _attributes(self, need: Need, cls: Class) -> list[str]:
        """The attributes to send one by one. None of them, if the whole `__dict__` must go."""
        is_class = self._globals.kind(need.variable) == "class"
        keys = [first_key(write.part) for write in need.writes]
        if None in keys and is_class:
            keys = [first_key(read.part) for read in need.reads if read.part[:1] != ("",)]
        names = list(dict.fromkeys(key for key in keys if key and key.isidentifier()))
        is_plain = is_class or not (cls.has("__setattr__", "__getattr__") or cls.is_frozen)
        is_plain &= not any(isinstance(self._member(cls, name), nodes.Def) for name in names)
        if not is_class:
            is_plain &= all(self._always_has(cls, name) for name in names)
        return names if is_plain and len(names) == len(set(keys)) else []

    def _member(self, cls: Class, name: str) -> ast.stmt | None:
        definer = cls.definer(name)
        return definer.member(name) if definer else None

    def _always_has(self, cls: Class, name: str) -> bool:
        has_default = getattr(self._member(cls, name), "value", None) is not None
        return has_default or self._model.attribute(cls, name).always_set

    def _set_attributes(
        self, transfer: Transfer, need: Need, cls: Class, owner: str, names: list[str]
    ) -> None:
        variable, is_class = need.variable, self._globals.kind(need.variable) == "class"
        transfer.subject = f"`{owner}.{names[0]}`" if len(names) == 1 else ""
        for name in names:
            check_sendable(self.workers, self.launch, variable, name)
            writes = [
                write
                for write in self._globals.writes(variable)
                if len(write.part) < 2 and first_key(write.part) in (name, None)
            ]
            transfer.spoilers += [write.site for write in writes]
            values = (getattr(write.site.statement, "value", None) for write in writes)
            if is_class and not _DESCRIPTORS.isdisjoint(map(nodes.called_name, values)):
                reason = f"`{variable.name}.{name}` is a descriptor, which pickle cannot carry"
                raise Refused(reason, "set it in an initializer")
            stores = [w.site for w in writes if getattr(w.site.parent, "attr", None) == name]
            has_default = getattr(self._member(cls, name), "value", None) is not None
            is_there = not any(write.kind == "remove" for write in writes) and (
                has_default
                or not is_class
                or self.workers.order.always_precedes(stores, self.workers.site(self.launch))
            )
            for each in [owner, *self._subclasses_set(transfer, cls, writes if is_class else [])]:
                if is_there:
                    self._assign(transfer, f"{each}.{name}", name)
                else:
                    self._assign_if_present(transfer, f"dir({each})", f"{each}.{name}", name)

    def _subclasses_set(self, transfer: Transfer, cls: Class, writes: list[Access]) -> list[str]:
        """Those that a class method's `cls` may be, and that so get an attribute of their own."""
        receivers = {each for write in writes for each in write.site.resolve().classes}
        variables = sorted(
            Global(each.place.path, each.symbol) for each in receivers - {cls.definition}
        )
        if odd := next((each.name for each in variables if not each.name.isidentifier()), None):
            raise Refused(f"it is set on `{odd}` too", "set it in an initializer")
        return [
            self._spell(transfer, self.speller.variable(v, by_any_name=True)) for v in variables
        ]

    def _values(self, variable: Global) -> list[Site | None]:
        """What its module gives it on import. None stands for a value that is not written out."""
        file = self._model.file(variable.path)
        binders = filter(file.runs_on_import, self._globals.binders(variable))
        values = (nodes.assigned_value(file, node) for node in binders)
        return [file.site(value) if value else None for value in values]

    def container(self, variable: Global) -> Container | None:
        """The catalog's entry for its object, if every value that it is given has the same."""
        containers, found = self.workers.project.catalog.containers, []
        for value in self._values(variable):
            names = [_DISPLAYS.get(type(value and value.node), "")]
            if value and isinstance(value.node, ast.Call):
                resolved = value.resolve()
                names += [*value.file.callee(value.node).library]
                names += [name.removesuffix("()") for name in resolved.library]
                classes = self._model.classes.all_of(resolved.instances)
                names += [base for cls in classes for base in cls.library_bases]
            found.append(next(filter(None, map(containers.get, names)), None))
        return found[0] if len(set(found)) == 1 else None

    def _class_of(self, variable: Global) -> Class | None:
        """The project's class that it is, or that it is an instance of."""
        project = self.workers.project
        classes: Iterable[Definition]
        if self._globals.kind(variable) == "class":
            classes = project.children_named(project.module(variable.path), variable.name)
        else:
            values = self._values(variable)
            classes = {cls for each in values if each for cls in each.resolve().instances}
        found = self._model.classes.all_of(classes)
        return found[0] if len(found) == 1 else None
