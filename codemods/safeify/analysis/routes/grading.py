"""Decides which of the routes that reading allows are taken as real.

A route's length never counts against it. Its guesses do: the steps that join code which may never
meet, such as one caller's argument and another caller's instance.
"""

from __future__ import annotations

from itertools import pairwise

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.libraries import IMPORT_HELPERS
from safeify.analysis.evaluation.values import Link, Origin, Value
from safeify.analysis.index.modules import Scope, is_test_path
from safeify.analysis.routes.modes import CandidateRoute, Mode

_GUESSES = (Link.POOLED, Link.CROWDED, Link.CHOSEN, Link.LATE, Link.PATCHED, Link.FORWARDED)


def count_guesses(steps: list[Origin], outer: CandidateRoute) -> int:
    """The guesses among the steps that bring a value into the one at `outer`."""
    links = [step.link for step in steps if step.link in _GUESSES]
    if outer.depth == 1 and not outer.guesses and (outer.mode.is_assumed or outer.length <= 1):
        # Every instance of the class is sent, so it does not matter which call made this one.
        free = v.GIVEN if outer.mode.is_assumed else (Link.POOLED,)
        links = [link for link in links if link not in free]
    return len(links) + links.count(Link.CROWDED) + _changes_caller(steps, outer)


def _changes_caller(steps: list[Origin], outer: CandidateRoute) -> bool:
    """Whether a call in one file gives a function the value, and one in another gets it back."""
    if not any(step.through and step.link is Link.PASSED for step in steps):
        return False
    returned_to: dict[Scope | None, str] = {}
    for later, step in pairwise([*v.steps_of(outer.origin), *steps]):
        if step.through and step.link not in v.GIVEN:
            returned_to[step.through] = later.path
        elif step.link is Link.PASSED and returned_to.get(step.through, step.path) != step.path:
            return True
    return False


def is_far_fetched(route: CandidateRoute) -> bool:
    """Whether a route rests on more than its kind of boundary allows."""
    mode = route.mode
    starts_workers = mode.at_start and mode.for_workers
    if route.doubt >= v.WIDE and not starts_workers:
        return True
    if route.doubt == v.SPECULATIVE and mode.is_assumed:
        return True
    guesses = route.guesses + min(route.doubt - mode.is_assumed, v.WIDE)
    if not (mode.for_workers or mode.at_start) and route.depth > 2:
        # Saving it would fail on every platform, so a branch deep inside it is a guess too.
        guesses += route.branches
    if starts_workers:
        allowed = limits.GUESSES_AT_START
    else:
        allowed = limits.GUESSES_FOR_A_TASK if mode.for_workers else limits.GUESSES_ELSEWHERE
    # Once something is guessed, each branch and each further object may be another case's.
    return guesses > 0 and guesses + route.branches + max(0, route.depth - 1) > allowed


def is_a_task_by_chance(route: CandidateRoute) -> bool:
    """Whether a task holds the value only if several branches and guesses all go one way.

    A task is pickled under fork too, so in released code such a route is seldom ever taken.
    """
    return route.mode.is_task and route.branches + route.guesses > limits.CHANCES_IN_A_PACKAGE


def is_a_passing_generator(route: CandidateRoute) -> bool:
    """Whether a generator may well not be made yet, when its holder's users send that."""
    return route.mode.is_assumed and route.is_late


def is_error(value: Value) -> bool:
    """Whether it is an exception. Code runs for years with one that does not pickle."""
    return type(value) is v.Instance and value.cls.scope.name.endswith(("Error", "Exception"))


def mode_of(value: Value, steps: list[Origin], mode: Mode) -> Mode:
    """The mode, marked as a test's if a test supplies the value."""
    scope = defining_scope(value)
    is_supplied = (scope and scope.module.is_test) or any(is_test_path(s.path) for s in steps)
    return mode._replace(in_test=True) if is_supplied and not mode.in_test else mode


def is_ruled_out(value: Value, steps: list[Origin], route: CandidateRoute, outer: Mode) -> bool:
    """Whether what is known of such code says that the value is not sent."""
    mode, scope = route.mode, defining_scope(value)
    maker = scope.parent if scope and scope.kind == "class" and scope.is_local else None
    if maker and IMPORT_HELPERS.search(maker.name):
        return True  # the stand-in for a package that is not installed
    if not mode.in_test:
        # Where a class only says how it pickles, what it makes counts, and not what it is given.
        return mode.is_only_picklable and any(step.link in v.GIVEN for step in steps)
    is_guessed = bool(route.doubt or route.guesses)
    if not outer.in_test:
        # Tests pass on much that they never send, so the project must be sure to send it.
        return is_guessed or mode.is_optional or not (mode.at_start and mode.for_workers)
    is_tests_own = scope is not None and scope.module.is_test
    if not mode.at_start:
        # It is pickled on every platform, and the test passes: it asks for this, or is misread.
        return is_guessed or is_tests_own or type(value) is v.MadeClass
    if scope is None or not scope.is_local:
        return False
    if is_tests_own and route.doubt and route.guesses:
        return True
    # A test's own function or class seldom gets to a boundary in another test file.
    paths = {scope.module.path, route.start().path}
    return len(paths) > 1 and all(p.rpartition("/")[2].startswith("test_") for p in paths)


def is_far_fetched_resource(route: CandidateRoute, is_bare: bool) -> bool:
    """The same as `is_far_fetched`, for a resource. A bare one is in no attribute or closure."""
    if route.mode.at_start:
        return False
    if route.mode.is_result and route.branches:
        return True  # It would fail on every platform, so running code takes the other branch.
    if is_bare:
        return bool(route.mode.in_test or route.doubt or route.guesses)
    return is_far_fetched(route)


def is_a_module(route: CandidateRoute, by_name: bool) -> bool:
    """Whether a stored value is surely the module that reading takes it for.

    A helper that imports by name returns a member of the module as often as the module.
    """
    steps = v.steps_of(route.origin)
    if by_name or (steps and steps[-1].link is Link.IMPORTED):
        return len(steps) <= 2  # the import and the store
    return not (route.guesses or route.doubt > route.mode.is_assumed) or not any(
        step.link is not Link.PLAIN for step in steps[1:]
    )


def defining_scope(value: Value) -> Scope | None:
    made = value.cls if type(value) is v.Instance else value
    return made.scope if isinstance(made, v.Function | v.Class) else None
