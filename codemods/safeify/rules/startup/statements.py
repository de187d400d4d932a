"""What one statement of a script reads, writes and does, with the functions that it runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from safeify.analysis.model import Definition
from safeify.catalog.effects import matches
from safeify.catalog.startup import ProcessState
from safeify.rules.startup.process_state import stores_into
from safeify.rules.startup.repeats import Obstacle, keeps_set_order, obstacle_in, of_callback
from safeify.rules.startup.workers import Workers, is_definition
from safeify.semantic import nodes
from safeify.semantic.edges import Edge
from safeify.semantic.effects import CallEffects
from safeify.semantic.files import File, Site
from safeify.semantic.globals import Access
from safeify.semantic.model import Model
from safeify.semantic.references import Global
from safeify.semantic.scopes import Variable
from safeify.semantic.values import WHOLE

# The name of a setting that fresh workers inherit, as the environment, and a key in it or None.
Inherited = tuple[str, str | None]
_ABOUT_THE_INSTALLATION = ("version", "version_info", "hasattr", "platform")
_MESSAGES = ("print", "warn")


@dataclass
class Behaviour:
    """What some code does by itself."""

    accesses: list[Access] = field(default_factory=list)
    calls: list[CallEffects] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    inherited_reads: set[Inherited] = field(default_factory=set)
    inherited_writes: set[Inherited] = field(default_factory=set)
    patches: list[str] = field(default_factory=list)  # the libraries' attributes that it sets
    wears: bool = False  # it keeps an object that reading changes, such as an iterator


@dataclass(eq=False)
class Statement(Behaviour):
    node: ast.stmt = field(default_factory=ast.Pass)
    functions: set[Definition] = field(default_factory=set)
    index: int = 0
    starts: bool = False  # it starts workers

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def line(self) -> int:
        return self.node.lineno

    @property
    def reads(self) -> list[Access]:
        return [access for access in self.accesses if access.kind == "read"]

    @property
    def writes(self) -> list[Access]:
        return [access for access in self.accesses if access.kind != "read"]

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def is_definition(self) -> bool:
        return self.is_import or is_definition(self.node)

    @property
    def obstacle(self) -> Obstacle | None:
        """The gravest reason why a worker should not run it again, judged by itself."""
        return max(self.obstacles, key=lambda each: each.rank, default=None)

    @property
    def set_up(self) -> list[str]:
        """The names of what it calls or sets to configure the process."""
        calls = (call for call in self.calls if call.does("sets-up", "seeds"))
        calls = (call for call in calls if not _sets_own_attribute(call))
        return [*self.patches, *(name for call in calls for name in call.names)]

    @property
    def prepares_nothing(self) -> bool:
        """Whether it is shown to leave the process and the files as they are. It may print."""
        is_known = all(each.cause in ("output", "chance", "order") for each in self.obstacles)
        changes = any(call.changes_a_file() or call.does("makes-folder") for call in self.calls)
        is_local = all(write.origin.path == write.path for write in self.writes)
        return is_known and is_local and not (changes or self.set_up or self.inherited_writes)


class Statements:
    def __init__(self, workers: Workers, file: File) -> None:
        self._model = workers.model
        self._file = file
        states = workers.project.catalog.states.values()
        self._inherited = [state for state in states if state.inherited != "never"]
        self._known = workers.behaviours

    def read(self, node: ast.stmt) -> Statement:
        statement = Statement(node=node)
        own = self._of_nodes(self._file, [node])
        if isinstance(node, ast.Try) and any(map(is_definition, nodes.executed(node.body))):
            # What an optional import prints when it fails does no harm.
            own.obstacles = [each for each in own.obstacles if each.cause != "output"]
        elif is_shim(self._file, node):  # Nor does a warning about a version.
            own.obstacles = [o for o in own.obstacles if o.cause not in ("output", "unknown")]
        for edge in self._model.calls.made_by(self._file.site(node)):
            if not edge.guessed and self._is_run(edge, own):
                visits = self._model.calls.below(edge.callee, edge.receiver)
                statement.functions.update(each.function for each in visits if not each.guessed)
                if not visits.complete:
                    reason = "which runs too much code to tell whether each worker can repeat it"
                    statement.obstacles.append(Obstacle("doubt", "unknown", reason))
        # The body of a class that the statement defines is among its own nodes.
        called = sorted(each for each in statement.functions if each.kind != "class")
        for part in [own, *map(self.of_function, called)]:
            statement.accesses += part.accesses
            statement.calls += part.calls
            statement.obstacles += part.obstacles
            statement.patches += part.patches
            statement.inherited_reads |= part.inherited_reads
            statement.inherited_writes |= part.inherited_writes
            statement.wears |= part.wears
        return statement

    def _is_run(self, edge: Edge, own: Behaviour) -> bool:
        """A function that is only put in a table, a partial or a holder does not run yet."""
        is_stored = edge.kind == "callback" and edge.callee.kind != "class"
        return not (is_stored and all(map(_only_stores, own.calls)))

    def of_function(self, function: Definition) -> Behaviour:
        if function not in self._known:
            self._known[function] = self._of_function(function)
        return self._known[function]

    def _of_function(self, function: Definition) -> Behaviour:
        site = self._model.site(function)
        found = self._of_nodes(site.file, nodes.body_of(site.node))
        if changes_closure(self._model, site) or changed_defaults(self._model, site):
            state = state_of(function)
            found.accesses.append(Access("read", state, state, WHOLE, site))
            found.accesses.append(Access("change", state, state, WHOLE, site))
        return found

    def _of_nodes(self, file: File, roots: list[ast.AST]) -> Behaviour:
        found = Behaviour(self._model.globals.in_nodes(file.path, roots))
        parts = list(nodes.executed(roots))
        for node in parts:
            if isinstance(node, ast.Call):
                call = self._model.effects(file.site(node))
                found.calls.append(call)
                found.obstacles += filter(None, [obstacle_in(call), *self._of_callbacks(call)])
                makes_state = call.does("wears", "makes-generator") or bool(call.handles)
                found.wears |= makes_state and _is_kept(file, node)
            elif isinstance(node, ast.GeneratorExp):
                found.wears |= _is_kept(file, node)
            if isinstance(node, ast.expr) and keeps_set_order(self._model, file.site(node)):
                reason = "where each worker would go through a set in an order of its own"
                found.obstacles.append(Obstacle("doubt", "order", reason))
        inherited = {
            target
            for state in self._inherited
            for target in _note_inherited(state, file, parts, found)
        }
        # To set the environment is not to change the module that holds it.
        setters = {node for each in inherited for node in nodes.chain(each)}
        found.accesses = [a for a in found.accesses if a.kind == "read" or a.node not in setters]
        found.patches = [
            name
            for node in parts
            if isinstance(node, ast.Attribute | ast.Subscript) and node not in inherited
            for name in _patched(file, node)
        ]
        return found

    def _of_callbacks(self, call: CallEffects) -> Iterator[Obstacle | None]:
        """Libraries' functions that a call runs and does not name as calls: keys and factories."""
        given = [*call.node.args, *(keyword.value for keyword in call.node.keywords)]
        yield from (
            of_callback(call.site.at(node))
            for node in given
            if not call.does("wears", "declares-field")
        )
        for cls in self._model.classes.all_of(call.callee.classes):
            fields = [
                (base, *field) for base in reversed(cls.lineage) for field in base.fields.items()
            ]
            for base, name, node in fields[len(call.node.args) :]:
                if (factory := base.factory_of(node.value)) and not call.keyword(name):
                    yield of_callback(base.file.site(factory))


def is_shim(file: File, node: ast.stmt) -> bool:
    """Whether it picks among libraries' names, by what it asks those libraries."""
    if not isinstance(node, ast.If) or file.flow.tests_process(node):
        return False
    parts = list(nodes.executed([node]))
    values = [part.value for part in parts if isinstance(part, ast.Assign)]
    read = [
        file.variable(n) for n in parts if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)
    ]
    words = {nodes.last_name(n).strip("_").lower() for n in nodes.descendants(node.test)}
    return (
        bool(values)
        and all(nodes.called_name(n.value) in _MESSAGES for n in parts if isinstance(n, ast.Expr))
        and not words.isdisjoint(_ABOUT_THE_INSTALLATION)
        and all(isinstance(value, ast.Name | ast.Attribute | ast.Constant) for value in values)
        and all(each.is_import or not each.bindings for each in read)
    )


def _sets_own_attribute(call: CallEffects) -> bool:
    """Whether it is `setattr` on the script's own options, and not on a library's object."""
    if not (call.file.is_builtin(call.node.func, "setattr") and call.node.args):
        return False
    owner = call.file.resolve(call.node.args[0])
    is_options = all(name.startswith("argparse.") for name in owner.library)
    return bool(owner.library) and is_options and not (owner.modules or owner.classes)


def changed_defaults(model: Model, function: Site) -> list[str]:
    """The parameters whose default, if a call leaves them to it, the function changes."""
    file, node = function.file, function.node
    assert isinstance(node, nodes.Function)
    lasting = (arg for arg, value in nodes.defaults(node) if _is_mutable(value))
    return [arg.arg for arg in lasting if _changes(model, function, file.variable(arg))]


def changes_closure(model: Model, function: Site) -> bool:
    """Whether it changes a variable of the function around it."""
    file, node = function.file, function.node
    if any(isinstance(part, ast.Nonlocal) for part in nodes.own_nodes(node)):
        return True
    free = file.free_variables(node, nodes.body_of(node))
    return any(_changes(model, function, each) for each in free if not each.is_global)


def _changes(model: Model, function: Site, variable: Variable) -> bool:
    loads = (n for n in variable.loads if function.file.flow.contains(function.node, n))
    return any(use.changes for load in loads for use in model.uses(function.at(load), "here"))


def state_of(function: Definition) -> Global:
    """Stands for what a function keeps from call to call. Its closures share one."""
    return Global(function.place.path, f"<{function.symbol.partition('.<locals>')[0]}>")


def _is_mutable(default: ast.expr) -> bool:
    return isinstance(default, ast.List | ast.Dict | ast.Set | ast.Call)


def _note_inherited(
    state: ProcessState, file: File, parts: list[ast.AST], found: Behaviour
) -> list[ast.expr]:
    """Note some code's uses of the environment or the like. Returns the expressions that set it."""
    words = {name.rpartition(".")[2] for name in state.stored_in}
    targets = stores_into(file, parts, state)
    for target in targets:
        key = state.name, nodes.string(getattr(target, "slice", None))
        found.inherited_writes.add(key)
        if isinstance(file.parent(target), ast.AugAssign):
            found.inherited_reads.add(key)
    for call in found.calls:
        key = state.name, _key(file, next(iter(call.node.args), None)) if words else None
        is_set = not set(state.set_by).isdisjoint(call.names)
        if is_set:
            found.inherited_writes.add(key)
            targets.append(call.node)
        is_idempotent = is_set and call.is_for_effect and call.word in ("setdefault", "update")
        if matches(state.read_by, call.names) and not is_idempotent:
            found.inherited_reads.add(key)
    for node in (n for n in parts if isinstance(n, ast.Name | ast.Attribute)):
        outer = file.parent(node) if nodes.last_name(node) in words else None
        is_read = outer and not (
            node in targets or outer in targets or nodes.method_call(file, node)
        )
        if is_read and set(state.stored_in).intersection(file.resolve(node).library):
            is_asked = isinstance(outer, ast.Compare) and isinstance(
                outer.ops[0], ast.In | ast.NotIn
            )
            key_node = getattr(outer, "left" if is_asked else "slice", None)
            found.inherited_reads.add((state.name, _key(file, key_node)))
    return targets


def _key(file: File, node: ast.expr | None) -> str | None:
    """The string that it is, also through a variable that has no other value."""
    return nodes.string(
        file.only_value(file.variable(node)) if isinstance(node, ast.Name) else node
    )


def _only_stores(call: CallEffects) -> bool:
    is_lazy = call.does("binds-arguments", "wears") and not call.does("iterates")
    return is_lazy or any(name in call.catalog.holders for name in call.names)


def _is_kept(file: File, node: ast.expr) -> bool:
    """Whether a value outlives the expression that makes it."""
    outer = file.parent(node)
    call = nodes.receiving_call(file, node)
    if call and file.callee(call).classes:
        return True
    used_up = ast.For | ast.comprehension | ast.withitem | ast.Attribute | ast.Starred | ast.Expr
    return not (call or isinstance(outer, used_up))


def _patched(file: File, target: ast.Attribute | ast.Subscript) -> list[str]:
    """The library's name that a target assigns to, as in `Image.MAX_PIXELS = None`."""
    root = nodes.root_of(target)
    if isinstance(target.ctx, ast.Load) or not isinstance(root, ast.Name):
        return []
    owners = file.resolve(target.value).library if file.variable(root).is_import else ()
    return [f"{owner}.{nodes.last_name(target)}" for owner in owners]
