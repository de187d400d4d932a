"""Hands over a global that the parent changed in place: the worker's object gets new contents."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from safeify.analysis.model import Definition
from safeify.catalog.startup import Container
from safeify.rules.diagnosis import Refused
from safeify.rules.startup.sendable import check_sendable, copy_doubts
from safeify.rules.startup.transfers import Need, Transfer, Transfers, public_name, values_on_import
from safeify.semantic import nodes
from safeify.semantic.classes import Class
from safeify.semantic.globals import Access
from safeify.semantic.references import Global
from safeify.semantic.values import first_key

_DESCRIPTORS = frozenset({"staticmethod", "classmethod", "property", "partialmethod"})
_DISPLAYS: dict[type, str] = {
    ast.List: "builtins.list",
    ast.ListComp: "builtins.list",
    ast.Dict: "builtins.dict",
    ast.DictComp: "builtins.dict",
    ast.Set: "builtins.set",
    ast.SetComp: "builtins.set",
}


class Refiller:
    def __init__(self, planner: Transfers) -> None:
        self._planner, self._speller = planner, planner.speller
        self._workers, self._launch = planner.workers, planner.launch
        self._model, self._globals = planner.workers.model, planner.workers.model.globals

    def refill(self, transfer: Transfer, need: Need) -> bool:
        """False if the object's kind is not known well enough."""
        variable = need.variable
        container, cls = self._container(variable), self._class_of(variable)
        rebound = (w for w in self._globals.writes(variable) if w.kind == "bind")
        is_replaced = not all(self._workers.order.runs_on_import(w.site) for w in rebound)
        if not (container or cls) or not values_on_import(self._model, variable):
            return False
        # If the name has been given another object since, workers have the old one by theirs.
        named = need.reads[0].binding if is_replaced else public_name(self._model, need.reads[0])
        spelling = self._speller.variable(named, by_any_name=not is_replaced)
        if cls and not container and (keys := self._attributes(need, cls)):
            self._set_attributes(transfer, need, cls, self._planner.spell(transfer, spelling), keys)
        elif container or (cls and self._globals.kind(variable) != "class" and not cls.has_slots):
            check_sendable(self._workers, self._launch, variable)
            self._fill(transfer, need, container, self._planner.spell(transfer, spelling))
            # The parts that the parent left alone are replaced by copies too.
            reads = [
                read for read, _ in self._workers.reads(self._launch) if read.origin == variable
            ]
            transfer.doubt = next(copy_doubts(self._workers, reads, in_place=True), None)
        elif self._globals.kind(variable) == "class":
            raise Refused(
                f"the attributes of `{variable.name}` are set and read by computed names",
                "keep the settings in an instance or a dict",
            )
        else:
            return False
        transfer.may_be_large = True
        return True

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
            parameter = self._planner.send(transfer, target, name)
            transfer.body.append(f"vars({target}).update(vars({parameter}))")
            return
        if refill == "attributes":
            parameter = self._planner.send(transfer, f"vars({target})", name)
            transfer.body.append(f"vars({target}).update({parameter})")
            return
        if kind and kind.copy:
            parameter = self._planner.send(transfer, f"{kind.copy}({target})", name)
            transfer.spoilers += [each.site for each in self._globals.references.to(need.variable)]
        else:
            parameter = self._planner.send(
                transfer, target, name, self._planner.type_of(need.variable)
            )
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
        order, site = self._workers.order, self._workers.site(self._launch)
        changes = (write.site for write in self._globals.writes(variable) if write.is_change)
        return any(
            any(order.is_on_import(c) for each in order.frames(change).values() for c in each)
            and order.precedes(site, change)
            for change in changes
        )

    def _attributes(self, need: Need, cls: Class) -> list[str]:
        """The attributes to send one by one. None of them, if the whole `__dict__` must go."""
        is_class = self._globals.kind(need.variable) == "class"
        keys = [first_key(write.part) for write in need.writes]
        if None in keys and is_class:
            keys = [first_key(read.part) for read in need.reads if read.part[:1] != ("",)]
        names = list(dict.fromkeys(key for key in keys if key and key.isidentifier()))
        is_plain = is_class or not (cls.has("__setattr__", "__getattr__") or cls.is_frozen)
        is_plain &= not any(isinstance(_member(cls, name), nodes.Def) for name in names)
        if not is_class:
            is_plain &= all(self._always_has(cls, name) for name in names)
        return names if is_plain and len(names) == len(set(keys)) else []

    def _always_has(self, cls: Class, name: str) -> bool:
        has_default = getattr(_member(cls, name), "value", None) is not None
        return has_default or self._model.attribute(cls, name).always_set

    def _set_attributes(
        self, transfer: Transfer, need: Need, cls: Class, owner: str, names: list[str]
    ) -> None:
        variable, is_class = need.variable, self._globals.kind(need.variable) == "class"
        transfer.subject = f"`{owner}.{names[0]}`" if len(names) == 1 else ""
        for name in names:
            check_sendable(self._workers, self._launch, variable, name)
            writes = [
                write
                for write in self._globals.writes(variable)
                if len(write.part) < 2 and first_key(write.part) in (name, None)
            ]
            transfer.spoilers += [write.site for write in writes]
            values = (getattr(write.site.statement, "value", None) for write in writes)
            if is_class and any(map(is_descriptor, values)):
                reason = f"`{variable.name}.{name}` is a descriptor, which pickle cannot carry"
                raise Refused(reason, "set it in an initializer")
            stores = [w.site for w in writes if getattr(w.site.parent, "attr", None) == name]
            has_default = getattr(_member(cls, name), "value", None) is not None
            is_there = not any(write.kind == "remove" for write in writes) and (
                has_default
                or not is_class
                or self._workers.order.always_precedes(stores, self._workers.site(self._launch))
            )
            for each in [owner, *self._subclasses_set(transfer, cls, writes if is_class else [])]:
                if is_there:
                    self._planner.assign(transfer, f"{each}.{name}", name)
                else:
                    self._planner.assign_if_present(
                        transfer, f"dir({each})", f"{each}.{name}", name
                    )

    def _subclasses_set(self, transfer: Transfer, cls: Class, writes: list[Access]) -> list[str]:
        """Those that a class method's `cls` may be, and that so get an attribute of their own."""
        receivers = {each for write in writes for each in write.site.resolve().classes}
        variables = sorted(
            Global(each.place.path, each.symbol) for each in receivers - {cls.definition}
        )
        if odd := next((each.name for each in variables if not each.name.isidentifier()), None):
            raise Refused(f"it is set on `{odd}` too", "set it in an initializer")
        return [
            self._planner.spell(transfer, self._speller.variable(v, by_any_name=True))
            for v in variables
        ]

    def _container(self, variable: Global) -> Container | None:
        """The catalog's entry for its object, if every value that it is given has the same."""
        containers, found = self._workers.project.catalog.containers, []
        for value in values_on_import(self._model, variable):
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
        project = self._workers.project
        classes: Iterable[Definition]
        if self._globals.kind(variable) == "class":
            classes = project.children_named(project.module(variable.path), variable.name)
        else:
            values = values_on_import(self._model, variable)
            classes = {cls for each in values if each for cls in each.resolve().instances}
        found = self._model.classes.all_of(classes)
        return found[0] if len(found) == 1 else None


def is_descriptor(value: ast.AST | None) -> bool:
    return nodes.called_name(value) in _DESCRIPTORS


def _member(cls: Class, name: str) -> ast.stmt | None:
    definer = cls.definer(name)
    return definer.member(name) if definer else None
