"""Whether a global can reach a fresh worker, and whether a copy of it will do."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from safeify.analysis.model import Passage, Resource
from safeify.rules.diagnosis import Refused
from safeify.rules.startup.identity import identity_doubts
from safeify.rules.startup.workers import Launch, Workers
from safeify.semantic import nodes
from safeify.semantic.arguments import argument
from safeify.semantic.files import File, Site
from safeify.semantic.globals import NAME_ONLY, Access
from safeify.semantic.model import Model
from safeify.semantic.references import Global
from safeify.semantic.values import first_key

_PLAIN_TYPES = ("int", "float", "str", "bool", "Path")
_OPTIONS = "argparse.ArgumentParser().parse_args()"
_STREAMS = frozenset({"sys.stdin", "sys.stdout", "sys.stderr"})
_OPEN_ITS_OWN = "have each worker open its own, in an initializer"
_SET_ITS_OWN = "have each worker set it, in an initializer"
_MAKE_ITS_OWN = "send what it is made from, and make it again in an initializer"


def check_sendable(
    workers: Workers, launch: Launch, variable: Global, attribute: str | None = None
) -> None:
    """Raises `Refused`."""
    name = f"{variable.name}.{attribute}" if attribute else variable.name
    sent = workers.project.would_send(*variable, attribute)
    for each in sent.unimportable:
        home = each.definition.place.path
        raise Refused(
            f"`{name}` holds `{each.definition.name}`, which workers cannot import from {home}",
            f"move `{each.definition.name}` to a module of its own, and run again",
        )
    resources = [loose.resource for loose in sent.loose]
    resources += [h.resource for cls in sent.classes for h in cls.holdings if not h.dropped]
    resources += [resource for each in sent.definitions for _, resource in each.blockers]
    resources += _stored_resources(workers, variable, attribute)
    for resource in resources:
        entry, where = resource.entry, f"{resource.made_at.path}:{resource.made_at.line}"
        if entry.kind == "shared":
            _check_context(workers, launch, name, resource)
            _check_no_addresses(workers.model, name, resource)
        elif not entry.pickles:
            is_open = entry.kind in ("handle", "derived", "stream")
            what = f"a `{entry.types[0]}` object" if entry.types else "an object"
            what = "an open handle" if is_open else what
            raise Refused(
                f"`{name}` holds {what} from {where}, which cannot be pickled",
                _OPEN_ITS_OWN if is_open else _MAKE_ITS_OWN,
            )
    effects, kinds = workers.project.catalog.effects, _library_kinds(workers, variable)
    if _OPTIONS in kinds and attribute is None:
        file = workers.model.file(variable.path)
        _check_defaults(file, name, _option_calls(file))
    for kind in kinds if attribute is None else ():
        own = workers.project.catalog.handles.get(kind)
        if (own and own.kind == "standard") or effects.find("stays-behind", (kind,)):
            raise Refused(f"`{name}` may be `{kind}`, which cannot be pickled", _SET_ITS_OWN)
    if attribute is None:
        _check_made(workers, variable)
    is_view = effects.find("views", kinds)
    if is_view or (attribute is None and _is_given_a_view(workers.model, variable)):
        raise Refused(
            f"`{variable.name}` {'is' if is_view else 'holds'} a view of shared memory, "
            "which pickle turns into a copy",
            "send the shared buffer, and make the view again in an initializer",
        )
    is_shared = any(resource.entry.kind == "shared" for resource in resources)
    if not (is_shared or effects.find("shares", kinds)):
        _check_no_results(workers, launch, variable)


def is_shared_view(model: Model, site: Site) -> bool:
    """Whether an expression may be an array over a buffer from `multiprocessing`."""
    if not isinstance(site.node, ast.Name | ast.Attribute | ast.Call):
        return False
    if not model.catalog.effects.find("views", site.resolve().library):
        return False
    calls = (each.site for each in model.origins(site) if isinstance(each.site.node, ast.Call))
    return any(entry.kind == "shared" for call in calls for entry in model.effects(call).handles)


def _is_given_a_view(model: Model, variable: Global) -> bool:
    """Whether one is assigned to an item or an attribute of it."""
    stores = (each.site for each in model.globals.writes(variable) if each.kind == "change")
    return any(
        isinstance(site.statement, ast.Assign)
        and is_shared_view(model, site.at(site.statement.value))
        for site in stores
    )


def _check_made(workers: Workers, variable: Global) -> None:
    """Modules, and objects such as a progress bar, which are no hazard where only items travel."""
    model = workers.model
    for site in (each.site for each in model.globals.writes(variable) if each.kind == "bind"):
        value = nodes.assigned_value(site.file, site.node)
        for made in site.file.alternatives(value) if value else ():
            call = model.effects(site.at(made)) if isinstance(made, ast.Call) else None
            if call and (call.does("stays-behind") or "module" in (e.kind for e in call.handles)):
                raise Refused(
                    f"`{variable.name}` is made by `{nodes.dotted(call.node.func)}` at "
                    f"{call.site.where}, and cannot be pickled",
                    _MAKE_ITS_OWN,
                )


def options_to_send(workers: Workers, launch: Launch, variable: Global) -> dict[str, bool]:
    """Of parsed options, all that workers read, each with whether it is surely there.

    Empty if it is something else, or if workers use it as a whole. Raises `Refused`.
    """
    model, file = workers.model, workers.model.file(variable.path)
    if set(_library_kinds(workers, variable)) != {_OPTIONS} or not workers.is_complete(launch):
        return {}
    runs = {run.function for run in workers.runs(launch)}
    references = model.globals.references.to(variable)
    sites = [each.site for each in references if each.kind == "load"]
    sites = [s for s in sites if s.inside in runs or model.calls.runs_in(s.inside).worker]
    keys = dict.fromkeys(getattr(site.parent, "attr", "__dict__") for site in sites)
    if not references.complete or any(map(nodes.is_dunder, keys)):
        return {}
    calls, found = _option_calls(file), {}
    for key in keys:
        check_sendable(workers, launch, variable, key)
        own = [call for call in calls if key in _destinations(call)]
        _check_defaults(file, f"{variable.name}.{key}", own)
        found[key] = _is_always_set(workers, variable, [file.site(call) for call in own])
    return found


def _is_always_set(workers: Workers, variable: Global, declarations: list[Site]) -> bool:
    """Whether the one parser is told of an option before it parses, and always gives it a value."""
    file, order = workers.model.file(variable.path), workers.order
    roots = map(nodes.root_of, _option_calls(file))
    parsers = {file.variable(root) for root in roots if isinstance(root, ast.Name)}
    writes = workers.model.globals.writes(variable)
    binds = [w.site for w in writes if w.kind == "bind" and not order.runs_on_import(w.site)]
    return (
        len(parsers) == 1
        and not any(map(workers.project.files_using, ("add_subparsers", "SUPPRESS")))
        and not any(write.kind == "remove" for write in writes)
        and all(order.always_precedes(declarations, bind) for bind in binds)
    )


def _destinations(call: ast.Call) -> list[str]:
    """The attributes that a call of `add_argument` or `set_defaults` sets."""
    if nodes.called_name(call) == "set_defaults":
        return [given.arg for given in call.keywords if given.arg]
    if destination := nodes.keyword(call, "dest"):
        return [nodes.string(destination) or ""]
    flags = [nodes.string(node) or "" for node in call.args]
    longest = [flag for flag in flags if flag.startswith("--")] or flags
    return [flag.lstrip("-").replace("-", "_") for flag in longest[:1]]


def _check_defaults(file: File, name: str, calls: list[ast.Call]) -> None:
    """What a parser is given as a default ends up among the options."""
    for call in calls:
        for option in call.keywords:
            if nodes.called_name(call) == "set_defaults" or option.arg in ("default", "const"):
                is_stream = not _STREAMS.isdisjoint(file.resolve(option.value).library)
                if is_stream or isinstance(option.value, ast.Lambda):
                    what = "a standard stream" if is_stream else "a lambda"
                    raise Refused(
                        f"`{name}` holds {what} from {file.site(option.value).where}, which "
                        "cannot be pickled",
                        "pass the options that workers read as arguments of their task",
                    )


def _option_calls(file: File) -> list[ast.Call]:
    words = ("add_argument", "set_defaults")
    calls = (node for node in file.parsed.walk_naming(*words) if isinstance(node, ast.Call))
    return [call for call in calls if nodes.called_name(call) in words]


def _stored_resources(
    workers: Workers, variable: Global, attribute: str | None
) -> Iterator[Resource]:
    """Those that code puts into the object, also where it knows that only as a parameter."""
    model = workers.model
    file = model.file(variable.path)
    for binder in model.globals.binders(variable):
        for use in model.uses(file.site(binder)):
            is_inside = attribute is None or first_key(use.part) in (attribute, None)
            if use.kind != "change" or use.inside or use.value.in_worker or not is_inside:
                continue
            assigned = [getattr(use.site.statement, "value", None)]
            for value in filter(None, use.call.args if use.call else assigned):
                for made in use.site.file.alternatives(value):
                    site = use.site.at(made)
                    entries = model.effects(site).handles if isinstance(made, ast.Call) else []
                    sure = (entry for entry in entries if entry.only_with is None)
                    yield from (Resource(entry, site.place, Passage(())) for entry in sure)


def _check_context(workers: Workers, launch: Launch, name: str, resource: Resource) -> None:
    """A lock that is made for forked workers has no name by which others could open it."""
    project, made = workers.project, workers.model.site(resource.made_at)
    own, theirs = _start_method_of(made), launch.entries[0].start_method
    choices = project.calls_to(*project.catalog.effects.calls("sets-start-method"))
    sites = [workers.model.site(call.place) for call in choices]
    if own == "fork" or (theirs and not (own or workers.order.always_precedes(sites, made))):
        raise Refused(
            f"`{name}` is made at {made.where} in another context than its workers",
            "make it with the context that starts the workers, and run again",
        )


def _check_no_addresses(model: Model, name: str, resource: Resource) -> None:
    """Shared memory reaches a fresh worker, but what its pointers lead to does not."""
    made = model.site(resource.made_at)
    kind = argument(made.node, "typecode_or_type", 0) if isinstance(made.node, ast.Call) else None
    if kind and model.catalog.effects.find("points", made.file.resolve(kind).library):
        raise Refused(
            f"`{name}` holds pointers from {made.where}, which are valid only in a forked worker",
            "share the bytes themselves, in an array of `c_char`, or send a list",
        )


def _start_method_of(made: Site) -> str | None:
    """The method in `get_context(method).Lock()`, also where a variable holds the context."""
    file, receiver = made.file, getattr(getattr(made.node, "func", None), "value", None)
    options = file.values_at(receiver).items if isinstance(receiver, ast.Name) else [receiver]
    calls = (node for node in options if isinstance(node, ast.Call))
    return next(filter(None, (nodes.string(argument(call, "method", 0)) for call in calls)), None)


def _library_kinds(workers: Workers, variable: Global) -> tuple[str, ...]:
    """The libraries' objects that it may be bound to."""
    binds = (each.site for each in workers.model.globals.writes(variable) if each.kind == "bind")
    pairs = ((site.file, nodes.assigned_value(site.file, site.node)) for site in binds)
    return tuple(name for file, value in pairs if value for name in file.resolve(value).library)


def is_plain_data(workers: Workers, variable: Global) -> bool:
    """Whether it only ever holds a number, a string, a path, or options that are such."""
    model, writes = workers.model, workers.model.globals.writes(variable)
    values = [(each.site, nodes.assigned_value(each.site.file, each.node)) for each in writes]
    return writes.complete and all(
        value and write.kind == "bind" and _is_plain(model, site.at(value))
        for write, (site, value) in zip(writes, values, strict=True)
    )


def _is_plain(model: Model, site: Site) -> bool:
    match site.node:
        case ast.Constant() | ast.JoinedStr():
            return True
        case ast.BinOp(left, _, right):
            return _is_plain(model, site.at(left)) and _is_plain(model, site.at(right))
        case ast.Subscript(value) | ast.Attribute(value):
            is_argument = "sys.argv" in site.file.resolve(value).library
            return is_argument or _are_plain_options(model, site.at(value))
        case ast.Call():
            is_scalar = site.file.is_builtin(site.node.func, "int", "float", "str", "bool", "len")
            is_path = model.effects(site).does("joins-paths")
            return is_scalar or is_path or _are_plain_options(model, site)
    return False


def _are_plain_options(model: Model, site: Site) -> bool:
    """Whether it is what `argparse` gives, with no option that is a file or a function."""
    if site.resolve().library != (_OPTIONS,):
        return False
    file, calls = site.file, _option_calls(site.file)
    options = (option for call in calls for option in call.keywords)
    elsewhere = set(model.project.files_using("add_argument")) & {*model.project.imports(file.path)}
    is_whole = all(
        nodes.is_literal(option.value)
        or option.arg in ("help", "choices")
        or (option.arg == "type" and nodes.last_name(option.value) in _PLAIN_TYPES)
        for option in options
    )
    return bool(calls) and is_whole and not elsewhere


def _check_no_results(workers: Workers, launch: Launch, variable: Global) -> None:
    """Workers that fill it for the parent would only fill their copies."""
    model = workers.model
    changes = [
        write
        for entry in launch.entries
        for write in workers.own_writes(launch, entry, variable)
        if write.is_change and write.site.inside not in workers.initializing
    ]
    if changes and _is_a_container(workers, variable):
        # A forked worker's list or dict is a copy too. Only what is in it may be shared.
        changes = [write for write in changes if len(write.part) > 1 or _collects(model, write)]
    tasks = [model.site(entry.boundary) for entry in launch.entries]
    in_workers = {run.function for run in workers.runs(launch)}
    for reference in model.globals.references.to(variable) if changes else ():
        site = reference.site
        if site.inside in in_workers or reference.kind != "load":
            continue
        accesses = model.globals.in_nodes(site.path, [site.node])
        reads = [each for each in accesses if each.kind == "read" and each.part != NAME_ONLY]
        is_affected = any(change.affects(read) for change in changes for read in reads)
        if is_affected and any(workers.order.precedes(task, site) for task in tasks):
            raise Refused(
                f"workers change their own `{variable.name}` at {changes[0].site.where}, and the "
                f"parent then reads its own at {site.where}",
                "return the results from the task, or use a `multiprocessing` queue or manager",
            )


def _collects(model: Model, write: Access) -> bool:
    """Whether it adds a result, which is lost under fork too and worth saying so."""
    site = write.made_at or write.site
    call = nodes.method_call(site.file, site.node)
    return call is not None and model.effects(site.at(call)).does("adds")


def _is_a_container(workers: Workers, variable: Global) -> bool:
    binds = [each.site for each in workers.model.globals.writes(variable) if each.kind == "bind"]
    values = [(site.file, nodes.assigned_value(site.file, site.node)) for site in binds]
    return bool(values) and all(
        value and file.resolve(value).is_container for file, value in values
    )


def copy_doubts(workers: Workers, reads: Sequence[Access], in_place: bool) -> Iterator[str]:
    """The ways in which a worker that is given a copy may still differ from a forked one."""
    model = workers.model
    for site, variable in dict.fromkeys((read.site, read.origin) for read in reads):
        name, writes = variable.name, model.globals.writes(variable)
        yield from identity_doubts(workers, site, name, in_place)
        for code in filter(workers.project.is_decorated, workers.order.frames(site)):
            is_cached = _is_cached(model.site(code))
            if is_cached and any(workers.order.precedes(site, write.site) for write in writes):
                yield f"the parent's `{code.name}` may have cached an earlier `{name}`"


def import_doubts(workers: Workers, launch: Launch, variable: Global) -> Iterator[str]:
    """A module that a worker imports late would make its changes a second time, in the copy."""
    order, runs = workers.order, {run.function for run in workers.runs(launch)}
    frames = (order.frames(write.site) for write in workers.model.globals.writes(variable))
    callers = (caller for each in frames for found in each.values() for caller in found)
    modules = {caller.path for caller in callers if order.is_on_import(caller)}
    for path in sorted(modules - {variable.path}):
        for site in (each for each in order.late_imports(path) if each.inside in runs):
            yield f"workers import {path} at {site.where}, which changes `{variable.name}` again"


def _is_cached(function: Site) -> bool:
    handles = function.file.project.catalog.handles
    decorators = getattr(function.node, "decorator_list", ())
    names = (name for node in decorators for name in function.file.resolve(node).library)
    entries = (handles.get(each) for name in names for each in (name, name.removesuffix("()")))
    return any(entry and entry.kind == "cache" for entry in entries)
