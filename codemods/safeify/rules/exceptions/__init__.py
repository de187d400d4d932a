"""`unpicklable-exception`: an exception that does not come back from a worker as it was raised.

Pickle rebuilds an exception as `cls(*args)`, and then restores its `__dict__`.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from dataclasses import dataclass

from safeify.analysis.model import Passage
from safeify.rewrite.edits import AddElement, Edit
from safeify.rewrite.edits.methods import AddMethods, NewMethod, names_tuple
from safeify.rules import syntax
from safeify.rules.classes import ClassShape, Shapes, existing
from safeify.rules.classes.new_methods import slot_names
from safeify.rules.classes.shape import Method
from safeify.rules.classes.stores import stores_of
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal
from safeify.rules.exceptions.construction import (
    Constructed,
    Mismatch,
    Unclear,
    construct,
    is_formatted,
    symbol,
    symbols_in,
)

RULE = "unpicklable-exception"
_HANG = "TypeError in the parent, whose pool then hangs or breaks"
# What these keep outside `args` and `__dict__`, and only their `__init__` sets.
_FIELDS: dict[type[BaseException], tuple[str, ...]] = {
    OSError: ("errno", "strerror", "filename", "filename2"),
    ImportError: ("msg", "name", "path"),
    SyntaxError: ("msg", "filename", "lineno", "offset", "text"),
    StopIteration: ("value",),
    SystemExit: ("code",),
    UnicodeDecodeError: ("encoding", "object", "start", "end", "reason"),
    UnicodeEncodeError: ("encoding", "object", "start", "end", "reason"),
}
# Bases in the standard library that keep their arguments in `args`, and pickle as `Exception` does.
_LIKE_EXCEPTION = frozenset(
    {"argparse.ArgumentTypeError", "configparser.Error", "csv.Error", "http.client.HTTPException"}
    | {"multiprocessing.ProcessError", "pickle.PickleError", "subprocess.SubprocessError"}
    | {"tarfile.TarError", "zipfile.BadZipFile"}
)
_SIMPLE_TYPES = frozenset({"bool", "int", "float", "str", "Optional", "None"})


@dataclass(frozen=True)
class _Fault:
    what: str  # follows the class's name in a sentence
    error: str


def diagnose(context: Context) -> Iterator[Diagnosis]:
    project = context.project
    shapes = Shapes(project)
    remedies: dict[object, Fix | Refusal] = {}
    reducers: set[Method] = set()
    for sent in project.crossings.classes:
        cls = sent.definition
        if cls.kind != "class" or not sent.passage.pickled:
            continue
        if not any(isinstance(base, str) and _builtin(base) for base in project.mro(cls)):
            continue
        with context.isolated(f"{cls.place.path}:{cls.place.line}"):
            shape = shapes.of(cls)
            if not _has_only_known_bases(shape) or shape.definer("__reduce_ex__"):
                continue
            if shape.definer("__reduce__"):
                reducer = shape.method("__reduce__")
                if reducer and reducer not in reducers:
                    found = _diagnose_reducer(shape, reducer, sent.passage)
                    reducers.update([reducer] if found else [])
                    yield from [found] if found else []
            elif fault := _round_trip_fault(shape):
                # One method on the first base that needs it serves all of that base's subclasses.
                home = next(
                    base
                    for base in reversed(shape.lineage)
                    if _families(base) and _round_trip_fault(base)
                )
                if home not in remedies:
                    remedies[home] = _add_reduce(home)
                yield _diagnosis(shape, shape.node, fault, sent.passage, remedies[home])


def _builtin(base: str) -> type[BaseException] | None:
    name = "Exception" if base in _LIKE_EXCEPTION else base.removeprefix("builtins.")
    found = getattr(builtins, name, None)
    return found if isinstance(found, type) and issubclass(found, BaseException) else None


def _families(shape: ClassShape) -> list[type[BaseException]]:
    return [family for base in shape.library_bases if (family := _builtin(base))]


def _has_only_known_bases(shape: ClassShape) -> bool:
    """A library's exception has a constructor, and perhaps a `__reduce__`, that cannot be seen."""
    return all(
        _builtin(base) or base.startswith(("abc.", "typing.")) for base in shape.library_bases
    )


def _round_trip_fault(shape: ClassShape) -> _Fault | None:
    maker = next(
        (each for each in shape.lineage if each.generator or each.member("__init__")), None
    )
    if maker is None or shape.definer("__new__"):
        return None
    constructor = maker.own_method("__init__")
    if constructor is None:
        return _dataclass_fault(maker) if maker.generator == "dataclass" else None
    try:
        for values, named in _ways_to_call(shape, constructor):
            if fault := _fault_of_call(shape, values, named):
                return fault
    except (Unclear, Mismatch):
        pass
    return None


def _ways_to_call(
    shape: ClassShape, constructor: Method
) -> Iterator[tuple[list[ast.expr], dict[str, ast.expr]]]:
    """The forms of the project's own calls; with none in sight, every argument by position."""
    names = syntax.positional_names(constructor.node)[1:]
    signature = constructor.node.args
    calls = _constructions(shape, constructor)
    for count, keywords in dict.fromkeys(
        (len(call.args), tuple(item.arg for item in call.keywords if item.arg)) for call in calls
    ):
        padded = [*names, *(f"extra {index}" for index in range(count))]
        yield [symbol(name) for name in padded[:count]], {name: symbol(name) for name in keywords}
    if not calls:
        required = zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
        values = [symbol(name) for name in (*names, *(["extra"] if signature.vararg else []))]
        yield values, {each.arg: symbol(each.arg) for each, default in required if not default}


def _constructions(shape: ClassShape, constructor: Method) -> list[ast.Call]:
    project = shape.project
    nodes = (project.node_at(call.place) for call in project.callers(constructor.definition))
    return [
        node
        for node in nodes
        if isinstance(node, ast.Call)
        and syntax.called_name(node) == shape.name
        and not any(isinstance(each, ast.Starred) for each in node.args)
        and all(item.arg for item in node.keywords)
    ]


def _fault_of_call(
    shape: ClassShape, values: list[ast.expr], named: dict[str, ast.expr]
) -> _Fault | None:
    first = construct(shape, values, named)
    is_os_error = any(issubclass(family, OSError) for family in _families(shape))
    args = first.args if first.sets_args or not is_os_error else []
    try:
        second = construct(shape, args, {})
    except Mismatch:
        count = f"{len(args)} argument{'' if len(args) == 1 else 's'}"
        return _Fault(
            f"is rebuilt from the {count} in its `args`, which `__init__` does not take", _HANG
        )
    if not first.sets_args or list(map(ast.dump, second.args)) == list(map(ast.dump, args)):
        return None
    if _treats_message_as_object(second, args):
        return _Fault("is rebuilt with its message in the place of an argument", _HANG)
    shifted = len(second.args) < len(args)
    rewritten = any(
        is_formatted(new) and ast.dump(new) != ast.dump(old) and symbols_in(old)
        for old, new in zip(args, second.args, strict=False)
    )
    dumps = [sorted(map(ast.dump, each)) for each in (args, second.args)]
    if (shifted or rewritten or dumps[0] == dumps[1]) and _shows_args(shape):
        return _Fault(
            "is rebuilt from its `args`, which changes its message", "no error: a wrong message"
        )
    return None


def _treats_message_as_object(second: Constructed, args: list[ast.expr]) -> bool:
    """Whether the second construction does to a formatted message what no string allows."""
    messages = {ast.dump(term) for term in args if is_formatted(term)}
    for term in (*second.args, *second.attributes.values()):
        if any(isinstance(node, ast.IfExp | ast.BoolOp) for node in ast.walk(term)):
            continue
        for node in ast.walk(term):
            if isinstance(node, ast.Attribute) and not hasattr("", node.attr):
                wrong = ast.dump(node.value) in messages
            elif isinstance(node, ast.FormattedValue) and node.format_spec:
                spec = ast.unparse(node.format_spec).rstrip("'\"")
                wrong = ast.dump(node.value) in messages and spec[-1:] in "dfeg%x"
            elif isinstance(node, ast.BinOp) and "%d" in (syntax.string(node.left) or ""):
                wrong = ast.dump(node.right) in messages
            else:
                continue
            if wrong:
                return True
    return False


def _shows_args(shape: ClassShape) -> bool:
    text = shape.method("__str__")
    return text is None or any(
        text.attribute(node) == "args" or syntax.called_name(node) == "__str__"
        for node in ast.walk(text.node)
    )


def _dataclass_fault(shape: ClassShape) -> _Fault | None:
    """Its `__init__` leaves in `args` only what was passed by position."""
    fields = {name: node for each in reversed(shape.lineage) for name, node in each.fields.items()}
    required = [name for name, node in fields.items() if node.value is None]
    fault = _Fault("is rebuilt from its `args`, which lack some of its fields", _HANG)
    if post_init := shape.method("__post_init__"):
        for node in ast.walk(post_init.node):
            if isinstance(node, ast.Call) and syntax.called_name(node) == "__init__":
                return fault if len(node.args) < len(required) else None
    project = shape.project
    for path in dict.fromkeys((shape.path, *project.importers(shape.path))):
        for node in ast.walk(project.file(path).tree):
            named = [item.arg for item in node.keywords] if isinstance(node, ast.Call) else []
            if syntax.called_name(node) == shape.name and set(named) & set(required):
                return fault
    return None


def _add_reduce(home: ClassShape) -> Fix | Refusal:
    advice = "write a `__reduce__` that returns the class and its constructor's arguments"
    family = (home, *home.subclasses)
    for shape in family:
        if shape.definer("__reduce__") and shape is not home:
            continue
        if shape.definer("__new__") or shape.own_slots is None or shape.is_frozen:
            return Refusal(f"`{shape.name}` cannot be filled in after a bare `__new__`", advice)
        if not _has_only_known_bases(shape) or any("Group" in base for base in shape.library_bases):
            return Refusal(f"`{shape.name}` would inherit it, and has a library's base", advice)
    bases = [base for shape in family for base in _families(shape)]
    fields = [
        name
        for kind, names in _FIELDS.items()
        if any(issubclass(b, kind) for b in bases)
        for name in names
    ]
    body = ["# Rebuilt without __init__, which does not take what `args` holds."]
    slots = slot_names(home)
    if slots and fields:
        return Refusal(f"`{home.name}` has slots, and a base with fields of its own", advice)
    if slots:
        body += [
            f"names = {names_tuple(slots)}",
            "slots = {name: getattr(self, name) for name in names if hasattr(self, name)}",
            "return type(self).__new__, (type(self), *self.args), {**self.__dict__, **slots}",
        ]
    elif fields:
        body += [
            f"names = {names_tuple(list(dict.fromkeys(['args', *fields])))}",
            "fields = {name: getattr(self, name, None) for name in names}",
            "state = {name: value for name, value in fields.items() if value is not None}",
            "return type(self).__new__, (type(self),), {**self.__dict__, **state}",
        ]
    else:
        body.append("return type(self).__new__, (type(self), *self.args), self.__dict__")
    method = NewMethod("__reduce__", tuple(body), returns="tuple[object, ...]")
    edits = (AddMethods(home.path, home.node, (method,)),)
    summary = f"Give `{home.name}` a `__reduce__` that does not call `__init__` again."
    return Fix(summary, edits, frozenset({f"__reduce__ of {home.path}:{home.name}"}))


def _diagnose_reducer(shape: ClassShape, reducer: Method, passage: Passage) -> Diagnosis | None:
    """A `__reduce__` that passes `__init__` the wrong arguments, or not all that the object has."""
    constructor = shape.method("__init__")
    match existing.returned(reducer):
        case [ast.Tuple([maker, ast.Tuple(passed), *state]) as result] if constructor:
            pass
        case _:
            return None
    if ast.unparse(maker) not in (
        f"type({reducer.self_name})",
        f"{reducer.self_name}.__class__",
        shape.name,
    ):
        return None
    names = [reducer.attribute(node) for node in passed]
    if any(isinstance(node, ast.Starred) for node in passed):
        return None
    try:
        values = [symbol(name) if name else node for name, node in zip(names, passed, strict=True)]
        made = construct(shape, values, {})
    except Unclear:
        return None
    except Mismatch:
        fault = _Fault(
            f"is rebuilt by {reducer.label}, whose arguments `__init__` does not take", _HANG
        )
        refusal = Refusal("it has a `__reduce__` already", "make that match the constructor")
        return _diagnosis(shape, shape.node, fault, passage, refusal)
    lost = [
        name
        for name, term in made.attributes.items()
        if not symbols_in(term) and name not in names and _is_plain_and_varies(shape, name, term)
    ]
    if state or not lost:
        return None
    entries = ", ".join(f'"{name}": {reducer.self_name}.{shape.spell(name)}' for name in lost)
    inherited = all(any(s.attribute == name for s in stores_of(reducer.owner)) for name in lost)
    remedy: Fix | Refusal = Refusal(
        f"{reducer.label} serves other classes too", "return `self.__dict__` as its third item"
    )
    if inherited:
        edits = (AddElement(reducer.owner.path, result, f"{{{entries}}}"), *_wider_type(reducer))
        remedy = Fix("Return them as the state, in `__reduce__`.", edits)
    fault = _Fault(
        f"loses {syntax.listed(lost)} in {reducer.label}", "no error: the defaults come back"
    )
    return _diagnosis(
        shape, reducer.node if reducer.owner is shape else shape.node, fault, passage, remedy
    )


def _wider_type(reducer: Method) -> list[Edit]:
    """The edit that gives a return type of two items a third, for the state."""
    match reducer.node.returns:
        case ast.Subscript(_, ast.Tuple([_, last]) as items) if not isinstance(last, ast.Constant):
            return [AddElement(reducer.owner.path, items, "object")]
    return []


def _is_plain_and_varies(shape: ClassShape, name: str, default: ast.expr) -> bool:
    """Whether an attribute is a flag, number or string that need not have its default value.

    Anything else may have been left out because it does not pickle.
    """
    for store in stores_of(shape):
        if store.attribute != name or not store.method or not store.value:
            continue
        if not store.in_constructor:
            if isinstance(store.value, ast.Constant) and ast.dump(store.value) != ast.dump(default):
                return True
            continue
        signature = store.method.node.args
        for parameter in (*signature.args, *signature.kwonlyargs):
            if syntax.is_name(store.value, parameter.arg) and store.method == shape.method(
                "__init__"
            ):
                return _is_simple(shape, store.method, parameter, store.value, default)
    return False


def _is_simple(
    shape: ClassShape, method: Method, parameter: ast.arg, use: ast.expr, default: ast.expr
) -> bool:
    if isinstance(default, ast.Constant) and default.value is not None:
        return True
    if parameter.annotation:
        words = (
            syntax.dotted(n) for n in ast.walk(parameter.annotation) if isinstance(n, ast.Name)
        )
        return set(words) <= _SIMPLE_TYPES and not syntax.string(parameter.annotation)
    resolved = shape.project.resolve(method.owner.path, use)
    return bool(resolved.constants - {None}) and not (resolved.instances or resolved.library)


def _diagnosis(
    shape: ClassShape, node: ast.stmt, fault: _Fault, passage: Passage, remedy: Fix | Refusal
) -> Diagnosis:
    name = shape.definition.symbol
    problem = f"`{name}` {fault.what}."
    last = node.end_lineno or node.lineno
    return Diagnosis(
        RULE, shape.path, node.lineno, last, name, problem, fault.error, passage, remedy
    )
