"""Routes that reading allows, and that running code all but never takes.

Each step may merge callers or branches that never meet, and some kinds of step assume more than
others. A route's *strain* adds them up. The weights come from routes in real projects, where
nearly all that are past the limit are false.
"""

from __future__ import annotations

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.libraries import IMPORT_HELPERS
from safeify.analysis.evaluation.values import Link, Origin, Value
from safeify.analysis.index.modules import is_test_path
from safeify.analysis.routes.results import CandidateRoute
from safeify.analysis.routes.roots import Mode

_MOST_STRAIN = 16
_MOST_STRAIN_IF_SURE = 18  # where no step assumes anything
# What a step adds, besides one for being a step.
_ASSUMPTIONS = {
    Link.POOLED: 2,
    Link.CROWDED: 6,
    Link.CHOSEN: 3,
    Link.LATE: 3,
    Link.PATCHED: 4,
    Link.FORWARDED: 4,
}
_GUESSES = {v.CERTAIN: 0, v.LIKELY: 2, v.WIDE: 4, v.SPECULATIVE: 4}
_FOR_A_HOLDER = 2  # each object past the first, once the route assumes anything
# What is pickled under fork too fails everywhere, so code that runs seldom has such a route.
_FOR_A_TASK = 2
_FOR_A_FILE = 9
_FOR_A_RESOURCE = 4
_FOR_A_BARE_RESOURCE = 10
_FOR_A_TEST = 2  # which also passes, so what it pickles outright is all but sound
_FOR_A_TESTS_PICKLE = 10
_FOR_A_PICKLABLE = 10  # nothing sends it, and its author has seen to its pickling
_LONGEST_ROUTE_OF_A_MODULE = 4
_LONGEST_ROUTE_OF_A_DYNAMIC_IMPORT = 2


def assumed_by(steps: list[Origin], outer: CandidateRoute) -> int:
    """What some steps assume, on their way into the value at `outer`."""
    links = [step.link for step in steps]
    if outer.depth == 1 and not outer.assumes and (outer.mode.is_assumed or outer.length <= 1):
        # Every instance of the class is sent, so it does not matter which call made this one.
        free = v.GIVEN if outer.mode.is_assumed else (Link.POOLED,)
        links = [link for link in links if link not in free]
    return sum(_ASSUMPTIONS.get(link, 0) for link in links)


def _is_strained(route: CandidateRoute, more: int = 0) -> bool:
    mode = route.mode
    guess = 0 if mode.is_assumed and route.doubt == v.LIKELY else _GUESSES[route.doubt]
    strain = route.length + route.branches + more + _prior(mode)
    if route.assumes or guess or mode.in_test or mode.is_only_picklable:
        holders = _FOR_A_HOLDER * max(0, route.depth - 1)
        return strain + route.assumes + guess + holders > _MOST_STRAIN
    is_handed_straight_on = not (route.depth or route.branches or more)
    return strain > _MOST_STRAIN_IF_SURE and not is_handed_straight_on


def _prior(mode: Mode) -> int:
    if mode.in_test:
        return _FOR_A_TEST if mode.at_start else _FOR_A_TESTS_PICKLE
    if mode.is_only_picklable:
        return _FOR_A_PICKLABLE
    return 0 if mode.at_start else _FOR_A_TASK if mode.for_workers else _FOR_A_FILE


def is_plausible(
    value: Value, steps: list[Origin], route: CandidateRoute, *, lenient: bool
) -> bool:
    """Whether a value that came by `steps` is worth taking as sent."""
    mode = route.mode
    if route.doubt >= v.WIDE and not (mode.for_workers and mode.at_start):
        return False
    is_exempt = (lenient and not route.doubt) or (_is_error(value) and not mode.is_only_picklable)
    if _is_strained(route) and (mode.in_test or not is_exempt):
        return False
    # Where a class only says how it pickles, what it makes counts, and not what it is given.
    if mode.is_only_picklable and not mode.in_test and any(s.link in v.GIVEN for s in steps):
        return False
    made = value.cls if type(value) is v.Instance else value
    scope = made.scope if isinstance(made, v.Function | v.Class) else None
    maker = scope.parent if scope and scope.kind == "class" and scope.is_local else None
    if maker and IMPORT_HELPERS.search(maker.name):
        return False  # the stand-in for a package that is not installed
    is_tests_own = scope is not None and scope.module.is_test
    if not mode.in_test:
        return not is_tests_own and not any(is_test_path(step.path) for step in steps)
    if not mode.at_start:
        # It is pickled on every platform, and the test passes: it asks for this, or is misread.
        return not (route.doubt or route.assumes or is_tests_own or type(made) is v.MadeClass)
    if scope is None or not scope.is_local:
        return True
    if is_tests_own and route.doubt and route.assumes:
        return False
    # A test's own function or class seldom gets to a boundary in another test file.
    paths = {scope.module.path, route.start().path}
    return len(paths) == 1 or not all(p.rpartition("/")[2].startswith("test_") for p in paths)


def _is_error(value: Value) -> bool:
    """Errors are rare, so code runs for years with one that does not pickle."""
    return type(value) is v.Instance and value.cls.scope.name.endswith(("Error", "Exception"))


def is_plausible_resource(route: CandidateRoute, is_bare: bool) -> bool:
    """A bare one is in no attribute or closure."""
    mode = route.mode
    if mode.at_start:
        return True
    if is_bare and (mode.in_test or route.doubt):
        return False
    is_dearer = is_bare and mode.for_workers
    return not _is_strained(route, _FOR_A_BARE_RESOURCE if is_dearer else _FOR_A_RESOURCE)


def is_plausible_module(route: CandidateRoute, by_name: bool) -> bool:
    """A helper that imports by name returns a member of the module as often as the module."""
    steps = v.steps_of(route.origin)
    if by_name or (steps and steps[-1].link is Link.IMPORTED):
        return len(steps) <= _LONGEST_ROUTE_OF_A_DYNAMIC_IMPORT
    # A module of settings is handed down through many calls, with no guess on the way.
    is_settings = route.mode.at_start and not route.doubt
    return is_settings or len(steps) <= _LONGEST_ROUTE_OF_A_MODULE
