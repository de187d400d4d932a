"""Views, modules, caches and indexes: sent in another form, and turned back on arrival."""

from __future__ import annotations

import ast

from safeify.rewrite.annotations import is_annotated
from safeify.rewrite.edits import ref
from safeify.rules import syntax
from safeify.rules.classes import StateChange
from safeify.rules.classes.stores import stores_of
from safeify.rules.diagnosis import Refusal
from safeify.rules.state.cure import Cure, converted, other_value_refusal, remade
from safeify.rules.state.held import Held, Value
from safeify.rules.state.recipes import Workshop
from safeify.rules.state.usage import Read

_VIEW_FROM_LIST = {
    "keys": "dict.fromkeys({}).keys()",
    "items": "dict({}).items()",
    "values": "dict(enumerate({})).values()",
}
_TAKE_ANY_ITERABLE = (
    *("dict", "frozenset", "list", "set", "sorted", "tuple"),
    *("all", "any", "enumerate", "iter", "join", "len", "max", "min", "sum", "zip"),
)
_STORE_A_LIST = "store a `list(...)` of it"


def cure_view(held: Held, workshop: Workshop) -> Cure | Refusal | None:
    calls = [value.node for value in held.values if isinstance(value.node, ast.Call)]
    words = {syntax.called_name(call) for call in calls}
    is_proxy = "mappingproxy" in held.entry.types
    if not is_proxy and not held.nested and any(map(_is_not_for_a_view, held.reads)):
        return None  # some other class's `keys()`
    if held.nested:
        return Refusal(f"it is one of the things inside {held.name}", _STORE_A_LIST)
    direct = len(calls) == len(held.values) and all(map(held.made_in, held.values))
    alone = direct and len(calls) == 1 and not held.set_from_outside
    if alone and (live := _live_source(held, workshop, held.values[0], is_proxy)):
        summary = "Leave it out in `__getstate__`, and take the view again in `__setstate__`."
        return converted(held, "None", live, summary)
    if held.other_values and not is_proxy and all(map(_works_on_a_list, held.reads)):
        return _list_if_a_view(held, workshop)
    if refusal := other_value_refusal(held, _STORE_A_LIST):
        return refusal
    if is_proxy:
        proxy = f"{ref('types.MappingProxyType')}({held.code})"
        return converted(held, f"dict({held.code})", proxy, "Send it as a dict.")
    if not direct or held.set_from_outside:
        made = (held.home.project.node_at(holding.resource.made_at) for holding in held.holdings)
        words = set(map(syntax.called_name, made))
    if len(words) != 1 or not words <= set(_VIEW_FROM_LIST):
        return Refusal(f"{held.name} is made in more than one way", _STORE_A_LIST)
    if all(map(_only_iterates, held.reads)):
        return converted(held, f"list({held.code})", None, "Send it as a list.")
    view = _VIEW_FROM_LIST[words.pop()].format(held.code)
    summary = "Send it as a list, and make that a view."
    # A view's type names its whole dict, and only half of that is sent.
    return converted(held, f"list({held.code})", view, summary, is_annotated(held.home.node))


def _list_if_a_view(held: Held, workshop: Workshop) -> Cure:
    present = held.code if held.always_set else f'getattr(self, "{held.attribute}", None)'
    is_view = f"isinstance({present}, {ref('collections.abc.MappingView')})"
    adjust = f'if {is_view}:\n    state["{held.attribute}"] = list({held.code})'
    return Cure("Send it as a list.", StateChange(adjust=(adjust,)))


def cure_module(held: Held, workshop: Workshop) -> Cure | Refusal:
    advice = "store the module's name, and import it where it is used"
    if held.nested:
        return Refusal(f"it is one of the things inside {held.name}", advice)
    for read in held.reads:
        changes = isinstance(getattr(read.parent, "ctx", None), ast.Store)
        if changes and read not in held.worker_reads:
            reason = f"{read.where} changes the module, and a fresh worker imports it as it was"
            return Refusal(reason, "keep that setting on the object")
    summary = "Send the module's name, and import it again in `__setstate__`."
    only_modules = all(_is_module(held, value) for value in held.values)
    if only_modules and len(held.values) == 1 and not held.set_from_outside:
        value = held.values[0]
        if value.node and _is_global(value) and value.store.owner.path == held.home.path:
            summary = "Leave it out in `__getstate__`, and set it again in `__setstate__`."
            return converted(held, "None", syntax.dotted(value.node), summary)
    imported = f"{ref('importlib.import_module')}({held.code})"
    if only_modules and held.values:
        if is_annotated(held.home.node):  # To a type checker, the attribute is a module still.
            imported = f"{ref('importlib.import_module')}(str({held.code}))"
        return converted(held, f"{held.code}.__name__", imported, summary)
    if any(syntax.string(value.node) is not None for value in held.values):
        return Refusal(f"{held.name} can also hold a string", advice)
    present = held.code if held.always_set else f'getattr(self, "{held.attribute}", None)'
    is_module = f"isinstance({present}, {ref('types.ModuleType')})"
    adjust = f'if {is_module}:\n    state["{held.attribute}"] = {held.code}.__name__'
    restore = (
        f"if isinstance({present}, str):\n    {held.home.assignment(held.attribute, imported)}"
    )
    return Cure(summary, StateChange(adjust=(adjust,), restore=(restore,)))


def cure_cache(held: Held, workshop: Workshop) -> Cure | Refusal:
    advice = "leave it out in `__getstate__`, and make a new one in `__setstate__`"
    if held.nested:
        return Refusal(f"it is one of the things inside {held.name}", advice)
    if not all(map(held.made_in, held.values)):
        return Refusal("it is made outside the class", advice)
    return remade(held, workshop, advice)


def cure_spatial_index(held: Held, workshop: Workshop) -> Cure | Refusal | None:
    """An rtree index pickles its settings, and reads its entries from a file if it has one."""
    calls = [held.home.project.node_at(holding.resource.made_at) for holding in held.holdings]
    if not any(isinstance(call, ast.Call) and _is_in_memory(held, call) for call in calls):
        return None
    advice = "send its entries in `__getstate__`, and insert them again in `__setstate__`"
    if held.nested or not all(isinstance(c, ast.Call) and _is_in_memory(held, c) for c in calls):
        return Refusal("it is not always a lone index in memory", advice)
    if held.home.has_slots or held.may_be_none or not held.always_set:
        return Refusal(f"not every instance has {held.name}", advice)
    index, key = held.code, f"_{held.attribute.strip('_')}_entries"
    box = f"hit.bbox if {index}.interleaved else hit.bounds"
    adjust = (
        f"# An index in memory is pickled without its entries.\n"
        f"if {index}.get_size():\n"
        f"    hits = {index}.intersection({index}.bounds, objects=True)\n"
        f'    state["{key}"] = [(hit.id, {box}, hit.object) for hit in hits]'
    ).replace(f"{index}.get_size()", f"{index}.bounds[0] <= {index}.bounds[-1]")
    restore = f'for entry in self.__dict__.pop("{key}", ()):\n    {index}.insert(*entry)'
    summary = "Send its entries in `__getstate__`, and insert them again in `__setstate__`."
    return Cure(summary, StateChange(adjust=(adjust,), restore=(restore,)))


def _is_in_memory(held: Held, call: ast.Call) -> bool:
    if not call.args:
        return True
    return isinstance(call.args[0], ast.List | ast.ListComp | ast.GeneratorExp)


def _live_source(held: Held, workshop: Workshop, value: Value, is_proxy: bool) -> str | None:
    """The view, written in terms of the attribute that holds its dict."""
    call, store = value.node, value.store
    if not isinstance(call, ast.Call) or not store.method:
        return None
    source = call.args[0] if is_proxy and call.args else getattr(call.func, "value", None)
    root = source
    while isinstance(root, ast.Attribute | ast.Subscript) and not store.method.attribute(root):
        if isinstance(root, ast.Subscript) and not isinstance(root.slice, ast.Constant):
            return None
        root = root.value
    if isinstance(root, ast.Name):
        holder = workshop.kept_as(store, root.id)
    elif attribute := store.method.attribute(root):
        # A method that replaces the dict and takes a new view leaves the two in step.
        rebinders = {s.method for s in stores_of(held.home) if s.attribute == attribute}
        in_step = workshop.is_stable(attribute) or rebinders <= {s.method for s in held.stores}
        holder = f"self.{held.home.spell(attribute)}" if in_step and rebinders else None
    else:
        return None
    if not (holder and source and root):
        return None
    mapping = holder + ast.unparse(source).removeprefix(ast.unparse(root))
    if is_proxy:
        return f"{ref('types.MappingProxyType')}({mapping})"
    return f"{mapping}.{syntax.called_name(call)}()"


def _is_not_for_a_view(read: Read) -> bool:
    parent = read.parent
    if not read.method:
        return False
    if isinstance(parent, ast.Attribute):
        return parent.attr not in ("isdisjoint", "mapping") and not syntax.is_dunder(parent.attr)
    return isinstance(parent, ast.Subscript) and parent.value is read.node


def _only_iterates(read: Read) -> bool:
    if isinstance(read.parent, ast.For | ast.comprehension | ast.Starred):
        return True
    return read.is_test or syntax.called_name(read.parent) in _TAKE_ANY_ITERABLE


def _works_on_a_list(read: Read) -> bool:
    parent = read.parent
    tests = isinstance(parent, ast.Compare) and isinstance(parent.ops[0], ast.In | ast.NotIn)
    return _only_iterates(read) or (tests and read.node is not getattr(parent, "left", None))


def _is_module(held: Held, value: Value) -> bool:
    if value.store.method and isinstance(value.node, ast.Name):
        nodes = list(syntax.own_nodes(value.store.method.node))
        aliases = (alias for node in nodes if isinstance(node, ast.Import) for alias in node.names)
        if value.node.id in (alias.asname or alias.name for alias in aliases):
            stored = (n for n in nodes if isinstance(getattr(n, "ctx", None), ast.Store))
            return not any(syntax.is_name(node, value.node.id) for node in stored)
    if isinstance(value.node, ast.Call):
        return value.node in held.made_in(value)
    return _is_global(value) and _is_import(value)


def _is_global(value: Value) -> bool:
    """Whether it is a dotted name that the storing method does not bind."""
    name = syntax.dotted(value.node)
    method = value.store.method
    if not method or "?" in name or "(" in name:
        return False
    root = name.partition(".")[0]
    return not any(
        (isinstance(node, ast.arg) and node.arg == root)
        or (isinstance(node, ast.alias) and (node.asname or node.name).partition(".")[0] == root)
        or (syntax.is_name(node, root) and isinstance(getattr(node, "ctx", None), ast.Store))
        for node in ast.walk(method.node)
    )


def _is_import(value: Value) -> bool:
    """Whether an `import` statement names it, which no function or class can be named by."""
    name, owner = syntax.dotted(value.node), value.store.owner
    assert value.node
    resolved = owner.project.resolve(owner.path, value.node)
    if resolved.constants or resolved.instances or resolved.functions or resolved.classes:
        return False
    imports = (node for node in syntax.own_nodes(owner.file.tree) if isinstance(node, ast.Import))
    imported = {alias.asname or alias.name for node in imports for alias in node.names}
    return name in imported or bool(resolved.modules and not resolved.library)
