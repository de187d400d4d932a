"""What the statements that run on a connection leave in it, which a new one would lack."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from safeify.rules.diagnosis import Refused
from safeify.rules.handles.attributes import called
from safeify.rules.handles.openings import Opening
from safeify.semantic import nodes
from safeify.semantic.files import Site
from safeify.semantic.model import Model
from safeify.semantic.values import Use

_QUERY = re.compile(r"\s*\(?\s*(select|with|values|explain|show|describe)\b", re.IGNORECASE)
_CHANGE_AFTER_WITH = re.compile(
    r"\s*with\b.*\)\s*(insert|update|delete|replace|merge)\b", re.IGNORECASE | re.DOTALL
)
_SETTING = re.compile(r"\s*(pragma\s+[\w.]+\s*=|set\b|use\b|attach\b|load\b)", re.IGNORECASE)
_INSPECTION = re.compile(r"\s*pragma\b", re.IGNORECASE)
_SCHEMA = re.compile(r"\s*create\b", re.IGNORECASE)
_PRIVATE = re.compile(r"\bcreate\s+temp|\btemp\.|:memory:", re.IGNORECASE)


def _statement_texts(call: Site) -> list[str] | None:
    """How each SQL statement that a call may run begins, or None if that is not known."""
    pending, texts = list(getattr(call.node, "args", ())[:1]), list[object]()
    for node in pending:
        match node:
            case ast.BinOp(first) | ast.JoinedStr([first, *_]):
                starts = [first]
            case ast.Call(ast.Attribute(first, "format")):
                starts = [first]
            case ast.Call(_, [first]) if nodes.called_name(node) == "text":
                starts = [first]
            case ast.Name() if (values := call.file.values_at(node)).complete:
                starts = list(values)
            case ast.Constant(text):
                starts, texts = [], [*texts, text]
            case _:
                resolved = call.file.resolve(node)
                if resolved.unknown or not resolved.constants:
                    return None
                starts, texts = [], [*texts, *resolved.constants]
        pending += [start for start in starts if start not in pending]
    return [part for text in texts for part in str(text).split(";") if part.strip()] or None


def _passed_texts(call: Site, model: Model) -> list[str] | None:
    """The statements that callers write out for a wrapper such as `query(sql)`."""
    given = getattr(call.node, "args", ())[:1]
    origins = (origin for node in given for origin in model.origins(call.at(node)))
    texts = (nodes.string(origin.site.node) or "" for origin in origins if origin.is_whole)
    return [part for text in texts for part in text.split(";") if part.strip()] or None


def _drops_rows(call: Site, model: Model) -> Site | None:
    """Where the parent gives unknown text to a wrapper that returns rows, and ignores them."""
    edges = model.calls.calls_of(call.inside) if isinstance(call.statement, ast.Return) else ()
    for edge in (edge for edge in edges if not edge.guessed):
        caller = model.site(edge.place)
        is_dropped = isinstance(caller.parent, ast.Expr) and _statement_texts(caller) is None
        if is_dropped and not model.calls.runs_in(edge.caller).only_worker:
            return caller
    return None


def is_setting(call: Site) -> bool:
    return any(map(_SETTING.match, _statement_texts(call) or ()))


def check_statement(use: Use, uses: list[Use], openings: list[Opening]) -> Iterator[str]:
    """Raises `Refused` for a harm that it sees, and yields what it could not show."""
    call = use.site.at(nodes.method_call(use.site.file, use.site.node) or use.site.node)
    known = _statement_texts(call)
    texts = known or _passed_texts(call, openings[0].model)
    if any(map(_PRIVATE.search, texts or ())):
        raise Refused(
            f"it has temporary tables ({call.where}), which a new connection would not see",
            "use ordinary tables, or make them in each worker",
        )
    if not known and any(map(_SETTING.match, texts or ())):
        yield f"a caller sets it up through {call.where}, and a new connection would lack that"
    changes = [
        text
        for text in texts or ()
        if _CHANGE_AFTER_WITH.match(text)
        or not any(pattern.match(text) for pattern in (_QUERY, _SETTING, _INSPECTION))
    ]
    nearby = [other for other in uses if other.when.inside == use.when.inside]
    # A statement whose text is not known is a query if its rows are read.
    is_read = not isinstance(call.parent, ast.Expr) or any(
        called(u).startswith("fetch") for u in nearby
    )
    if not known and (caller := _drops_rows(call, openings[0].model)):
        yield f"{caller.where} runs a statement for its effect, which a new connection may lack"
    if not changes and (known or is_read):
        return
    if any(map(_SCHEMA.match, changes)) and any(map(_may_be_in_memory, openings)):
        yield f"the database whose tables it makes ({call.where}) may be in memory"
    is_schema = bool(changes) and all(map(_SCHEMA.match, changes))
    is_embedded = not any(opening.entry.remote for opening in openings)
    if is_embedded and (is_schema or called(use) == "executescript"):
        return
    if not any(_commits(other, call) for other in nearby):
        yield f"a change ({call.where}) may not be committed, and a new connection would not see it"


def _may_be_in_memory(opening: Opening) -> bool:
    """Whether its path comes as it is from out of sight: a caller, a settings file, an option."""
    path = opening.path
    if not path or isinstance(path.node, ast.BinOp | ast.JoinedStr):
        return False
    found, effects = path.resolve(), opening.model.catalog.effects
    makers = ((name.partition("(")[0],) for name in found.library)
    is_foreign = bool(opening.entry.private_paths) and not all(
        any(effects.find(does, maker) for does in ("joins-paths", "temporary", "locates"))
        for maker in makers
    )
    return is_foreign or (found.unknown and not isinstance(path.node, ast.Call))


def _commits(use: Use, change: Site) -> bool:
    site, flow = use.site, use.site.file.flow
    if site.file is not change.file:
        return False
    if use.kind == "enter":
        return not isinstance(site.node, ast.Call) and flow.contains(site.statement, change.node)
    is_beside = called(use) == "commit" and site.inside == change.inside
    return is_beside and flow.always_follows([site.node], change.node)
