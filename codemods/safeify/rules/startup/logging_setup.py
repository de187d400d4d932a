"""Which of the workers' log records are lost, and how a worker repeats the parent's set-up."""

from __future__ import annotations

import ast
import copy
import logging
from collections.abc import Iterator

from safeify.rewrite.edits import ref
from safeify.rewrite.edits.startup import Value
from safeify.rules.diagnosis import Refused
from safeify.rules.startup.transfers import Transfer, Transfers
from safeify.rules.startup.workers import Launch, Run, Workers
from safeify.semantic import nodes
from safeify.semantic.arguments import argument
from safeify.semantic.effects import CallEffects, is_bookkeeping
from safeify.semantic.files import Site
from safeify.semantic.model import Model

_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "exception": logging.ERROR,
    "critical": logging.CRITICAL,
}
_LOGGING = ref("logging:")
_ROOT_LEVEL = f"{_LOGGING}.getLogger().level"
# The calls that hold records back, each with a parameter's name, its value and its setter.
_THRESHOLDS = {
    "logging.getLogger().setLevel": ("log_level", _ROOT_LEVEL, f"{_LOGGING}.getLogger().setLevel"),
    "logging.disable": ("disabled", f"{_LOGGING}.root.manager.disable", f"{_LOGGING}.disable"),
}
_BY_HAND = (
    "move the set-up into a function of its own, which opens any file for appending, and call "
    "that from the workers' initializer"
)


def disabled_level(workers: Workers, launch: Launch) -> int:
    """The level up to which the parent has surely switched all records off."""
    sites = [workers.model.site(call.place) for call in workers.project.calls_to("logging.disable")]
    given = (argument(site.node, "level", 0) for site in sites if isinstance(site.node, ast.Call))
    words = (nodes.last_name(node).lower() if node else "critical" for node in given)
    levels = [_LEVELS.get(word, logging.NOTSET) for word in words]
    is_sure = sites and workers.order.always_precedes(sites, workers.site(launch))
    return min(levels) if is_sure else logging.NOTSET


def is_lost(model: Model, set_up: Site, run: Run, line: int, disabled: int) -> bool:
    """Whether the set-up decides if, or where, a worker's record on a line appears."""
    assert isinstance(set_up.node, ast.Call)
    calls = model.project.calls_in(run.function)
    words = (name.rpartition(".")[2] for c in calls if c.place.line == line for name in c.library)
    level = max((_LEVELS[word] for word in words if word in _LEVELS), default=logging.NOTSET)
    if logging.NOTSET < level <= disabled:
        return False
    if level >= logging.ERROR and _precedes_a_raise(model.site(run.function), line):
        return False  # The parent gets the error, and standard error gets the record.
    level = level or logging.INFO  # as in `logging.log(level, ...)`
    if nodes.called_name(set_up.node) == "addHandler":
        return _reaches(set_up, run) and _is_lost_without_handler(set_up, level)
    if nodes.called_name(set_up.node) != "basicConfig":
        return level == logging.INFO
    options = {keyword.arg: keyword.value for keyword in set_up.node.keywords}
    if level >= logging.WARNING:  # With no set-up, these still reach standard error.
        is_console = "stream" not in options or nodes.dotted(options["stream"]).startswith(
            "sys.std"
        )
        return "filename" in options or "handlers" in options or not is_console
    word = getattr(options.get("level"), "attr", None) or nodes.string(options.get("level"))
    return "level" in options and level >= _LEVELS.get(str(word).lower(), logging.INFO)


def _precedes_a_raise(function: Site, line: int) -> bool:
    records = (n for n in nodes.own_nodes(function.node) if isinstance(n, ast.Expr))
    blocks = (function.file.flow.block(node) for node in records if node.lineno == line)
    return any(isinstance(block[-1], ast.Raise) for block in blocks if block)


def is_output(set_up: Site) -> bool:
    """Whether the call itself sends records to standard output, where the results go."""
    given = (n for n in nodes.descendants(set_up.node) if nodes.last_name(n) == "stdout")
    return any("sys.stdout" in set_up.file.resolve(node).library for node in given)


def _reaches(set_up: Site, run: Run) -> bool:
    """A handler on a named logger is known to serve only the module that has that logger."""
    return _is_for_all(set_up) or set_up.path == run.function.place.path


def _is_lost_without_handler(set_up: Site, level: int) -> bool:
    handlers = [set_up.file.resolve(node).library for node in getattr(set_up.node, "args", [])]
    is_console = handlers == [("logging.StreamHandler()",)] and not is_output(set_up)
    return level == logging.INFO or (level > logging.INFO and not is_console)


def transfer(planner: Transfers, settings: list[Site]) -> Transfer:
    """Repeat the calls that set logging up. Raises `Refused`."""
    workers = planner.workers
    try:
        calls = list(
            dict.fromkeys(c for each in settings for c in _repeatable_calls(planner, each))
        )
        found = _repeat(planner, calls)
        repeated = {visit.function for visit in workers.model.calls.below_sites(calls)}
    except Refused:
        if not all(_is_for_the_console(site, settings[0]) for site in settings):
            raise
        found, repeated = _at_the_parents_level(planner, settings), set()
    # Without these, a worker that has handlers would say more than a forked one.
    for name, (word, current, setter) in _THRESHOLDS.items():
        sites = (workers.model.site(call.place) for call in workers.project.calls_to(name))
        later = (site for site in sites if site.inside not in repeated and _is_for_all(site))
        is_set = any(workers.order.prelude(site, workers.starts(planner.launch)) for site in later)
        if is_set and all(value.code != current for value in found.values):
            found.values.append(Value(planner.parameter(word), current, "int"))
            found.body.append(f"{setter}({found.values[-1].parameter})")
    return found


def _is_for_all(call: Site) -> bool:
    """Whether a call is not seen to concern only a logger with a name."""
    logger = getattr(getattr(call.node, "func", None), "value", call.node)
    makers = call.file.values_at(logger).items if isinstance(logger, ast.Name) else [logger]
    return not makers or any(not getattr(maker, "args", None) for maker in makers)


def _repeat(planner: Transfers, calls: list[Site]) -> Transfer:
    found = Transfer()
    for site in calls:
        code = _Copier(planner, found, site).code(site.node)
        # A forked worker has the handlers already. A plain `basicConfig` then does nothing.
        made = [call for call in _calls_run_by(planner.workers.model, site) if call.does("sets-up")]
        if not all(call.word == "basicConfig" and not call.keyword("force") for call in made):
            code = f'if {ref("multiprocessing.get_start_method")}() != "fork":\n    {code}'
        found.body.append(code)
    return found


def _but_the_level(site: Site) -> list[ast.keyword]:
    return [each for each in getattr(site.node, "keywords", ()) if each.arg != "level"]


def _is_for_the_console(site: Site, first: Site) -> bool:
    """Whether it is a `basicConfig` with no file, and but for its level like the first."""
    options = _but_the_level(site)
    return (
        nodes.called_name(site.node) == "basicConfig"
        and all(each.arg in ("format", "datefmt", "style", "stream") for each in options)
        and all(each.arg != "stream" or is_output(site) for each in options)
        and [*map(ast.dump, options)] == [*map(ast.dump, _but_the_level(first))]
    )


def _at_the_parents_level(planner: Transfers, settings: list[Site]) -> Transfer:
    """Whichever branch or argument chose the level, the root logger has it."""
    found, workers = Transfer(), planner.workers
    copier = _Copier(planner, found, settings[0])
    options = [f"{each.arg}={copier.code(each.value)}" for each in _but_the_level(settings[0])]
    is_sure = workers.order.always_precedes(settings, workers.site(planner.launch))
    if found.values and not is_sure:
        raise Refused(f"the set-up at {settings[0].where} does not always run", _BY_HAND)
    level = planner.parameter("log_level")
    found.values.append(Value(level, _ROOT_LEVEL, "int"))
    code = f"{_LOGGING}.basicConfig({', '.join([f'level={level}', *options])})"
    if not is_sure:
        flag = planner.parameter("is_logging")
        found.values.append(Value(flag, f"{_LOGGING}.getLogger().hasHandlers()", "bool"))
        code = f"if {flag}:\n    {code}"
    found.body.append(code)
    return found


def _repeatable_calls(planner: Transfers, setting: Site) -> list[Site]:
    """The outermost calls that do nothing but lead to a setting, and precede the workers."""
    workers, chosen = planner.workers, []
    reason = f"the set-up at {setting.where} is not always run before the workers start"
    for caller in workers.model.calls.above(setting):
        site = caller.site
        is_whole = getattr(site.statement, "value", None) is site.node
        if not (is_whole and isinstance(site.node, ast.Call)):
            continue
        obstacle = next(filter(None, map(_obstacle, _calls_run_by(workers.model, site))), None)
        if obstacle and site == setting:
            raise Refused(obstacle, _BY_HAND)
        if site == setting and nodes.called_name(site.node) == "addHandler":
            reason = f"the handler that {setting.where} adds is made by other statements"
        elif obstacle:
            reason = obstacle if len(caller.route) == 1 else reason
        elif workers.order.always_precedes([site], workers.site(planner.launch)):
            chosen.append(site)
    if not chosen:
        raise Refused(reason, _BY_HAND)
    calls, starts = workers.model.calls, workers.starts(planner.launch)
    below = {visit.function for visit in calls.below_sites(chosen)}
    outermost = [site for site in chosen if site.inside not in below]
    # A set-up that is run again, as with the options once they are parsed, has the last word.
    for edge in (edge for function in below for edge in calls.calls_of(function)):
        site = workers.model.site(edge.place)
        is_left_out = site not in chosen and edge.caller not in below and not edge.guessed
        is_set_up = edge.callee in workers.order.frames(setting)
        if is_left_out and is_set_up and workers.order.prelude(site, starts):
            raise Refused(f"{site.where} sets it up again, in a way of its own", _BY_HAND)
    earlier = {s: sum(workers.order.precedes(other, s) for other in outermost) for s in outermost}
    return sorted(outermost, key=earlier.__getitem__)


def _calls_run_by(model: Model, site: Site) -> Iterator[CallEffects]:
    below = (model.site(visit.function) for visit in model.calls.below_sites([site]))
    for code in [site, *(each.at(n) for each in below for n in nodes.body_of(each.node))]:
        calls = (node for node in nodes.executed([code.node]) if isinstance(node, ast.Call))
        yield from (model.effects(code.at(node)) for node in calls)


def _obstacle(call: CallEffects) -> str | None:
    where = call.site.where
    if any(isinstance(node, ast.ExceptHandler) for node in call.file.ancestors(call.node)):
        return None  # The parent has got through the set-up, and so will a worker.
    if call.overwrites_a_file():
        return f"each worker would empty the file that {where} opens"
    is_timed = call.does("measures") and not is_bookkeeping(call.file, call.node)
    if is_timed or call.does("varies", "draws"):
        return f"`{nodes.dotted(call.node.func)}` at {where} would give each worker another result"
    is_logging = any(name.startswith("logging.") for name in call.names)
    is_known = call.is_own or is_logging or call.does("computes", "repeats") or not call.names
    if call.boundaries or call.does("once") or not (is_known or call.keyword("exist_ok")):
        return f"each worker would call `{nodes.dotted(call.node.func)}` at {where} again"
    return None


class _Copier:
    """Writes a call again for the initializer. What its arguments compute is handed over."""

    def __init__(self, planner: Transfers, transfer: Transfer, site: Site) -> None:
        self._planner = planner
        self._transfer = transfer
        self._site = site
        self._model = planner.workers.model

    def code(self, node: ast.AST) -> str:
        return ast.unparse(self._copy(node))

    def _copy(self, node: ast.AST) -> ast.AST:
        is_plain = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        if isinstance(node, ast.expr) and is_plain and "(" not in nodes.dotted(node):
            return ast.Name(self._name(node))
        made = copy.copy(node)
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(made, field, [self._copy(item) if item else item for item in value])
            elif isinstance(value, ast.AST):
                setattr(made, field, self._copy(value))
        return made

    def _name(self, node: ast.expr) -> str:
        """The code for a dotted name: as the initializer's module spells it, or a parameter."""
        file, root = self._site.file, nodes.root_of(node)
        if not isinstance(root, ast.Name):
            raise Refused(f"the call at {self._site.where} cannot be written again", _BY_HAND)
        variable, written = file.variable(root), ast.unparse(node)
        reference = self._model.globals.references.at(file.site(root))
        kind = reference and self._model.globals.kind(reference.origin)
        if reference and kind == "function" and reference.site.node is node:
            spelling = self._planner.speller.variable(reference.origin, by_any_name=True)
            self._transfer.spellings.append(spelling)
            self._transfer.doubt = self._transfer.doubt or spelling.doubt
            return spelling.code
        libraries = file.resolve(root).library
        if libraries and (variable.is_import or not variable.bindings):
            if file is self._planner.speller.file and file.runs_on_import(
                [*variable.bindings, root][0]
            ):
                return written
            is_module = any(isinstance(file.parent(each), ast.Import) for each in variable.bindings)
            return ref(libraries[0] + ":" * is_module) + written.removeprefix(root.id)
        return self._handed(node, root)

    def _handed(self, node: ast.expr, root: ast.Name) -> str:
        file, launch = self._site.file, self._planner.workers.site(self._planner.launch)
        variable, written = file.variable(root), ast.unparse(node)
        is_seen = launch.file is file and not nodes.call_of(file, node)
        is_seen = (
            is_seen and file.scopes.lookup(root.id, file.scopes.around(launch.node)) is variable
        )
        is_sure = len(variable.bindings) == 1 or not any(
            file.flow.may_follow(binding, node)
            for binding in variable.bindings
            if not isinstance(binding, ast.arg)
        )
        handles = self._model.catalog.handles
        if not (is_seen and is_sure) or any(
            name.removesuffix("()") in handles for name in file.resolve(node).library
        ):
            raise Refused(f"`{written}` at {self._site.where} cannot be handed over", _BY_HAND)
        parameter = self._planner.parameter(nodes.last_name(node) or root.id)
        self._transfer.values.append(Value(parameter, written, is_local=True))
        return parameter
