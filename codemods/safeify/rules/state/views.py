"""Views of dicts: taken again from the copy's own dict, or else sent as their contents."""

from __future__ import annotations

import ast

from safeify.rewrite.annotations import is_annotated
from safeify.rewrite.edits import ref
from safeify.rules.diagnosis import Refused
from safeify.rules.state import plans
from safeify.rules.state.hazards import Hazard
from safeify.rules.state.plans import Plan, converted
from safeify.rules.state.readers import Readers
from safeify.rules.state.rebuilding import Rebuilder
from safeify.semantic import nodes
from safeify.semantic.attributes import AttributeAccess

_VIEW_OF_A_LIST = {
    "keys": "dict.fromkeys({}).keys()",
    "items": "dict({}).items()",
    "values": "dict(enumerate({})).values()",
}
_ADVICE = "store a `list(...)` of it"
_AS_A_LIST = "Send it as a list."


def plan_view(hazard: Hazard, readers: Readers, rebuilder: Rebuilder) -> Plan | None:
    held = hazard.code
    # `types.MappingProxyType` has a name to call it by, and the views that methods give have none.
    proxy = next((ref(name) for name in hazard.entry.call if "." in name), None)
    if not proxy and not hazard.nested and any(map(_is_not_for_a_view, hazard.reads)):
        return None  # It comes from some other class's `keys()`.
    plans.check_is_alone(hazard, _ADVICE)
    if live := _live_view(hazard, rebuilder, proxy):
        summary = "Leave it out in `__getstate__`, and take the view again in `__setstate__`."
        return converted(hazard, "None", live, summary).doubting(hazard.unseen_store)
    if hazard.other_values and not proxy and all(_suits_a_list(hazard, r) for r in hazard.reads):
        test = f"isinstance({hazard.code_or_none}, {ref('collections.abc.MappingView')})"
        return plans.converted_if(
            hazard, test, f"list({held})", "", None, _AS_A_LIST
        ).keeping_copies()
    plans.check_holds_nothing_else(hazard, _ADVICE)
    if proxy:
        plan = converted(hazard, f"dict({held})", f"{proxy}({held})", "Send it as a dict.")
    else:
        plan = _as_contents(hazard)
    return plan.keeping_copies().doubting(hazard.unseen_store)


def _as_contents(hazard: Hazard) -> Plan:
    words = {nodes.called_name(site.node) for site in hazard.makers}
    if len(words) != 1 or not words <= set(_VIEW_OF_A_LIST):
        raise Refused(f"{hazard.label} is made in more than one way", _ADVICE)
    sent = f"list({hazard.code})"
    if all(_only_iterates(hazard, read) for read in hazard.reads):
        return converted(hazard, sent, None, _AS_A_LIST)
    view = _VIEW_OF_A_LIST[words.pop()].format(hazard.code)
    summary = "Send it as a list, and make that a view."
    # A view's type names its whole dict, and only half of that is sent.
    return converted(hazard, sent, view, summary, unchecked=is_annotated(hazard.home.node))


def _live_view(hazard: Hazard, rebuilder: Rebuilder, proxy: str | None) -> str | None:
    """The view, written in terms of the attribute that holds its dict. None if none does."""
    if len(hazard.values) != 1 or hazard.set_from_outside:
        return None
    store, call = hazard.values[0].store, hazard.values[0].node
    if not (isinstance(call, ast.Call) and store.method and hazard.made_in(hazard.values[0])):
        return None
    source = call.args[0] if proxy and call.args else getattr(call.func, "value", None)
    root = source
    while isinstance(root, ast.Attribute | ast.Subscript) and not store.method.attribute(root):
        if isinstance(root, ast.Subscript) and not isinstance(root.slice, ast.Constant):
            return None
        root = root.value
    holder = None
    if isinstance(root, ast.Name):
        holder = rebuilder.kept_as(store, root)
    elif name := store.method.attribute(root):
        # A method that replaces the dict and then takes the view leaves the two in step.
        writes = hazard.model.attribute(hazard.home, name).writes
        is_in_step = writes.complete and all(
            write.method == store.method and not store.file.flow.may_follow(write.node, call)
            for write in writes
        )
        if writes and (is_in_step or rebuilder.is_stable(name)):
            holder = f"self.{hazard.home.spell(name)}"
    if not (holder and source and root):
        return None
    mapping = holder + ast.unparse(source).removeprefix(ast.unparse(root))
    return f"{proxy}({mapping})" if proxy else f"{mapping}.{nodes.called_name(call)}()"


def _is_not_for_a_view(read: AttributeAccess) -> bool:
    user = read.site.parent
    if isinstance(user, ast.Attribute):
        return bool(read.method) and not hasattr({}.keys(), user.attr)
    return bool(read.method) and isinstance(user, ast.Subscript) and user.value is read.node


def _only_iterates(hazard: Hazard, read: AttributeAccess) -> bool:
    user = read.site.parent
    if isinstance(user, ast.For | ast.comprehension | ast.Starred) or read.is_test:
        return True
    if not isinstance(user, ast.Call):
        return False
    call = hazard.model.effects(read.site.at(user))
    return call.word in ("len", "join") or call.does("iterates", "passes-items")


def _suits_a_list(hazard: Hazard, read: AttributeAccess) -> bool:
    match read.site.parent:
        case ast.Compare(_, [ast.In() | ast.NotIn()], [searched]) if searched is read.node:
            return True
    return _only_iterates(hazard, read)
