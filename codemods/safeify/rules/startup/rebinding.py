"""Hands over one global. Unless its object can be refilled, the worker binds its name to a copy."""

from __future__ import annotations

import ast

from safeify.rewrite.edits import ref
from safeify.rules.diagnosis import Refused
from safeify.rules.startup.absence import (
    declaration,
    is_bound,
    is_deleted_after_import,
    may_be_none,
)
from safeify.rules.startup.identity import alias_doubts
from safeify.rules.startup.refilling import Refiller, is_descriptor
from safeify.rules.startup.sendable import check_sendable, copy_doubts, import_doubts, is_plain_data
from safeify.rules.startup.transfers import Need, Transfer, Transfers, public_name, values_on_import
from safeify.rules.startup.workers import is_definition
from safeify.semantic import nodes
from safeify.semantic.files import Site
from safeify.semantic.globals import ANY_NAME, Access
from safeify.semantic.references import Global
from safeify.semantic.values import RESULT, first_key


def transfer_for(planner: Transfers, need: Need) -> Transfer:
    """Raises `Refused`."""
    return _Rebinder(planner).of(need)


class _Rebinder:
    def __init__(self, planner: Transfers) -> None:
        self._planner, self._speller = planner, planner.speller
        self._workers, self._launch = planner.workers, planner.launch
        self._model, self._globals = planner.workers.model, planner.workers.model.globals

    def of(self, need: Need) -> Transfer:
        transfer = Transfer()
        if need.in_place and self._globals.kind(need.variable) == "import":
            raise Refused(
                f"`{need.variable.name}` is a library's own object", "set it up in an initializer"
            )
        if not need.in_place:
            self._rebind(transfer, need.variable)
            self._set_attributes(transfer, need.variable)
            transfer.is_plain = is_plain_data(self._workers, need.variable)
        elif not Refiller(self._planner).refill(transfer, need):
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
            *copy_doubts(self._workers, need.reads, need.in_place),
            *(() if need.in_place else alias_doubts(self._workers, self._launch, need.variable)),
            *import_doubts(self._workers, self._launch, need.variable),
        ]
        transfer.doubt = transfer.doubt or next(filter(None, doubts), None)
        return transfer

    def _rebind(self, transfer: Transfer, variable: Global) -> None:
        writes = [write for write in self._globals.writes(variable) if write.kind == "bind"]
        for write in writes:
            if is_definition(write.node) and not self._workers.order.runs_on_import(write.site):
                if isinstance(write.node, ast.alias):
                    reason = f"{write.site.where} imports it, and pickle cannot send a module"
                    raise Refused(reason, "import it in the functions that use it")
                raise Refused(
                    f"{write.site.where} defines it, and pickle sends only its name",
                    f"give `{variable.name}` one definition, outside the guard",
                )
        origin = self._globals.references.origin(variable)
        check_sendable(self._workers, self._launch, origin if len(writes) < 2 else variable)
        sites = [write.site for write in writes]
        transfer.spoilers += sites
        transfer.may_be_large |= not self._globals.is_immutable(variable)
        is_own = variable.path == self._speller.file.path
        if not is_own and self._send_all_settings(transfer, variable, writes):
            return
        target = self._planner.spell(transfer, self._speller.variable(variable))
        if target == variable.name:
            transfer.rebinds.append(variable.name)
        is_named, kind = target == variable.name, self._planner.type_of(variable)
        if is_bound(self._workers, self._workers.site(self._launch), variable):
            source = self._source(transfer, variable, sites) or target
            transfer.body.append(
                f"{target} = {self._planner.send(transfer, source, variable.name, kind)}"
            )
            transfer.variable = variable if is_named and not transfer.doubt else None
        elif is_named and (default := declaration(self._workers, variable)):
            transfer.declarations.append(default)
            self._planner.assign(transfer, target, variable.name)
        elif is_named and not may_be_none(self._workers, variable):
            parameter = self._planner.send(transfer, f'globals().get("{target}")', target)
            transfer.body.append(f"if {parameter} is not None:\n    {target} = {parameter}")
        else:
            namespace = (
                "globals()" if is_own else f"vars({self._speller.module(variable.path).code})"
            )
            self._planner.assign_if_present(transfer, namespace, target, variable.name)
            if is_deleted_after_import(self._workers, variable):
                error = "NameError" if is_own else "AttributeError"
                quietly = f"with {ref('contextlib.suppress')}({error}):"
                transfer.body[-1] += f"\nelse:\n    {quietly}\n        del {target}"

    def _set_attributes(self, transfer: Transfer, variable: Global) -> None:
        """Pickle sends only the name of a function or a class, and not what was set on it."""
        writes, name = self._globals.writes(variable), variable.name
        changes = [w for w in writes if w.is_change and first_key(w.part) != RESULT]
        binds = (write.site for write in writes if changes and write.kind == "bind")
        values = (s.file.resolve(v) for s in binds if (v := nodes.assigned_value(s.file, s.node)))
        if not any(each.functions or each.classes for each in values):
            return
        target = self._planner.spell(transfer, self._speller.variable(variable))
        has_value = is_bound(self._workers, self._workers.site(self._launch), variable)
        for change in (each for each in changes if self._workers.prelude(self._launch, each.site)):
            key, value = first_key(change.part), getattr(change.site.statement, "value", None)
            is_simple = change.kind == "change" and len(change.part) == 1
            if not (has_value and is_simple and key and key.isidentifier()) or is_descriptor(value):
                lost = f"`{name}` is sent by its name, without the change at {change.site.where}"
                transfer.doubt = transfer.doubt or lost
                continue
            check_sendable(self._workers, self._launch, variable, key)
            own = f'getattr({target}, "__dict__", ())'
            self._planner.assign_if_present(transfer, own, f"{target}.{key}", key)
            transfer.spoilers.append(change.site)

    def _source(self, transfer: Transfer, variable: Global, binds: list[Site]) -> str | None:
        """The name that `from ... import` gave its object, if the parent never has another."""
        in_worker = self._model.calls.runs_in(self._workers.site(self._launch).inside).worker
        if in_worker or len(binds) != 1 or not self._workers.order.runs_on_import(binds[0]):
            return None
        return self._planner.spell(transfer, self._speller.variable(variable, by_any_name=True))

    def _send_all_settings(
        self, transfer: Transfer, variable: Global, writes: list[Access]
    ) -> bool:
        """A module whose names in capitals are set from a file has them all sent, read or not."""
        if not (variable.name.isupper() and any(w.binding.name == ANY_NAME for w in writes)):
            return False
        names = filter(str.isupper, self._workers.project.global_kinds(variable.path))
        settings = [Global(variable.path, name) for name in sorted(names)]
        try:
            for each in settings:
                check_sendable(self._workers, self._launch, each)
        except Refused:
            return False
        if not all(map(self._is_a_value, settings)):
            return False
        module = self._planner.spell(transfer, self._speller.module(variable.path))
        code = f"{{k: v for k, v in vars({module}).items() if k.isupper()}}"
        parameter = self._planner.send(transfer, code, f"{module.rpartition('.')[2]}_values")
        transfer.body.append(f"vars({module}).update({parameter})")
        transfer.subject = f"`{module}`"
        transfer.spoilers += [w.site for each in settings for w in self._globals.writes(each)]
        return True

    def _is_a_value(self, variable: Global) -> bool:
        """Whether a copy may take the place of its object, which other modules may hold."""
        writes = self._globals.writes(variable)
        is_changed = any(write.is_change for write in writes) or not writes.complete
        made = [each.resolve() for each in values_on_import(self._model, variable) if each]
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
                if is_kept and not is_alias and self._workers.order.runs_on_import(use.when):
                    return use.when
        return None
