"""Whether a new handle has the same data and the same state as the one that it stands for.

Each check raises `Refused` for a harm that it sees, and yields what it could not show.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.catalog.handles import Handle
from safeify.rules.diagnosis import Refused
from safeify.rules.handles.attributes import HandleAttribute, called, run_by
from safeify.rules.handles.openings import Opening, handle_kinds, named_for
from safeify.rules.handles.safety import sql
from safeify.rules.handles.wording import OPEN_IN_WORKER
from safeify.rules.handles.wrappers import position_of
from safeify.semantic import nodes
from safeify.semantic.files import Site
from safeify.semantic.values import Use

_ONE_WRITER = "let one process write, and have the workers return what to write"
_PROCESS_PATHS = ("/dev/std", "/dev/fd/", "/proc/self/")


class Writes(Refused):
    """The handle may be a writer's, though some callers may be known to pass a reader's mode."""


def check(related: list[HandleAttribute]) -> Iterator[str]:
    openings = list({o.site: o for attribute in related for o in attribute.openings}.values())
    for opening in openings:
        yield from check_opening(opening)
    for attribute in related:
        for store in attribute.stores:
            if nodes.called_name(store.value) == "enter_context":
                raise Refused(
                    f"an exit stack keeps it too ({store.site.where})",
                    "close it in a `close()` method instead, then run safeify again",
                )
        yield from _check_uses(attribute, openings)
        if position_of(attribute):
            _check_keepers(attribute, {other.name for other in related})
        if not attribute.is_followed_to_the_end:
            yield f"`{attribute.name}` is used in too many places to look at them all"


def has_unknown_mode(opening: Opening) -> bool:
    mode = opening.entry.mode
    # Where every mode is harmless, it does not matter which one is given.
    return bool(
        mode and opening.modes is None and not {True, False} <= {*mode.reads, *mode.updates}
    )


def check_opening(opening: Opening) -> Iterator[str]:
    entry, where, mode = opening.entry, opening.site.where, opening.entry.mode
    if entry.kind == "stream":
        raise Refused(
            f"a stream like this ({where}) has no name to open it by",
            "keep it in the parent and leave it out of `__getstate__`, or make it in the worker",
        )
    if mode and (others := opening.known_values(mode) - {*mode.reads, *mode.updates}):
        raise Writes(
            f"it is opened for writing (`{mode.keyword}` is {min(map(repr, others))}, {where}), "
            "and opening it again could lose data",
            f"{_ONE_WRITER}; or, if it only reads, pass {mode.reads[0]!r}",
        )
    if mode and has_unknown_mode(opening):
        yield f"its `{mode.keyword}` ({where}) is not known, and a writer's would lose data"
    arguments = opening.call.args if opening.call else [None]
    if opening.path:
        yield from _check_path(opening, opening.path)
    elif entry.private_paths and not arguments:
        raise _private(opening)
    elif entry.mapped and entry.mode and arguments and isinstance(arguments[0], ast.UnaryOp):
        raise _private(opening)  # A map of descriptor -1 has no file.


def _private(opening: Opening) -> Refused:
    return Refused(
        f"what it opens ({opening.site.where}) may exist only in this process, so a worker would "
        "get an empty or different one",
        "keep the data in a file, or send the workers the data itself",
    )


def _check_path(opening: Opening, path: Site) -> Iterator[str]:
    resolved, where = path.resolve(), opening.site.where
    texts = {value for value in resolved.constants if isinstance(value, str)}
    texts.update(filter(None, map(nodes.string, nodes.descendants(path.node))))
    whole, *parts = opening.entry.private_paths or (None,)
    is_descriptor = not {"os.open()", "os.pipe()[]"}.isdisjoint(resolved.library)
    if is_descriptor or int in map(type, resolved.constants):
        raise Refused(
            f"it is opened from a descriptor or device number ({where}), which means "
            "something else in another process",
            OPEN_IN_WORKER,
        )
    marks = (*parts, *_PROCESS_PATHS)
    if whole in resolved.constants - {None} or any(m in text for text in texts for m in marks):
        raise _private(opening)
    if not {"io.BytesIO()", "io.StringIO()"}.isdisjoint(resolved.library):
        raise Refused(
            f"it reads from a buffer ({where}), which it has already moved through",
            "keep the bytes, and open a new buffer on them in the worker",
        )
    if any(entry.kind == "stream" for entry in handle_kinds(path)):
        raise Refused(f"it reads from a stream that has no name ({where})", OPEN_IN_WORKER)
    is_built = (
        isinstance(path.node, ast.BinOp | ast.JoinedStr) or nodes.last_name(path.node) == "join"
    )
    if (resolved.unknown or resolved.library) and not is_built:
        for text in _texts_near(opening, parts):
            yield f"what it opens ({where}) may be the {nodes.string(text.node)!r} of {text.where}"


def _texts_near(opening: Opening, marks: list[str]) -> Iterator[Site]:
    """The names of private databases that nearby code has, and does not open on the spot."""
    model, own = opening.model, opening.site.path
    near = [own, *model.project.imports(own), *model.project.importers(own)]
    for mark in marks:
        for file in (model.file(path) for path in near if mark in model.project.text(path)):
            for node in (n for n in file.parsed.walk_naming(mark) if nodes.string(n) == mark):
                taker = nodes.receiving_call(file, node)
                if not (taker and model.effects(file.site(taker)).handles):
                    yield file.site(node)


def is_setting(site: Site, kinds: list[Handle]) -> bool:
    """Whether one use of a handle configures it, so that a new one needs the same."""
    parent, call = site.parent, nodes.method_call(site.file, site.node)
    if isinstance(parent, ast.Attribute) and isinstance(parent.ctx, ast.Store):
        return True
    if nodes.called_name(nodes.receiving_call(site.file, site.node)) == "byref":
        return any(entry.kind == "pointer" for entry in kinds)
    name = nodes.last_name(call)
    if call is None or any(name in entry.statements for entry in kinds):
        return call is not None and sql.is_setting(site.at(call))
    if any(name in entry.settings for entry in kinds):
        return True
    if any(entry.position and name in entry.position.sets for entry in kinds):
        # One method may set a video's position or any other of its properties.
        return name == "set" and not any("_POS_" in nodes.last_name(each) for each in call.args)
    is_local = not any(entry.remote for entry in kinds)
    return (
        is_local
        and isinstance(site.file.parent(call), ast.Expr)
        and named_for(site.file, "configures", name)
    )


def settings_of(attribute: HandleAttribute) -> list[Use]:
    kinds = [opening.entry for opening in attribute.openings]
    return [use for use in attribute.uses if is_setting(use.site, kinds)]


def _check_uses(attribute: HandleAttribute, openings: list[Opening]) -> Iterator[str]:
    """Looks at the uses of the handle, and of the handles that are made from it."""
    model, kinds = attribute.model, [opening.entry for opening in openings]
    is_writable = any(opening.can_write for opening in openings)
    is_buffer = any(entry.position or entry.kind == "pointer" for entry in kinds)
    for use in attribute.derived_uses:
        site, name = use.site, called(use)
        call = nodes.method_call(site.file, site.node)
        taker = nodes.receiving_call(site.file, call if call and name == "fileno" else site.node)
        if taker and model.effects(site.at(taker)).does("locks-file"):
            raise Refused(
                f"it carries a file lock ({site.where}) that a new handle would not hold",
                "take the lock in the process that needs it, on a handle of its own",
            )
        if (
            call
            and name == "fileno"
            and ast.Attribute in map(type, nodes.targets_of(site.file, call))
        ):
            raise Refused(
                f"its descriptor's number is kept ({site.where}), and would not be a new one's",
                "call `fileno()` where the number is used",
            )
        if call and _begins_a_writer(site.at(call), openings):
            raise Refused(
                f"it keeps a transaction, and a new one would see later changes ({site.where})",
                "begin a transaction for each read",
            )
        if call and any(name in entry.statements for entry in kinds):
            yield from sql.check_statement(use, attribute.derived_uses, openings)
        elif use.kind == "escape" and use.doubtful and any(entry.statements for entry in kinds):
            yield f"`{use.name}` ({site.where}) may set it up in a way that a new one would lack"
        writes = name != "commit" and any(name in entry.writes for entry in kinds)
        if is_buffer and use in attribute.uses:
            writes |= use.changes and isinstance(site.parent, ast.Subscript)
            writes |= bool(
                taker and use.kind != "store" and named_for(site.file, "writes-to", taker)
            )
            writes |= getattr(site.parent, "arg", None) == "file"
        if is_writable and writes:
            raise Writes(
                f"it is written to ({site.where}), and a new handle could lose that", _ONE_WRITER
            )


def _begins_a_writer(call: Site, openings: list[Opening]) -> bool:
    """Whether a call makes a writer of the same kind as a reader that is kept."""
    kept = [each.entry for each in openings if each.entry.kind == "derived" and each.entry.mode]
    made = (
        Opening(openings[0].model, call, entry) for entry in handle_kinds(call) if entry in kept
    )
    return bool(kept) and any(opening.can_write for opening in made)


def _check_keepers(attribute: HandleAttribute, renewed: set[str]) -> None:
    """An object that was given the old handle would not follow the new one's position."""
    for site in (use.site for use in attribute.uses):
        keeper = nodes.receiving_call(site.file, site.node)
        if isinstance(site.parent, ast.comprehension) and site.parent.iter is site.node:
            made = site.file.parent(site.parent)
            targets = (
                nodes.targets_of(site.file, made) if isinstance(made, ast.GeneratorExp) else []
            )
        elif keeper:
            call = attribute.model.effects(site.at(keeper))
            keeps = call.word.lstrip("_")[:1].isupper() or call.does("wears", "binds-arguments")
            targets = nodes.targets_of(site.file, keeper) if keeps else []
        else:
            continue
        for target in targets:
            if isinstance(target, ast.Attribute) and target.attr not in renewed:
                raise Refused(
                    f"`{target.attr}` ({site.at(target).where}) would go on using the old handle",
                    "make it in the method that uses it, then run safeify again",
                )


def check_pointer(
    members: list[HandleAttribute], opened: Site, late: list[ast.AST]
) -> Iterator[str]:
    """C has no catalog, so the calls that make a pointer must show that they open for reading."""
    model = members[0].model
    if all(nodes.last_name(o.site.node).endswith("char_p") for m in members for o in m.found):
        return  # It is only text.
    calls = [opened.at(node) for node in late if isinstance(node, ast.Call)]
    helpers = map(model.site, sorted(run_by(model, *calls)))
    own = (each for each in helpers if isinstance(each.parent, ast.ClassDef))
    calls += [helper.at(call) for helper in own for call in nodes.calls_in(helper.node)]
    given = [call.at(each) for call in calls for each in getattr(call.node, "args", ())]
    values = [
        v for each in given for v in (*each.resolve().constants, getattr(each.node, "value", 0))
    ]
    texts = (v.decode("latin-1") if isinstance(v, bytes) else v for v in values)
    modes = {t for t in texts if isinstance(t, str) and t.rstrip("bt+") in ("r", "w", "a", "x")}
    names = [nodes.last_name(call.node) for call in calls]
    file, words = (
        opened.file,
        (nodes.last_name(n) for g in given for n in nodes.descendants(g.node)),
    )
    varies = not modes and any("mode" in word or "flag" in word for word in words)
    if (
        varies
        or any(m[0] != "r" for m in modes)
        or any(named_for(file, "writes-to", n) for n in names)
    ):
        raise Writes(
            f"it may be opened for writing ({opened.where})",
            "give the readers a class of their own, or open it in the worker",
        )
    if not any(word in name.lower() for name in names for word in ("open", "read", "load")):
        yield "what the pointer refers to cannot be shown to come from a file"
