"""Code that carries state to workers only under spawn, where "not fork" is meant."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.analysis.model import Definition, Passage
from safeify.findings import Step
from safeify.rewrite.edits import ReplaceExpression
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix
from safeify.rules.startup.worker_global import RULE
from safeify.rules.startup.workers import Workers
from safeify.semantic import nodes
from safeify.semantic.files import Site


def diagnose(context: Context, workers: Workers) -> Iterator[Diagnosis]:
    project = context.project
    for call in project.calls_to(*project.catalog.effects.calls("gets-start-method")):
        if not project.is_test(call.place.path) and _serves_workers(workers, call.inside):
            with context.isolated(call.place.path):
                tests = _tests_of(context.model.site(call.place))
                if all(_is_spawn_test(each.node) for each in tests):
                    yield from (_diagnosis(each) for each in tests if _carries(workers, each))


def _serves_workers(workers: Workers, code: Definition) -> bool:
    """Whether it makes workers, runs in them, or is a method of an object that they are sent."""
    project = workers.project
    sent = (each.definition for each in project.crossings.classes)
    return any(project.enclosing(code) in project.mro(cls) for cls in sent) or any(
        project.around_call(launch.place) == code
        or any(run.function == code for run in workers.runs(launch))
        for launch in workers.launches
    )


def _tests_of(call: Site) -> list[Site]:
    """What the start method goes into, directly or through a variable."""
    file = call.file
    if getattr(call.node, "args", None) or getattr(call.node, "keywords", None):
        return []  # It may be None.
    targets = [node for node in nodes.targets_of(file, call.node) if isinstance(node, ast.Name)]
    loads = [load for target in targets for load in file.loads_after(target)]
    return [call.at(file.parent(node) or node) for node in (loads if targets else [call.node])]


def _is_spawn_test(node: ast.AST) -> bool:
    match node:
        case ast.Compare(_, [ast.Eq() | ast.NotEq()], [ast.Constant("spawn")]):
            return True
    return False


def _carries(workers: Workers, test: Site) -> bool:
    """Whether the code that the test selects stores something, and chooses no start method."""
    file, branch = test.file, test.statement
    if not (isinstance(branch, ast.If) and file.flow.contains(branch.test, test.node)):
        return False
    block = file.flow.block(branch)
    leaves = file.flow.leaves(branch.body[-1])
    selected = [*branch.body, *branch.orelse, *(block[block.index(branch) + 1 :] if leaves else ())]
    parts = list(nodes.executed(selected))
    code = file.function_around(test.node) or file.tree
    others = {nodes.string(node) for node in nodes.own_nodes(code)} & {"fork", "forkserver"}
    calls = [workers.model.effects(test.at(n)) for n in parts if isinstance(n, ast.Call)]
    chooses = any("spawn" in map(nodes.string, call.node.args) for call in calls)
    stores = any(isinstance(getattr(node, "ctx", None), ast.Store) for node in parts)
    does_work = stores or any(call.is_own or call.changes_receiver() for call in calls)
    return does_work and not (others or chooses or any(isinstance(n, ast.Raise) for n in parts))


def _diagnosis(test: Site) -> Diagnosis:
    assert isinstance(test.node, ast.Compare)
    sign = "!=" if isinstance(test.node.ops[0], ast.Eq) else "=="
    edit = ReplaceExpression(test.path, test.node, f'{ast.unparse(test.node.left)} {sign} "fork"')
    return Diagnosis(
        rule=RULE,
        path=test.path,
        line=test.line,
        end_line=nodes.end(test.node)[0],
        symbol="get_start_method",
        problem="This test singles out spawn, but a forkserver's workers start afresh too.",
        error="under forkserver, the default from Python 3.14, workers silently lack their state",
        passage=Passage(
            (Step(test.path, test.line, "forkserver is taken for fork here"),), "likely"
        ),
        remedy=Fix('Ask whether the start method is "fork".', (edit,)),
    )
