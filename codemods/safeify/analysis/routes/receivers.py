"""Which of the classes that inherit a method the project really calls it on."""

from __future__ import annotations

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.callers import enclosing_method
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.index.modules import Scope
from safeify.analysis.references import is_used_as_value


def may_be_called_on(ev: Evaluator, method: Scope, cls: v.Class) -> bool:
    """False only if the project makes such objects, and all its calls are on other classes."""
    if not method.is_method or ev.settings.everywhere:
        return True
    key = ("called on", method, cls)
    if key not in ev.memo:
        answer, is_complete = ev.budget.apart(limits.RECEIVER, _is_called_on, ev, method, cls)
        ev.memo[key] = answer or not is_complete
    return bool(ev.memo[key])


def _is_called_on(ev: Evaluator, method: Scope, cls: v.Class) -> bool:
    methods = [method]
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
            elif outer not in methods and ev.callers.can_run_on(outer, cls):
                methods.append(outer)
    is_made = any(not caller.module.is_test for caller in ev.callers.of(cls.scope))
    return not is_made or any(
        _has_unresolved_calls(ev, each) or is_used_as_value(ev, each) for each in methods
    )


def _has_unresolved_calls(ev: Evaluator, method: Scope) -> bool:
    """Whether a method of its name is called on an object that reading cannot resolve."""
    for module, index in ev.program.calls_named(method.name):
        callees = ev.calls.callees(index, ev.any_frame(module.scope_of_call(index)))
        if v.UNKNOWN in callees or ev.budget.left < 0:
            return True
    return False
