"""The initializer that gives workers what only the parent has."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

from safeify.analysis.model import WorkerEntry
from safeify.rules.startup.accesses import ANY_NAME
from safeify.rules.startup.parts import first_key
from safeify.rules.startup.program import Program
from safeify.rules.syntax import called_name

if TYPE_CHECKING:
    from safeify.rules.startup.worker_global import Lack


def advice(program: Program, lacks: list[Lack], *, is_alone: bool) -> str:
    """One function for all that the workers of one boundary lack of one object or module."""
    path, name = lacks[0].variable
    if lacks[0].write.binding[1] == ANY_NAME:
        name = program.project.module_name(path).rpartition(".")[2]
        names = dict.fromkeys(lack.variable[1] for lack in lacks)
        value = f"dict({', '.join(f'{each}={name}.{each}' for each in names)})"
        body = "globals().update(value)"
    elif lacks[0].write.kind == "bind":
        value, body = name, f"global {name}; {name} = value"
    else:
        value, body = _copying(program, lacks)
    function = f"_set_{name.strip('_').lower()}"
    hooks = _hooks(program, lacks[0].entry)
    # A loader gives its hook the worker's number.
    parameters = "value, worker_id" if hooks and "initializer" not in hooks else "value"
    where = f"add `def {function}({parameters}): {body}` to {path}"
    entry = lacks[0].entry
    steps = f"{where}, and {how_to_run(program, entry, function, value)}"
    others = (each for each in program.fresh_workers if each.boundary.path == entry.boundary.path)
    if hooks and (not is_alone or any(each.initializer for each in others)):
        return f"{steps}. There is room for only one `{hooks[0]}`, so have one call the others"
    return steps


def _copying(program: Program, lacks: list[Lack]) -> tuple[str, str]:
    """What to send, and how to put it into an object that other modules may have imported."""
    name, origin = lacks[0].variable[1], lacks[0].write.origin
    binders = program.accesses.binders(origin)
    made = (
        getattr(program.project.file(origin[0]).parent(binders[0]), "value", None)
        if binders
        else None
    )
    maker = called_name(made) if isinstance(made, ast.Call) else type(made).__name__.lower()
    if maker.startswith("list"):
        return name, f"{name}[:] = value"
    is_table = re.search(r"dict|^(set|setcomp|counter|cn|cfgnode|munch|box)$", maker.lower())
    if is_table or _is_a_mapping(program, lacks[0]):
        return name, f"{name}.update(value)"
    if "configparser" in maker.lower():
        return name, f"{name}.read_dict(value)"
    keys = [first_key(lack.write.part) for lack in lacks]
    is_class = bool(binders) and isinstance(binders[0], ast.ClassDef)
    if is_class and None in keys:
        keys = [first_key(lack.read.part) for lack in lacks]
    if any(_is_subscripted(program, lack) for lack in lacks):
        return name, f"{name}[...] = value" if _is_array(
            maker
        ) else f"global {name}; {name} = value"
    if keys and None not in keys:
        parts = ", ".join(f"{name}.{key}" for key in dict.fromkeys(keys))
        return f"({parts})" if "," in parts else parts, f"{parts} = value"
    return f"vars({name})", f"vars({name}).update(value)"


def _is_a_mapping(program: Program, lack: Lack) -> bool:
    """Going by its class, or by what the parent calls on it."""
    project, write = program.project, lack.write
    classes = project.resolve(write.path, write.node).instances
    if classes:
        bases = (base for cls in classes for base in project.mro(cls) if isinstance(base, str))
        return any(re.search(r"dict$|cfgnode$", base.lower()) for base in bases)
    method = getattr(project.file(write.path).parent(write.node), "attr", "")
    return method == "update" or method.startswith("merge_from_")


def _is_array(maker: str) -> bool:
    return maker in ("zeros", "ones", "empty", "full", "array")


def _is_subscripted(program: Program, lack: Lack) -> bool:
    return isinstance(program.project.file(lack.write.path).parent(lack.write.node), ast.Subscript)


def _hooks(program: Program, entry: WorkerEntry) -> list[str]:
    """The parameters of a boundary that take a function for each worker to run first."""
    names = program.project.resolve_in_call(entry.boundary).library
    catalog = program.project.catalog.boundaries
    makers = [name.partition("()")[0] for name in names]
    return [hook for name in makers for b in catalog.get(name, []) for hook in b.initializers]


def how_to_run(program: Program, entry: WorkerEntry, function: str, value: str = "") -> str:
    """How to have each worker of this kind of boundary call a function first."""
    hooks = _hooks(program, entry)
    if "initializer" in hooks:
        arguments = f", initargs=({value},)" if value else ""
        return f"make the pool with `initializer={function}{arguments}`"
    first = f"call `{function}({'value' if value else ''})` first in `{entry.function.name}`"
    if hooks and not value:
        return f"call it from `{hooks[0]}`"
    if hooks:
        hook = f"functools.partial({function}, {value})"
        return f"pass `{hooks[0]}={hook}`"
    if not value:
        return first
    carrier = "keep it on the object that is sent" if entry.receiver else "pass it as an argument"
    return f"{first}; for `value`, take `{value}` in the parent and {carrier}"
