"""Tests with `is` on values that cross: pickle keeps a value, and gives it a new identity.

These faults are silent, and often hidden by a loud one. So they hold back the fixes that would let
the value cross, until they are mended too.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

from safeify.analysis.facts.summary import LITERAL
from safeify.analysis.model import Definition, Passage, SentClass
from safeify.rewrite.edits.methods import CompareByValue, names_tuple
from safeify.rules.classes import StateChange, change_state
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal, Span
from safeify.rules.state.hazards import Hazard, is_left_out
from safeify.rules.state.plans import converted_if
from safeify.rules.state.readers import ON_THE_ORIGINAL
from safeify.rules.state.wording import RULE
from safeify.semantic import nodes
from safeify.semantic.classes import PICKLING_METHODS, Class
from safeify.semantic.files import Site
from safeify.semantic.model import Model
from safeify.semantic.references import Global

_KINDS_OF_DATA = ("constant", "data", "object")
_MARKED_APART = 2  # More attributes than this share a loop.
_SYMPTOM = "no error: the test is false in the worker"


@dataclass(frozen=True)
class _Test:
    """`subject is fixed`, in either order and with or without `not`."""

    site: Site
    subject: ast.expr
    fixed: ast.expr  # a literal, or a global's name
    value: Site  # the literal, or what the global is bound to


def diagnose_identity(context: Context, sent_classes: list[SentClass]) -> Iterator[Diagnosis]:
    model = context.model
    # For each class and marker, the first test of each attribute.
    marked: dict[tuple[Class, str], dict[str, tuple[_Test, Passage]]] = {}
    for function, (passage, is_run) in _functions_on_copies(model, sent_classes).items():
        with context.isolated(f"{function.place.path}:{function.place.line}"):
            site = model.site(function)
            method = model.classes.method_around(site)
            for test in _tests(model, site):
                name = method.attribute(test.subject) if method else None
                if _loses_identity(test.value.node):
                    may_cross = _may_have_crossed(model, test, is_run)
                    if may_cross and (is_run or _may_run_on_a_copy(model, function)):
                        yield _by_value(test, passage)
                elif (
                    method
                    and name
                    and name not in marked.get((method.owner, ast.unparse(test.fixed)), ())
                    and _is_marker(model, test)
                    and _is_sent(model, method.owner, sent_classes, name)
                    and (is_run or _may_run_on_a_copy(model, function))
                ):
                    tests = marked.setdefault((method.owner, ast.unparse(test.fixed)), {})
                    tests[name] = test, passage
    for (owner, marker), tests in marked.items():
        with context.isolated(f"{owner.path}:{owner.definition.place.line}"):
            remedy = _by_name(context, owner, marker, list(tests))
            for test, passage in tests.values():
                asked = ast.unparse(test.site.node)
                problem = f"`{asked}` is asked of a copy, which has its own `{marker}`."
                yield _diagnosis(test, problem, passage, remedy)


def _functions_on_copies(
    model: Model, sent_classes: list[SentClass]
) -> dict[Definition, tuple[Passage, bool]]:
    """The functions with such a test that workers run (True), or that sent classes have."""
    project = model.project
    found: dict[Definition, tuple[Passage, bool]] = {}
    is_suspect = cache(partial(_may_have_a_test, model))
    for entry in project.crossings.workers:
        if entry.passage.pickled and not entry.passage.speculative:
            for visit in model.calls.run_by(entry):
                if not visit.guessed and is_suspect(visit.function):
                    found.setdefault(visit.function, (entry.passage, True))
    bases = {
        base: sent.passage
        for sent in reversed(sent_classes)
        if not sent.passage.speculative
        for base in model.cls(sent.definition).lineage
    }
    for base, passage in bases.items():
        for method in project.children(base.definition):
            is_method = method.kind == "function" and method.name not in ON_THE_ORIGINAL
            if is_method and is_suspect(method):
                found.setdefault(method, (passage, False))
    return found


def _may_have_a_test(model: Model, function: Definition) -> bool:
    """Whether it has an `is` with a literal or a global that is data. Nothing is parsed."""
    words, path = model.project.summary(function).identities, function.place.path
    if LITERAL in words:
        return True
    origins = (model.globals.references.origin(Global(path, word)) for word in words)
    return any(model.globals.kind(each) in (*_KINDS_OF_DATA, "import") for each in origins)


def _may_run_on_a_copy(model: Model, method: Definition) -> bool:
    """The parent's methods count too where a worker makes the object and sends it back."""
    owner = model.project.enclosing(method)
    makers = model.project.children_named(owner, "__init__") if owner else []
    return not model.calls.runs_in(method).only_parent or any(
        model.calls.runs_in(maker).worker for maker in makers
    )


def _tests(model: Model, function: Site) -> Iterator[_Test]:
    for node in nodes.own_nodes(function.node):
        match node:
            case ast.Compare(left, [ast.Is() | ast.IsNot()], [right]):
                for subject, fixed in ((left, right), (right, left)):
                    if value := _fixed_value(model, function.at(fixed)):
                        yield _Test(function.at(node), subject, fixed, value)
                        break


def _fixed_value(model: Model, site: Site) -> Site | None:
    """A literal itself, or the one value of the global that a name reads."""
    if nodes.is_literal(site.node):
        return site
    root = nodes.root_of(site.node) if isinstance(site.node, ast.Name | ast.Attribute) else None
    reference = model.globals.references.at(site.at(root)) if root else None
    if not reference or reference.site.node is not site.node:
        return None
    if model.globals.kind(reference.origin) not in _KINDS_OF_DATA:
        return None
    file = model.file(reference.origin.path)
    value = file.only_value(file.global_named(reference.origin.name))
    return file.site(value) if value else None


def _loses_identity(node: ast.AST) -> bool:
    """Whether it is a literal that unpickling makes anew. CPython keeps the smallest ones."""
    match node:
        case ast.Constant(str() | bytes() as text):
            return len(text) > 1
        case ast.Constant(int() as number):
            return number > 256
        case ast.Constant(float()):
            return True
    return isinstance(node, ast.Tuple) and bool(node.elts) and nodes.is_literal(node)


def _may_have_crossed(model: Model, test: _Test, is_run: bool) -> bool:
    """Whether the subject may be that very literal in the parent, and a copy of it here."""
    file, method = test.site.file, model.classes.method_around(test.site)
    found = file.resolve(test.subject)
    wanted = getattr(test.value.node, "value", None)
    if not (found.unknown or found.library or wanted in found.constants):
        return False
    for source in file.alternatives(test.subject):
        root = nodes.root_of(source)
        if method and root in method.self_loads:
            return True
        if is_run and isinstance(root, ast.Name) and not file.variable(root).is_global:
            return True
    return False


def _by_value(test: _Test, passage: Passage) -> Diagnosis:
    site, found = test.site, test.site.file.resolve(test.subject)
    assert isinstance(site.node, ast.Compare)
    kind = type(ast.literal_eval(ast.unparse(test.value.node))).__name__
    # An array would answer `==` with an array, and a number of another type with True.
    is_plain = not (found.unknown or found.library or found.instances)
    is_simple = all(not isinstance(node, ast.Call) for node in nodes.descendants(test.subject))
    edit = CompareByValue(site.path, site.node, test.subject, None if is_plain else kind)
    doubt = None if is_plain or is_simple else "its left side would be evaluated twice"
    problem = (
        f"`{ast.unparse(site.node)}` compares by identity, which a pickled {kind} does not keep."
    )
    return _diagnosis(test, problem, passage, Fix("Compare it with `==`.", (edit,), doubt=doubt))


def _is_marker(model: Model, test: _Test) -> bool:
    """Whether the global is an object that is told by its identity, and that pickle copies."""
    value = test.value
    if not isinstance(value.node, ast.Call):
        return False
    classes = model.classes.all_of(value.file.callee(value.node).classes)
    return value.file.is_builtin(value.node.func, "object") or any(
        not cls.library_bases and not cls.has("__reduce__", "__reduce_ex__", "__new__")
        for cls in classes
    )


def _is_sent(model: Model, owner: Class, sent_classes: list[SentClass], name: str) -> bool:
    """Whether instances cross with the attribute as it is."""
    family = {each.definition for each in (owner, *owner.subclasses)}
    carriers = [model.cls(sent.definition) for sent in sent_classes if sent.definition in family]
    return bool(model.attribute(owner, name).stores) and any(
        not model.pickling(cls).reducer and not is_left_out(model, cls, name) for cls in carriers
    )


def _by_name(context: Context, owner: Class, marker: str, names: list[str]) -> Fix | Refusal:
    """Sends a marker's name in its place, in each of some attributes."""
    summary = f"Send the name of `{marker}`, and take the worker's own in `__setstate__`."
    sent = f'"<{marker}>"'
    is_plain = not (owner.has_slots or owner.is_frozen or owner.has("__setattr__"))
    # The loops' variables could be those of a method that the class has.
    if len(names) > _MARKED_APART and is_plain and not owner.has(*PICKLING_METHODS):
        loop = f"for name in {names_tuple(names)}:\n"
        adjust = f"    if state.get(name) is {marker}:\n        state[name] = {sent}"
        arrived = f"isinstance(state.get(name), str) and state[name] == {sent}"
        restore = f"    if {arrived}:\n        setattr(self, name, {marker})"
        change = StateChange(adjust=(loop + adjust,), restore=(loop + restore,))
    else:
        changes = []
        for hazard in (Hazard(context.model, owner, name) for name in names):
            held = hazard.code_or_none
            arrived = f"isinstance({held}, str) and {hazard.code} == {sent}"
            plan = converted_if(hazard, f"{held} is {marker}", sent, arrived, marker, summary)
            changes.append(plan.change)
        change = StateChange.merge(changes)
    reason = f"A pickled `{marker}` would arrive as another object, so send its name."
    change = replace(change, keep_deep_copies=True, reason=reason)
    result = change_state(context, owner.definition, change)
    if isinstance(result, Refusal):
        return result
    return Fix(summary, result.edits, result.claims, result.doubt)


def _diagnosis(test: _Test, problem: str, passage: Passage, remedy: Fix | Refusal) -> Diagnosis:
    site, last = test.site, nodes.end(test.site.node)[0]
    sends = tuple(Span(step.path, step.line, step.line) for step in passage.route[-1:])
    if passage.from_test and not site.file.project.is_test(site.path):
        sends = ()  # A test that is mended fails, at worst, and library code stays as it is.
    symbol = ast.unparse(test.subject)
    return Diagnosis(
        RULE, site.path, site.line, last, symbol, problem, _SYMPTOM, passage, remedy, sends
    )
