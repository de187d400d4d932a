"""What the project expects of a function object, beyond being able to call it.

A hoist is safe if every use of the function is a call, a store or a send. Each other use asks for
a more careful form, or rules the hoist out.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from safeify.analysis.found import Found
from safeify.analysis.model import Resolved
from safeify.catalog.conventions import is_named_like_class
from safeify.rules.hoisting.defaults import bound_by_partial
from safeify.rules.hoisting.source import Source
from safeify.semantic import nodes
from safeify.semantic.files import File, Site
from safeify.semantic.nodes import Function
from safeify.semantic.values import Use

NAMES = ("__name__", "__qualname__")
_COPIED = (*NAMES, "__doc__", "__module__", "__annotations__")
_FUNCTIONS_ONLY = ("__code__", "__defaults__", "__kwdefaults__", "__closure__", "__globals__")
_PARTIALS_ONLY = ("func", "args", "keywords")
_KINDS_OF_FUNCTION = ("types.FunctionType", "types.LambdaType", "functools.partial")
_NAMES_THE_KIND = ("isfunction", "isroutine", "FunctionType", "LambdaType")
_DOTTED_READ = re.compile(r"(\w*)\.(__name__|__qualname__|__doc__)")
_LISTS_ATTRIBUTES = ("vars", "__dict__", "dir", "getmembers")


@dataclass(frozen=True)
class Need:
    """A place that asks something of a function."""

    what: str  # the attribute or the function; empty if the need is only presumed
    where: str


@dataclass
class Traits:
    """Each `Need` is the first place that shows it."""

    reads: dict[str, Need] = field(default_factory=dict)  # attributes that a partial can be given
    distinct: Need | None = None  # each def must make an object of its own
    stores: Need | None = None  # it is given attributes
    binds: Need | None = None  # it serves as a method
    deep_copied: Need | None = None
    signature: Need | None = None
    function_only: Need | None = None  # a partial will not do
    escapes: Need | None = None  # to code that is neither read nor in the catalog
    # A library that gets it for some other purpose than to carry it to the worker.
    stranger: Need | None = None
    is_lost: bool = False  # the search for its uses met its limit
    is_compared: bool = field(default=False, compare=False)  # it, or something that holds it

    @property
    def reads_name(self) -> bool:
        return any(name in self.reads for name in NAMES)

    @property
    def reads_annotations(self) -> Need | None:
        return self.reads.get("__annotations__") or self.signature

    def keep_names(self, node: Function, where: str) -> None:
        """Have it keep what unseen code most often reads."""
        is_documented = isinstance(node, nodes.Def) and nodes.docstring(node)
        for key in ("__name__", "__doc__") if is_documented else ("__name__",):
            self.reads.setdefault(key, Need("", where))


def traits_of(source: Source, node: Function) -> Traits:
    traits, uses = Traits(), source.uses(node, parts=False)
    here = source.file.site(node).where
    for use in uses:
        if use.kind == "compare" and not _is_against_literal(use.site):
            traits.is_compared = True
        if not use.inside:
            _note(source, node, traits, use)
    traits.stranger = _stranger(source, node, uses)
    _note_untraced(source, node, traits, uses)
    traits.is_lost = not uses.complete and not any(
        use.kind == "escape" and not use.inside for use in uses
    )
    if nodes.positional_names(node)[:1] == ["self"] and not bound_by_partial(source, node):
        traits.binds = traits.binds or Need("self", here)
    for copy in source.model.copies(source.definition(node)):
        _note_copy(source, traits, copy.name, copy.call)
    return traits


def _note(source: Source, node: Function, traits: Traits, use: Use) -> None:
    key = use.name if use.kind == "method" else next(iter(use.keys), "")
    need = Need(str(key or use.name), use.site.where)
    if _only_warns(use.site):
        return
    # What its own decorators do comes with no call, and is `decorators.py`'s concern.
    if use.kind == "escape" and use.call:
        traits.escapes = traits.escapes or need
    elif use.kind == "copy" and use.call:
        _note_copy(source, traits, use.name, use.site)
    elif nodes.is_class_of(use.site.node) and use.kind in ("compare", "read"):
        is_named = isinstance(use.site.file.parent(use.site.parent or node), ast.Compare)
        if use.name == "key" or (key == "__name__" and is_named):
            traits.function_only = traits.function_only or Need("type", need.where)
    elif "__get__" in (key, use.name):
        traits.binds = traits.binds or need
    elif key in _FUNCTIONS_ONLY or (key in _PARTIALS_ONLY and use.call):
        traits.function_only = traits.function_only or need
    elif use.kind in ("change", "remove"):
        traits.stores = traits.distinct = traits.stores or need
    elif key in _COPIED:
        if not _is_copied_in_vain(source, use):
            traits.reads.setdefault(str(key), need)
    elif (use.kind == "read" and use.keys == (None,) and use.call) or _is_exported(use):
        traits.keep_names(node, need.where)
    elif use.kind == "compare" and not _is_against_literal(use.site):
        # A collection may keep it weakly, and a function of the module never goes away.
        is_alone = use.call is None and source.runs_once(node)
        traits.distinct = traits.distinct or (None if is_alone else need)
    elif use.kind == "inspect":
        _note_inspection(source, node, traits, use, need)


def _is_copied_in_vain(source: Source, use: Use) -> bool:
    """Whether it is `self.__name__ = function.__name__`, in an object that never reads it."""
    read, method = use.site.parent, source.model.classes.method_around(use.site)
    if not (isinstance(read, ast.Attribute) and method and use.value.calls):
        return False
    targets = nodes.targets_of(use.site.file, read)
    if not method.is_constructor or [method.attribute(each) for each in targets] != [read.attr]:
        return False
    made = use.value.calls[-1]
    if method.owner.library_bases not in ([], ["builtins.object"]) or method.owner.subclasses:
        return False
    uses = source.model.uses(made, parts=False)
    return uses.complete and all(_leaves_alone(each, read.attr) for each in uses)


def _leaves_alone(use: Use, attribute: str) -> bool:
    """Whether a use of an object cannot see one of its attributes."""
    if use.kind in ("read", "change"):
        return next(iter(use.keys), None) not in (None, attribute, "__dict__")
    return use.kind in ("store", "call", "pass")


def _only_names_its_wrapper(node: Function, use: Use) -> bool:
    """Whether it is the `@wraps` of a wrapper that the function's own decorator just returns.

    That wrapper takes the function's place, so its uses are among the function's.
    """
    file, calls = use.site.file, use.value.calls
    wrapper = file.parent(use.call) if use.call else None
    if not isinstance(wrapper, nodes.Def) or wrapper.decorator_list != [use.call]:
        return False
    if len(calls) != 1 or calls[0].node not in getattr(node, "decorator_list", ()):
        return False
    maker = file.function_around(wrapper)
    if not isinstance(use.site.node, ast.Name) or file.variable(use.site.node).scope.node != maker:
        return False
    return all(isinstance(file.parent(load), ast.Return) for load in file.variable(wrapper).loads)


def _note_untraced(source: Source, node: Function, traits: Traits, uses: Found[Use]) -> None:
    """Look along its route for reads that may get it in a way that no search follows.

    An object's attributes can be reached through `vars`, a computed name, a copy or a queue.
    """
    route = source.sent[node].passage.route if node in source.sent else ()
    paths = {source.path, *(step.path for step in route)} & set(source.project.paths)
    if getattr(node, "decorator_list", None):
        paths |= {use.site.path for use in uses}
    traced = {use.site.parent for use in uses if not use.inside}
    definition = source.definition(node)
    for path in sorted(paths):
        for site, value in _name_reads(source.model.file(path)):
            is_other = value.functions or value.classes or value.instances or value.modules
            is_named = value.library and not any("(" in name for name in value.library)
            may_be_it = definition in value.functions or not (is_other or is_named)
            if may_be_it and site.node not in traced:
                traits.reads.setdefault("__name__", Need("", site.where))
        file = source.model.file(path)
        for key, site in _reads_in_strings(file):
            if key == "__name__" or isinstance(node, nodes.Def):
                traits.reads.setdefault(key, Need("", site.where))
        asked = (s for s, v in _kind_calls(file) if v.unknown or definition in v.functions)
        for site in (*_kind_tests(file), *asked):
            traits.stranger = traits.stranger or Need(nodes.last_name(site.node), site.where)


@lru_cache(maxsize=64)
def _name_reads(file: File) -> list[tuple[Site, Resolved]]:
    """Where a file reads a `__name__` that is not plainly a class's, and of what."""
    found = []
    for node in file.parsed.walk_naming("__name__"):
        if isinstance(node, ast.Attribute) and node.attr == "__name__":
            if not nodes.looks_like_class(node.value):
                found.append((file.site(node), file.resolve(node.value)))
        elif (
            nodes.string(node) == "__name__"
            and nodes.called_name(file.parent(node)) == "attrgetter"
        ):
            found.append((file.site(node), Resolved(unknown=True)))
    return [(site, value) for site, value in found if not _only_warns(site)]


@lru_cache(maxsize=64)
def _reads_in_strings(file: File) -> list[tuple[str, Site]]:
    """The attributes that a file reads as `"{0.task.__name__}"` or `attrgetter` does, and where."""
    return [
        (key, file.site(node))
        for node in file.parsed.walk_naming(*NAMES, "__doc__")
        for owner, key in _DOTTED_READ.findall(nodes.string(node) or "")
        if not is_named_like_class(owner) and not isinstance(file.parent(node), ast.Expr)
    ]


@lru_cache(maxsize=64)
def _kind_tests(file: File) -> list[Site]:
    """Where a file names the type of functions, other than in `isinstance`, which is followed."""
    return [
        file.site(node)
        for node in file.parsed.walk_naming("FunctionType", "LambdaType")
        if isinstance(node, ast.Name | ast.Attribute)
        and nodes.last_name(node) in ("FunctionType", "LambdaType")
        and not nodes.call_of(file, node)
        and not any(nodes.called_name(outer) == "isinstance" for outer in file.ancestors(node))
        and not any(isinstance(outer, ast.arg) for outer in file.ancestors(node))
    ]


@lru_cache(maxsize=64)
def _kind_calls(file: File) -> list[tuple[Site, Resolved]]:
    """Where a file that lists attributes asks whether something is a function, and of what."""
    naming = file.parsed.walk_naming
    if not any(nodes.last_name(node) in _LISTS_ATTRIBUTES for node in naming(*_LISTS_ATTRIBUTES)):
        return []
    return [
        (file.site(node), file.resolve(node.args[0]))
        for node in naming(*_NAMES_THE_KIND)
        if isinstance(node, ast.Call) and node.args and not _only_warns(file.site(node))
        if nodes.last_name(node) in ("isinstance", *_NAMES_THE_KIND)
        if any(nodes.last_name(part) in _NAMES_THE_KIND for part in nodes.descendants(node))
    ]


def _is_exported(use: Use) -> bool:
    """Whether it is stored under a name in `__all__`, where tools take it for a function."""
    file, listing = use.site.file, use.site.file.scopes.module.variables.get("__all__")
    if use.kind != "store" or not listing or not file.runs_on_import(use.site.node):
        return False
    statements = map(file.statement, listing.bindings)
    return any(nodes.string(n) == use.name for s in statements for n in nodes.descendants(s))


def _stranger(source: Source, node: Function, uses: Iterable[Use]) -> Need | None:
    """A call of an unknown library, unless that same function or class carries it to a worker."""
    given = [
        use
        for use in uses
        if use.kind == "escape" and not use.inside
        if use.call and use.site.file.callee(use.call).library
    ]
    carriers = {use.name for use in given if _is_on_route(source, node, use.site)}
    return next((Need(u.name, u.site.where) for u in given if u.name not in carriers), None)


def _is_on_route(source: Source, node: Function, site: Site) -> bool:
    lines = range(site.statement.lineno, nodes.end(site.statement)[0] + 1)
    route = source.sent[node].passage.route if node in source.sent else ()
    return any(step.path == site.path and step.line in lines for step in route)


def _note_copy(source: Source, traits: Traits, name: str, site: Site) -> None:
    if source.effects.find("compiles", (name,)):
        traits.function_only = traits.function_only or Need(name, site.where)
    elif source.effects.find("deep-copies", (name,)):
        traits.deep_copied = traits.deep_copied or Need(name, site.where)


def _note_inspection(source: Source, node: Function, traits: Traits, use: Use, need: Need) -> None:
    effects, names = source.effects, (use.name,)
    if effects.find("reads-signature", names):
        traits.signature = traits.signature or need
    elif effects.find("copies-names", names):
        if not _only_names_its_wrapper(node, use):
            traits.keep_names(node, need.where)
    elif effects.find("tests-yielding", names):
        yields = isinstance(node, ast.AsyncFunctionDef) or nodes.is_generator(node)
        if yields and source.python < (3, 8):
            traits.function_only = traits.function_only or need
    elif not effects.find("tests-callable", names) and _may_tell_the_kind(use):
        traits.function_only = traits.function_only or need


def _may_tell_the_kind(use: Use) -> bool:
    """False for `isinstance(f, str)` and `type(f) == list`, which a partial fails as well."""
    file, word = use.site.file, use.name.rpartition(".")[2]
    outer = file.parent(use.call or use.site.parent or use.site.node)
    if word == "isinstance" and use.call:
        classes = [] if use.site.node is not use.call.args[0] else use.call.args[1:]
    elif word in ("type", "__class__") and isinstance(outer, ast.Compare):
        classes = outer.comparators
    else:
        # The name of its class goes into messages, and its attributes are followed from here.
        return word not in ("type", "__class__", "__dict__")
    for tested in (each for given in classes for each in getattr(given, "elts", [given])):
        value = file.resolve(tested)
        if any(name in _KINDS_OF_FUNCTION or "(" in name for name in value.library):
            return True
        if value.functions or not (value.library or value.classes):
            return True
    return False


def _is_against_literal(site: Site) -> bool:
    outer = site.parent
    sides = [outer.left, *outer.comparators] if isinstance(outer, ast.Compare) else []
    return any(map(nodes.is_literal, sides))


def _only_warns(site: Site) -> bool:
    """Whether it is in `if isinstance(f, LambdaType) and ...: warn(...)`, which a fix may end."""
    statement = site.statement
    return (
        isinstance(statement, ast.If)
        and not statement.orelse
        and all(
            nodes.called_name(getattr(s, "value", None)).startswith("warn") for s in statement.body
        )
        and "LambdaType" in map(nodes.last_name, nodes.descendants(statement.test))
    )
