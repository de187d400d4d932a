"""Recognises the expressions that give a handle, and reads their arguments."""

from __future__ import annotations

import ast
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from safeify.analysis.model import Resource
from safeify.catalog.effects import Does
from safeify.catalog.handles import Handle, Mode
from safeify.rewrite.edits import ref
from safeify.semantic import nodes
from safeify.semantic.arguments import argument, first_argument
from safeify.semantic.files import File, Site
from safeify.semantic.model import Model

KINDS = ("handle", "derived", "pointer", "stream")
_UNKNOWN = object()


@dataclass(frozen=True)
class Opening:
    """An expression that makes a handle."""

    model: Model
    site: Site
    entry: Handle

    @property
    def call(self) -> ast.Call | None:
        return self.site.node if isinstance(self.site.node, ast.Call) else None

    @property
    def path(self) -> Site | None:
        node = self.call and first_argument(self.call, self.entry.path)
        return self.site.at(node) if node else None

    def values(self, mode: Mode) -> set[object] | None:
        """All that one of its mode arguments may be. None if that is not known."""
        found = self._values(mode)
        return None if _UNKNOWN in found else found

    def known_values(self, mode: Mode) -> set[object]:
        """Those that it is seen to be, whatever else it may be."""
        return self._values(mode) - {_UNKNOWN}

    def _values(self, mode: Mode) -> set[object]:
        call, found = self.call, set[object]()
        if call is None or self.site.file.is_builtin(call.func, "map"):
            return {mode.default}
        given = argument(call, mode.keyword, mode.position)
        options = [{mode.keyword: self.site.at(given)}] if given else self._unpacked_options(call)
        for each in options:
            if each is None or mode.keyword not in each:
                found.add(_UNKNOWN if each is None else mode.default)
                continue
            resolved = each[mode.keyword].resolve()
            # `mmap.ACCESS_READ` is a mode, but an attribute of parsed options only holds one.
            named = [name.rpartition(".")[2] for name in resolved.library if "(" not in name]
            values = {*resolved.constants, *named}
            is_open = resolved.unknown or not values or len(named) < len(resolved.library)
            found |= {*values, _UNKNOWN} if is_open else values
        return found or {_UNKNOWN}

    def _unpacked_options(self, call: ast.Call) -> Sequence[Mapping[str, Site] | None]:
        """What its `**options` may be, with None for what is not written out, or is changed."""
        model, unpacked = self.model, [each.value for each in call.keywords if each.arg is None]
        if len(unpacked) != 1 or ast.Starred in map(type, call.args):
            return [None if nodes.has_unpacking(call) else {}]
        sites = (origin.site for origin in model.origins(self.site.at(unpacked[0])))
        made = [site for site in sites if not isinstance(site.node, ast.Name | ast.Attribute)]
        source = made[0] if made else self.site
        if any(use.changes for use in model.uses(source, parts=False)):
            return [None]
        is_alone = all(source.file.flow.contains(source.node, site.node) for site in made)
        match source.node:
            case ast.Dict(keys, values) if is_alone and all(map(nodes.string, keys)):
                return [
                    {nodes.string(k) or "": source.at(v) for k, v in zip(keys, values, strict=True)}
                ]
            case ast.Call(ast.Name("dict"), [], given) if is_alone and all(k.arg for k in given):
                return [{each.arg or "": source.at(each.value) for each in given}]
            case ast.arg() if source.node is getattr(source.parent, "kwarg", None):
                function = self.site.inside
                calls = [
                    model.files.site_near(edge.place) for edge in model.calls.edges_to(function)
                ]
                bound = (
                    (c, model.bind(c, function) if isinstance(c.node, ast.Call) else None)
                    for c in calls
                )
                return [
                    {k: c.at(v) for k, v in b.rest_keywords.items()} if b and b.complete else None
                    for c, b in bound
                ]
        return [None]

    @property
    def modes(self) -> set[object] | None:
        return self.values(self.entry.mode) if self.entry.mode else set()

    @property
    def can_write(self) -> bool:
        if self.entry.mode is None:
            return self.entry.kind != "derived"
        return self.modes is None or not self.modes <= set(self.entry.mode.reads)

    @property
    def is_text(self) -> bool:
        """Whether its mode may make it give text, and not bytes."""
        default = str(self.entry.mode.default) if self.entry.mode else ""
        modes = map(str, self.modes or ["t"])
        return not self.entry.mapped and any("t" in m or "b" not in m + default for m in modes)

    @property
    def after_fork(self) -> str:
        """What a forked child does with this handle, given how it was opened."""
        entry = self.entry
        values = entry.usable_when and self.values(entry.usable_when)
        # An older release of the library may share an offset after all, as a log can show.
        is_damaged = entry.reuses_open and any(s.damaged for s in self.model.project.sightings)
        if entry.usable_when and values and values <= set(entry.usable_when.reads):
            return entry.after_fork if is_damaged else "use"
        # Dropping a buffered file that can write would move the parent's offset.
        updates = entry.mode and (self.modes or set()) & set(entry.mode.updates)
        return "keep" if updates and entry.after_fork == "drop" else entry.after_fork

    @property
    def callee(self) -> str:
        """The canonical name of what it calls."""
        names = self.model.effects(self.site).names if self.call else ()
        return next((name for name in names if name in self.entry.call), self.entry.call[0])

    def annotation(self, file: File) -> str:
        """The code of its type, in a file."""
        entry, callee = self.entry, self.callee
        name = entry.text_annotation if entry.text_annotation and self.is_text else entry.annotation
        if not name and "(" not in callee and callee.rpartition(".")[2][:1].isupper():
            name = callee
        if "." in name and not can_import(file, name):
            is_spelt = name == callee and file is self.site.file and self.call
            return f'"{nodes.dotted(self.site.node)[:-2]}"' if is_spelt else ref("typing.Any")
        head, bracket, rest = (name or "typing.Any").partition("[")
        return (ref(head) if "." in head else head) + bracket + rest

    def has_suffix(self, suffix: str) -> bool | None:
        """Whether the path that is opened may end so. None if its text does not say."""
        origins = self.model.origins(self.path) if self.path else ()
        texts = filter(None, (nodes.string(origin.site.node) for origin in origins))
        endings = (text.rpartition(".")[1:] for text in texts)
        suffixes = [dot + word for dot, word in endings if dot and word.isalpha()]
        return suffix in suffixes if suffixes else None

    @property
    def is_surely_a_handle(self) -> bool:
        """Some calls give plain data as often as they give a handle."""
        suffix = self.entry.only_with
        wraps_one = self.path is not None and any(
            e.kind == "handle" for e in handle_kinds(self.path)
        )
        return suffix is None or bool(suffix and (self.has_suffix(suffix) or wraps_one))


def can_import(file: File, name: str) -> bool:
    """Whether importing a name's library with a file makes it need nothing new."""
    imports = (each for each in file.tree.body if isinstance(each, ast.Import | ast.ImportFrom))
    modules = (
        getattr(each, "module", alias.name) or "" for each in imports for alias in each.names
    )
    known = {module.partition(".")[0] for module in modules}
    return name.partition(".")[0] in known | sys.stdlib_module_names


def opening_of(model: Model, resource: Resource) -> Opening:
    return Opening(model, model.site(resource.made_at), resource.entry)


def handle_kinds(site: Site) -> list[Handle]:
    """The kinds of handle that an expression may be."""
    node, handles = site.node, site.file.project.catalog.handles
    if not isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
        return []
    is_slice = isinstance(getattr(node, "slice", None), ast.Slice | ast.Tuple)
    found = []
    for name in site.resolve().library:
        entry = handles.get(name.removesuffix("()"))
        # `h5py.File()[]` is a handle as it stands; `lmdb.open().begin` only makes one.
        is_value = name.endswith(("()", "[]")) or not nodes.call_of(site.file, node)
        is_maker = entry is not None and entry.kind == "handle" and not name.endswith("()")
        if entry and is_value and not is_maker and entry.kind in KINDS:
            found += [] if entry.kind == "derived" and is_slice else [entry]
    return found


def openings_in(model: Model, site: Site) -> list[Opening]:
    """The library calls that make handles in some code, and in the helpers that give it some."""
    found, pending = [], [site]
    for code in pending:
        for call in map(code.at, nodes.calls_in(code.node)):
            effects = model.effects(call)
            found += [Opening(model, call, each) for each in effects.handles if each.kind in KINDS]
            if effects.is_own and handle_kinds(call):
                helpers = map(model.site, effects.callee.functions)
                pending += [helper for helper in helpers if helper not in pending]
    return found


def fork_policy(openings: list[Opening]) -> str:
    """The most careful of the policies of the handles that are opened by name."""
    roots = [opening for opening in openings if opening.entry.kind != "derived"] or openings
    if any(opening.entry.mapped for opening in openings):
        roots = [each for each in openings if not isinstance(each.site.parent, ast.withitem)]
    policies = {opening.after_fork for opening in roots}
    return next((policy for policy in ("keep", "close", "drop") if policy in policies), "use")


def named_for(file: File, does: Does, node: ast.AST | str | None) -> bool:
    """Whether the catalog knows a word, or that of a call, for doing something."""
    word = node if isinstance(node, str) else nodes.last_name(node)
    return file.project.catalog.effects.method(does, word)


def is_empty_container(file: File, node: ast.AST | None) -> bool:
    """Whether it is `{}`, `[]`, `OrderedDict()`, `[None] * n` or the like."""
    match node:
        case ast.BinOp(left):
            return is_empty_container(file, left)
        case ast.List(items) | ast.Dict(_, items):
            return all(map(nodes.is_none, items))
        case ast.ListComp(item) | ast.DictComp(_, item):
            return nodes.is_none(item)
        case ast.Call(ast.Attribute(_, "fromkeys"), [_]):
            return True
        case ast.Call(_, [], []):
            return named_for(file, "makes-container", node)
    return False
