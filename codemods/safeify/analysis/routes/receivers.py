"""Which of the classes that inherit a method the project really calls it on."""

from __future__ import annotations

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.branches import is_skipped
from safeify.analysis.evaluation.callers import enclosing_method
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.index.modules import Scope
from safeify.analysis.references import is_used_as_value


def may_be_called_on(ev: Evaluator, method: Scope, cls: v.Class) -> bool:
    """False only if the class switches its calls off, or the project makes such objects and all
    its calls are on other classes."""
    if not method.is_method or ev.settings.everywhere:
        return True
    key = ("called on", method, cls)
    if key not in ev.memo:
        answer, is_complete = ev.budget.apart(limits.RECEIVER, _is_called_on, ev, method, cls)
        ev.memo[key] = answer or not is_complete
    return bool(ev.memo[key])


def is_a_possible_self(ev: Evaluator, value: v.Value, origin: v.Origin | None) -> bool:
    """False for the `self` of an inherited method that is only called on other classes."""
    instance = value.receiver if type(value) is v.Method else value
    while origin and origin.earlier:
        origin = origin.earlier
    if type(instance) is not v.Instance or not origin or origin.link is not v.Link.SELF:
        return True
    method = ev.program.module(origin.path).function_at(origin.line)
    return may_be_called_on(ev, method, instance.cls)


def is_switched_off(ev: Evaluator, method: Scope, clock: int, cls: v.Class) -> bool:
    """Whether a class keeps a method from a statement, however it is made, and its kin do not."""
    if not (method.tests and method.parent and method.binds == "instance"):
        return False
    outer = ev.any_frame(method.parent)

    def skips(each: v.Class) -> bool:
        made = ev.calls.from_outside(ev.any_frame(method)).arguments
        frame = ev.frame(method, outer, ev.make(v.Instance, each, made), made)
        return is_skipped(ev, clock, frame, on_self=True)

    return skips(cls) and not all(
        map(skips, ev.hierarchy.family(ev.hierarchy.class_of(method.parent)))
    )


def _is_called_on(ev: Evaluator, method: Scope, cls: v.Class) -> bool:
    methods = [method]
    is_shut = is_called_on_others = False
    for each in methods:
        if each.name.startswith("__") and each.name.endswith("__"):
            return True
        callers = ev.callers.of(each)
        if all(caller.module.is_test for caller in callers):
            return True  # It is there for the project's users, or for a framework.
        for caller in callers:
            outer = enclosing_method(caller.scope) if caller.on_self else None
            if outer is None:
                receiver = caller.receiver
                if type(receiver) is not v.Instance or receiver.cls.scope is cls.scope:
                    return True
                is_called_on_others = True
            elif outer is caller.scope and is_switched_off(
                ev, outer, caller.module.calls[caller.call].clock, cls
            ):
                is_shut = True
            elif outer not in methods and ev.callers.can_run_on(outer, cls):
                methods.append(outer)
    # Users may make a class that the project does not, and call on it what is called on others.
    is_for_users = (is_called_on_others or not is_shut) and all(
        caller.module.is_test for caller in ev.callers.of(cls.scope)
    )
    return is_for_users or any(
        _has_unresolved_calls(ev, each) or is_used_as_value(ev, each) for each in methods
    )


def _has_unresolved_calls(ev: Evaluator, method: Scope) -> bool:
    """Whether a method of its name is called on an object that reading cannot resolve."""
    for module, index in ev.program.calls_named(method.name):
        callees = ev.calls.callees(index, ev.any_frame(module.scope_of_call(index)))
        if v.UNKNOWN in callees or ev.budget.left < 0:
            return True
    return False
