"""Whether a worker that runs some code again gets the parent's result, and leaves no trace."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Literal

from safeify.semantic import nodes
from safeify.semantic.effects import CallEffects, is_bookkeeping
from safeify.semantic.files import Site
from safeify.semantic.model import Model

# With `caution` it is shown to repeat, but handing the result over is surer. A `doubt` is
# something that cannot be shown, and a `harm` is seen.
Grade = Literal["caution", "doubt", "harm"]
GRADES: tuple[Grade, ...] = ("caution", "doubt", "harm")


@dataclass(frozen=True)
class Obstacle:
    grade: Grade
    cause: Literal["output", "chance", "order", "effect", "unknown", "timing"]
    reason: str  # a clause that follows "line 3, "

    @property
    def rank(self) -> int:
        return GRADES.index(self.grade)


def obstacle_in(call: CallEffects) -> Obstacle | None:
    """Why each worker should not make a call again. The project's own functions are read apart."""
    if call.is_own:
        return None
    name = nodes.dotted(call.node.func).removeprefix("?.")
    again = f"where each worker would call `{name}` again"
    kinds = {handle.kind for handle in call.handles}
    if _varies(call) or kinds & {"shared", "process", "pool", "thread", "stream"}:
        return Obstacle("harm", "chance", f"where `{name}` gives each worker a result of its own")
    if call.does("makes-folder"):
        may_exist = getattr(call.keyword("exist_ok"), "value", False)
        return None if may_exist else Obstacle("harm", "effect", again)
    if call.overwrites_a_file() or call.does("changes-files", "redone-by-fork"):
        return Obstacle("harm", "effect", again)
    if call.does("once", "exits"):
        is_message = call.does("outputs") or any(n.startswith("tqdm.") for n in call.names)
        return Obstacle("harm", "output" if is_message else "effect", again)
    if call.does("measures"):  # A function times itself.
        return Obstacle("caution", "chance", again)
    if call.does("computes", "repeats", "sets-up", "seeds", "mutates", "only-wraps"):
        return None
    if _is_plain(call):
        return None
    if kinds and not kinds & {"other", "cache"}:
        return Obstacle("caution", "unknown", again)
    return Obstacle("doubt", "unknown", f"where `{name}` is not known to give each worker the same")


def _varies(call: CallEffects) -> bool:
    if call.does("measures"):
        return not (call.file.function_around(call.node) and is_bookkeeping(call.file, call.node))
    if call.does("makes-generator"):
        return not call.node.args and not call.node.keywords
    return call.does("varies") or (call.does("draws") and not call.does("seeds"))


def _is_plain(call: CallEffects) -> bool:
    """Whether it makes one of the project's objects, or calls a method of a computed value."""
    if call.callee.classes:
        return not call.callee.library
    if call.names or not isinstance(call.node.func, ast.Attribute):
        return False
    # Whatever made the value is judged where it is called. An import is no such place.
    root = nodes.root_of(call.node)
    return not (
        isinstance(root, ast.Name) and call.file.variable(root).is_import and call.callee.unknown
    )


def of_callback(site: Site) -> Obstacle | None:
    """Why a library's function that is given to a call, as a sort key is, may not repeat."""
    root = nodes.root_of(site.node) if isinstance(site.node, ast.Name | ast.Attribute) else None
    if not isinstance(root, ast.Name):
        return None
    variable, effects = site.file.variable(root), site.file.project.catalog.effects
    names = site.resolve().library if variable.is_import or not variable.bindings else ()
    if any(effects.find(does, names) for does in ("varies", "measures", "draws")):
        name = nodes.dotted(site.node)
        return Obstacle("harm", "chance", f"where `{name}` gives each worker a result of its own")
    return None


def keeps_set_order(model: Model, site: Site) -> bool:
    """Whether it is a set whose order may be used. That differs from process to process."""
    return _is_set(model, site) and not _ignores_order(model, site)


def _is_set(model: Model, site: Site, through_names: bool = True) -> bool:
    match site.node:
        case ast.Set(items):
            return not all(isinstance(getattr(item, "value", None), int) for item in items)
        case ast.SetComp():
            return True
        case ast.Call():
            return model.effects(site).does("makes-set")
        case ast.BinOp(left, ast.BitOr() | ast.BitAnd() | ast.BitXor() | ast.Sub(), right):
            return any(
                nodes.called_name(side) in ("keys", "items")
                or _is_set(model, site.at(side), through_names)
                for side in (left, right)
            )
        case ast.Name(ctx=ast.Load()) if through_names:
            return any(_may_be_set(model, each) for each in _values(model, site))
    return False


def _values(model: Model, name: Site) -> list[Site]:
    """What is assigned to a variable, in this file or in the one that it is imported from."""
    reference = model.globals.references.at(name)
    if reference and reference.origin.path != name.path and reference.kind == "load":
        file = model.file(reference.origin.path)
        bindings = file.global_named(reference.origin.name).bindings
    else:
        file, bindings = name.file, name.file.variable(name.node).bindings
    return [file.site(value) for node in bindings if (value := nodes.assigned_value(file, node))]


def _may_be_set(model: Model, value: Site) -> bool:
    return _is_set(model, value, through_names=False)


def _ignores_order(model: Model, site: Site) -> bool:
    """A set that is made from another in a way that cannot be followed counts as its use."""
    file, node, outer = site.file, site.node, site.parent
    if call := nodes.method_call(file, node) or nodes.receiving_call(file, node):
        effects = model.effects(site.at(call))
        is_filled = effects.word == "update" and nodes.method_call(file, node) is call
        return is_filled or (effects.does("ignores-order") and not effects.keyword("key"))
    if isinstance(outer, ast.comprehension) and outer.iter is node:
        whole = site.at(file.parent(outer) or outer)
        return isinstance(whole.node, ast.SetComp) or _ignores_order(model, whole)
    if isinstance(outer, ast.BinOp):  # The result is judged in its turn, if it is seen as a set.
        return _may_be_set(model, site.at(outer)) or _ignores_order(model, site.at(outer))
    is_named = file.assigned_variable(node) is not None and _may_be_set(model, site)
    return is_named or isinstance(outer, ast.Compare | ast.AugAssign) or nodes.is_tested(file, node)
