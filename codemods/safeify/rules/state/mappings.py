"""A subclass of a library's mapping whose `__init__` does not take what pickle calls it with."""

from __future__ import annotations

from collections.abc import Iterator

from safeify.analysis.model import SentClass
from safeify.catalog.classes import Base
from safeify.rewrite.edits.methods import AddMethods, NewMethod
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal
from safeify.rules.state.wording import RULE
from safeify.semantic import nodes
from safeify.semantic.classes import PICKLING_METHODS, Class


def diagnose_mappings(context: Context, sent_classes: list[SentClass]) -> Iterator[Diagnosis]:
    reported: set[Class] = set()
    for sent in sent_classes:
        cls = context.model.cls(sent.definition)
        base = next((b for b in cls.base_entries if b and b.constructed_with is not None), None)
        if base is None or cls.has("__reduce__", "__reduce_ex__"):
            continue
        init = cls.method("__init__")
        if not init or init.owner in reported or _takes(init.node, base.constructed_with or 0):
            continue
        home, line = init.owner, init.node.lineno
        reported.add(home)
        problem = (
            f"Pickle calls `{home.name}` as it would its base, which `__init__` does not allow."
        )
        error = "TypeError: __init__() gets the wrong number of arguments as the copy is made"
        remedy = _add_reduce(home, base)
        symbol = f"{home.definition.symbol}.__init__"
        yield Diagnosis(RULE, home.path, line, line, symbol, problem, error, sent.passage, remedy)


def _takes(method: nodes.Def, count: int) -> bool:
    """Whether a method can be called with that many arguments, all by position."""
    spec, most = method.args, len(nodes.positional(method)) - 1
    is_enough = count >= most - len(spec.defaults) and all(spec.kw_defaults)
    return bool(method.decorator_list) or (is_enough and bool(spec.vararg or count <= most))


def _add_reduce(home: Class, base: Base) -> Fix | Refusal:
    for cls in (home, *home.subclasses):
        own_ways = (
            *PICKLING_METHODS,
            "__new__",
            "__slots__",
            "__setitem__",
            "__getattr__",
            "items",
        )
        if cls.has(*own_ways) or len(cls.library_bases) > 1:
            return Refusal(
                f"`{cls.name}` may not be filled in after a bare `__new__`",
                "write a `__reduce__` that returns the class, its arguments and its items",
            )
    fields = ", ".join(f'"{name}": self.{name}' for name in base.fields)
    body = (
        "# Rebuilt without __init__, which does not take what the base class would pass.",
        f"state = self.__dict__, {{{fields}}}" if fields else "state = self.__dict__",
        "return type(self).__new__, (type(self),), state, None, iter(self.items())",
    )
    method = NewMethod("__reduce__", body, returns="tuple[object, ...]")
    summary = f"Give `{home.name}` a `__reduce__` that does not call `__init__` again."
    claims = frozenset({f"__reduce__ of {home.path}:{home.name}"})
    return Fix(summary, (AddMethods(home.path, home.node, (method,)),), claims)
