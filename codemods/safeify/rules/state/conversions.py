"""Modules, standard streams, counters and indexes: sent in another form, and turned back."""

from __future__ import annotations

import ast
from dataclasses import replace

from safeify.rewrite.annotations import is_annotated
from safeify.rewrite.edits import ref
from safeify.rules.classes import StateChange
from safeify.rules.diagnosis import Refused
from safeify.rules.state import plans
from safeify.rules.state.hazards import Hazard, Value
from safeify.rules.state.plans import Plan, converted, converted_if
from safeify.rules.state.readers import Readers, where
from safeify.rules.state.rebuilding import Rebuilder
from safeify.rules.state.wording import advice_for
from safeify.semantic import nodes
from safeify.semantic.attributes import AttributeAccess, accesses_in
from safeify.semantic.references import Global

_USUAL_STREAMS = ("sys.stdout", "sys.stderr")
_SET_AGAIN = "Leave it out in `__getstate__`, and set it again in `__setstate__`."
_GIVE_NUMBERS = ("float", "int", "len", "max", "min", "sum")


def plan_module(hazard: Hazard, readers: Readers, rebuilder: Rebuilder) -> Plan:
    advice, held = "store the module's name, and import it where it is used", hazard.code
    plans.check_is_alone(hazard, advice)
    for read in hazard.reads:
        if change := _change_in_the_parent(hazard, readers, read):
            reason = f"{change} changes the module, and a fresh worker imports it as it was"
            raise Refused(reason, "keep that setting on the object")
    summary = "Send the module's name, and import it again in `__setstate__`."
    importer = ref("importlib.import_module")
    is_always = hazard.values and not hazard.unseen_store
    if is_always and all(_is_module(hazard, value) for value in hazard.values):
        if len(hazard.values) == 1 and (name := _global_name(hazard, hazard.values[0])):
            return converted(hazard, "None", name, _SET_AGAIN)
        # To a type checker, the attribute is a module still.
        arrived = f"str({held})" if is_annotated(hazard.home.node) else held
        return converted(hazard, f"{held}.__name__", f"{importer}({arrived})", summary)
    if default := _only_module(hazard):
        omission = StateChange(
            adjust=(f'if {held} is {default}:\n    del state["{hazard.name}"]',),
            restore=(f'self.__dict__.setdefault("{hazard.name}", {default})',),
            reason="A module cannot be pickled, so `__setstate__` puts it back.",
        )
        return Plan(_SET_AGAIN, omission)
    found = (value.store.file.resolve(value.node) for value in hazard.values if value.node)
    if any(isinstance(constant, str) for each in found for constant in each.constants):
        raise Refused(f"{hazard.label} can also hold a string", advice)
    test = f"isinstance({hazard.code_or_none}, {ref('types.ModuleType')})"
    arrived = f"isinstance({hazard.code_or_none}, str)"
    return converted_if(hazard, test, f"{held}.__name__", arrived, f"{importer}({held})", summary)


def _only_module(hazard: Hazard) -> str | None:
    """A parameter's default, if the attribute holds that parameter and no caller gives another."""
    model, home = hazard.model, hazard.home
    # Those who install a package may pass any module.
    if model.project.settings.is_packaged or home.has_slots or home.definer(hazard.name):
        return None
    if not hazard.always_set or hazard.unseen_store or len(hazard.values) != 1:
        return None
    store, node = hazard.values[0].store, hazard.values[0].node
    parameter = store.file.variable(node).only_binding if isinstance(node, ast.Name) else None
    if not (store.method and store.in_constructor and isinstance(parameter, ast.arg)):
        return None
    calls, given = model.calls.callers(store.method.definition), set()
    for call in (model.site(edge.place) for edge in calls):
        if not isinstance(call.node, ast.Call) or nodes.has_unpacking(call.node):
            return None
        binding = model.bind(call, store.method.definition)
        if parameter.arg in binding.given:
            return None
        given.add(binding.value(parameter.arg))
    if not calls.complete or len(given) != 1:
        return None
    default = Value(store, given.pop())
    return _global_name(hazard, default) if _is_module(hazard, default) else None


def _change_in_the_parent(hazard: Hazard, readers: Readers, read: AttributeAccess) -> str | None:
    """Where the parent sets something in the module: by this access, or for it to read."""
    member, in_worker = read.site.parent, readers.in_worker(read.site.inside)
    if not isinstance(member, ast.Attribute | ast.Subscript):
        return None
    if isinstance(member.ctx, ast.Store):
        return None if in_worker else where(read)
    for path in read.site.resolve().modules if in_worker else ():
        for write in hazard.model.globals.writes(Global(path, nodes.last_name(member))):
            site = write.site
            if not site.file.runs_on_import(site.node) and not readers.in_worker(site.inside):
                return site.where
    return None


def _is_module(hazard: Hazard, value: Value) -> bool:
    if isinstance(value.node, ast.Call):
        return value.node in hazard.made_in(value)
    root, file = nodes.root_of(value.node) if value.node else None, value.store.file
    if not (value.node and isinstance(root, ast.Name) and file.variable(root).is_import):
        return False
    found = file.resolve(value.node)
    if found.constants or found.instances or found.functions or found.classes:
        return False
    # Only a module can be named in an `import` statement.
    aliases = (a for a in file.variable(root).bindings if isinstance(file.parent(a), ast.Import))
    imported = {a.asname or a.name for a in aliases if isinstance(a, ast.alias)}
    return nodes.dotted(value.node) in imported or bool(found.modules and not found.library)


def _global_name(hazard: Hazard, value: Value) -> str | None:
    """The value as written, if any method of the class could read it so."""
    root, file = nodes.root_of(value.node) if value.node else None, value.store.file
    if isinstance(value.node, ast.Call) or not isinstance(root, ast.Name):
        return None
    variable = file.variable(root)
    is_visible = file.path == hazard.home.path and variable.is_global
    is_imported = is_visible and all(map(file.runs_on_import, variable.bindings))
    return nodes.dotted(value.node) if is_imported else None


def plan_standard_stream(hazard: Hazard, readers: Readers, rebuilder: Rebuilder) -> Plan:
    """Every process has its own `sys.stdout`, so its name is enough."""
    plans.check_is_alone(hazard, advice_for(hazard.entry))
    found = (value.store.file.resolve(value.node) for value in hazard.values if value.node)
    seen = {
        name for each in (*found, *(s.resolve() for s in hazard.makers)) for name in each.library
    }
    streams = [name for name in hazard.entry.call if name in seen]
    if not streams:
        raise Refused("it is not clear which stream it is", advice_for(hazard.entry))
    is_chosen = any(
        value.store.field_of or nodes.dotted(value.node) not in streams for value in hazard.values
    )
    if is_chosen and not set(streams).isdisjoint(_USUAL_STREAMS):  # A caller may pass the other.
        streams = list(dict.fromkeys([*_USUAL_STREAMS, *streams]))
    # To a type checker, the attribute can equal no string.
    is_typed = is_annotated(hazard.home.node) or is_annotated(hazard.home.file.tree)
    arrived = f'getattr(self, "{hazard.name}", None)' if is_typed else hazard.code_or_none
    summary = "Send its name, and take the worker's own in `__setstate__`."
    changes = (
        converted_if(
            hazard,
            f"{hazard.code_or_none} is {ref(name)}",
            f'"{name}"',
            f'{arrived} == "{name}"',
            ref(name),
            summary,
        ).change
        for name in streams
    )
    what = f"`{streams[0]}`" if hazard.entry.is_object else "A stream"
    reason = f"{what} cannot be pickled: send its name, and use the worker's own."
    return Plan(summary, replace(StateChange.merge(changes), reason=reason))


def plan_counter(hazard: Hazard, readers: Readers, rebuilder: Rebuilder) -> Plan:
    """An `itertools.count` shows its next value and its step only in its `repr`."""
    advice, held = advice_for(hazard.entry), hazard.code
    plans.check_is_alone(hazard, advice)
    plans.check_holds_nothing_else(hazard, advice)
    count = ref(hazard.entry.call[0])
    sent = f'{ref("ast.literal_eval")}(repr({held})[len("count(") : -1] + ",")'
    # A pickle from before holds the counter itself.
    tests = (f"isinstance({hazard.code_or_none}, {kind})" for kind in (count, "tuple"))
    summary = "Send its next value and its step, and count on from there in `__setstate__`."
    plan = converted_if(hazard, next(tests), sent, next(tests), f"{count}(*{held})", summary)
    return plan.keeping_copies().doubting(_doubt_about_counter(hazard))


def _doubt_about_counter(hazard: Hazard) -> str | None:
    if not all(value.store.owner and hazard.made_in(value) for value in hazard.values):
        return "other objects may share the counter, and each copy would count by itself"
    for site in hazard.makers:
        # `Fraction(1, 2)` is no literal. The builtins give plain numbers.
        inner = (site.at(call) for call in nodes.calls_in(site.node) if call is not site.node)
        if not all(hazard.model.effects(call).word in _GIVE_NUMBERS for call in inner):
            return "it may count in numbers that `repr` does not give as literals"
    return hazard.unseen_store


def plan_cache(hazard: Hazard, readers: Readers, rebuilder: Rebuilder) -> Plan:
    plans.check_is_alone(hazard, plans.REMAKE)
    if not all(map(hazard.made_in, hazard.values)):
        raise Refused("it is made outside the class", plans.REMAKE)
    return plans.remade(hazard, rebuilder).doubting(_remembered(hazard, readers, rebuilder))


def _remembered(hazard: Hazard, readers: Readers, rebuilder: Rebuilder) -> str | None:
    """A doubt, if the parent fills a memo with results that a worker may not get again."""
    model = hazard.model
    given = (site.at(each) for site in hazard.makers for each in getattr(site.node, "args", ()))
    memoised = [function for site in given for function in site.resolve().functions]
    if not (memoised and readers.in_workers(hazard.reads)):
        return None
    fillers = (r for r in hazard.reads if model.calls.runs_in(r.site.inside).parent)
    if not (filler := next(fillers, None)):
        return None
    start = f"{where(filler)} fills it in the parent, and"
    for visits in map(model.calls.below, memoised):
        if not visits.complete:
            return f"{start} too much code runs to tell if a worker gets the same results"
        for site in (model.site(visit.function) for visit in visits if not visit.guessed):
            for call in map(site.at, nodes.calls_in(site.node)):
                if model.effects(call).does("varies", "drifts", "draws", "measures"):
                    return f"{start} {call.where} would give a worker another result"
            method = model.classes.method_around(site)
            is_own = method and method.owner in hazard.home.relatives
            for read in accesses_in(method) if method and is_own else ():
                if not rebuilder.is_stable(read.name):
                    return f"{start} its results depend on `{read.name}`, which may change"
    return None


def plan_index(hazard: Hazard, readers: Readers, rebuilder: Rebuilder) -> Plan | None:
    """An rtree index pickles its settings, and reads its entries from a file if it has one."""
    in_memory = [_is_in_memory(site.node) for site in hazard.makers]
    if not any(in_memory):
        return None
    advice = "send its entries in `__getstate__`, and insert them again in `__setstate__`"
    if hazard.nested or not all(in_memory):
        raise Refused("it is not always a lone index in memory", advice)
    if hazard.home.has_slots or hazard.may_be_none or not hazard.always_set:
        raise Refused(f"not every instance has {hazard.label}", advice)
    index, key = hazard.code, f"_{hazard.name.strip('_')}_entries"
    box = f"hit.bbox if {index}.interleaved else hit.bounds"
    calls = (site.node for site in hazard.makers if isinstance(site.node, ast.Call))
    orders = {getattr(nodes.keyword(call, "interleaved"), "value", None) for call in calls}
    if orders in ({True}, {False}):
        box = "hit.bbox" if True in orders else "hit.bounds"
    adjust = (
        "# An empty index starts at the largest float, and cannot be searched.\n"
        f"if {index}.bounds[0] < {ref('sys.float_info')}.max:\n"
        f"    hits = {index}.intersection({index}.bounds, objects=True)\n"
        f'    state["{key}"] = [(hit.id, {box}, hit.object) for hit in hits]'
    )
    restore = f'for entry in self.__dict__.pop("{key}", ()):\n    {index}.insert(*entry)'
    summary = "Send its entries in `__getstate__`, and insert them again in `__setstate__`."
    # A shallow copy shares the index, and would insert each entry a second time.
    reason = "Send the entries too: an index in memory is pickled without them."
    change = StateChange(adjust=(adjust,), restore=(restore,), reason=reason)
    return Plan(summary, change).keeping_copies()


def _is_in_memory(node: ast.AST) -> bool:
    entries = ast.List | ast.ListComp | ast.GeneratorExp
    return isinstance(node, ast.Call) and all(isinstance(first, entries) for first in node.args[:1])
