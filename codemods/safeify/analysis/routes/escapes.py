"""Whether what a call makes can get out of its caller, and so to the project's users."""

from __future__ import annotations

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.callers import Caller
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.analysis.index.modules import Scope, is_test_path

_ONLY_READ = frozenset({"len", "enumerate", "print", "isinstance"})


def applications(ev: Evaluator) -> list[str]:
    """The scripts at the top of a project that nobody installs."""
    scripts = () if ev.settings.is_packaged else ev.program.files("trait", "script")
    return [path for path in scripts if "/" not in path and not is_test_path(path)]


def is_of_an_application(ev: Evaluator, cls: Scope) -> bool:
    """Whether a program at the top of the project makes a class, which then has no other users."""
    home = cls.module.path
    if ev.settings.everywhere or not (scripts := applications(ev)):
        return False
    makers = {caller.module.path for caller in ev.callers.of(cls) if not caller.module.is_test}
    return any(
        path != home and not makers.isdisjoint(ev.imports.closure(path) - {home})
        for path in scripts
    )


def is_only_applied(ev: Evaluator, factory: Scope) -> bool:
    """Whether a function has callers, which all just call what it returns: `make()(image)`."""
    callers = [caller for caller in ev.callers.of(factory) if not caller.module.is_test]
    return bool(callers) and not any(
        caller.handed
        or (
            _lets_go(ev, caller.scope, caller.call)
            and not (_is_only_called(caller) or _is_dropped_further_up(ev, caller))
        )
        for caller in callers
    )


def _is_dropped_further_up(ev: Evaluator, caller: Caller) -> bool:
    """`return model, make()`, where an application only ever writes `model, _ = load()`."""
    scope, result = caller.scope, [f.CALL, caller.call]
    rows = (each.value for each in scope.returns if each.value and each.value[0] == f.SEQUENCE)
    row = next((row[1] for row in rows if row[2] and result in row[1]), None)
    if row is None or ev.settings.is_packaged or any(x and x[0] == f.STAR for x in row):
        return False
    outer = [each for each in ev.callers.of(scope) if not each.module.is_test]
    return (
        bool(outer)
        and not any(x.handed or _lets_go(ev, x.scope, x.call, row.index(result)) for x in outer)
        and not ev.budget.was_cut
    )


def _is_only_called(caller: Caller) -> bool:
    """`self.transform = make()`, in a class that only ever calls `self.transform`."""
    method, module = caller.scope, caller.module
    names = {s.attribute for s in method.own_stores if s.value == [f.CALL, caller.call]}
    if not (names and method.parent):
        return False
    if any(module.word(base) != "object" for base in method.parent.bases):
        return False
    methods = method.parent.children
    calls = [module.calls[index] for each in methods for index in each.calls]
    given = [e for call in calls for e in (*call.arguments, *(e for _, e in call.keywords))]
    given += [record.value for each in methods for record in each.returns]
    is_called = any(module.word(call.callee) in names for call in calls)
    is_dataset = "__getitem__" in method.parent.names
    return is_called and not is_dataset and names.isdisjoint(map(module.word, given))


def _lets_go(ev: Evaluator, scope: Scope, call: int, position: int | None = None) -> bool:
    """Whether a function does more with a call's result than to name it, call it and read it.

    With a `position`, it asks about that item of a result which is unpacked.
    """
    module, whole = scope.module, [f.CALL, call]
    result = whole if position is None else [f.NTH, whole, position]
    names = {name for name, bound in scope.names.items() for b in bound if b.value == result}
    if names - {"_"} and scope.kind != "function":
        return True
    if any(names.intersection(child.free) for child in scope.children):
        return True

    def carries(expr: Expr) -> bool:
        if not isinstance(expr, list) or expr in (result, whole):
            return expr in (result, whole)
        if expr[:1] == [f.NAME] and isinstance(expr[1], str):
            return expr[1] in names
        if expr[:1] == [f.EITHER]:
            return any(map(carries, expr[1]))
        if position is not None and expr[1:2] == [whole]:
            return bool(expr[0] != f.NTH)
        return expr[:1] not in ([f.EACH], [f.ITEM]) and any(map(carries, expr))

    kept = [each.value for each in scope.returns + scope.yields] + [s.value for s in scope.stores]
    kept += (b.value for bound in scope.names.values() for b in bound if b.value != result)
    for index, word in zip(scope.calls, scope.called_words, strict=True):
        callee, arguments, keywords = module.calls[index][:3]
        # A wrapper such as a progress bar is only read, if its own result goes nowhere.
        is_wrapper = index > call and word in ev.libraries.passthrough_words
        is_read = word in _ONLY_READ or (
            is_wrapper and any(map(carries, arguments)) and not _lets_go(ev, scope, index)
        )
        if not is_read:
            kept += [*arguments, *(value for _, value in keywords)]
            kept += [callee[1]] if callee and callee[0] == f.ATTR else []
    return any(map(carries, kept))


def not_kept_at_home(ev: Evaluator, cls: v.Class, values: v.Values) -> v.Values:
    """Less what is given only to instances that their maker reads and lets go nowhere."""
    given = {x: steps for x, origin in values.items() if x.traced and (steps := _passes(origin))}
    at_home = {
        (caller.module.path, caller.module.calls[caller.call].span[0])
        for caller in (ev.callers.of(cls.scope) if given else ())
        if not (caller.handed or _lets_go(ev, caller.scope, caller.call))
    }
    return {x: origin for x, origin in values.items() if at_home.isdisjoint(given.get(x, ()))}


def _passes(origin: v.Origin | None) -> list[tuple[str, int]]:
    return [(step.path, step.line) for step in v.steps_of(origin) if step.link in v.GIVEN]
