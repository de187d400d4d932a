"""Which start method a boundary's workers are pinned to, if any."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.values import Arguments, Value, Values, maker_of
from safeify.analysis.model import Place
from safeify.analysis.routes.escapes import applications
from safeify.catalog.entries import Boundary
from safeify.findings import Notice

ANY = ""


class StartMethods:
    def __init__(self, evaluator: Evaluator) -> None:
        self._ev = evaluator
        self.forks: set[Notice] = set()  # the pins that `--assume-spawn` overrules

    def at(self, boundary: Boundary, callee: Value, arguments: Arguments) -> str:
        """`fork`, `spawn`, `forkserver`, or `ANY`."""
        if boundary.always_fresh:
            return "spawn"
        method = self._explicit(boundary, callee, arguments)
        is_written = method is not None
        if method is None:
            method = boundary.default_start_method or self.in_file(arguments.path)
        if method != "fork" or not self._ev.settings.assume_spawn:
            return method
        if is_written:
            made = [each for each in chain_of(callee) if each.name == "multiprocessing"]
            self._note_fork(made[0].arguments or arguments if made else arguments)
        return ANY

    def _note_fork(self, call: Arguments) -> None:
        message = 'the start method is pinned to "fork"; write "spawn", or leave it out'
        self.forks.add(Notice(call.path, call.line, message))

    def untested(self) -> Iterator[Place]:
        """Calls of `get_start_method` in files that know `spawn`, and not `forkserver`."""
        program = self._ev.program
        for module, index in program.calls_named("get_start_method"):
            words = program.words(module.path, "mention")
            is_partial = "spawn" in words and "forkserver" not in words
            scope, call = module.scope_of_call(index), module.calls[index]
            # It only asks whether one is chosen yet, before it chooses.
            is_choosing = "set_start_method" in scope.called_words and bool(
                call.arguments or call.keywords
            )
            if is_partial and not (is_choosing or module.is_test or self.in_file(module.path)):
                yield scope.place(call.span)

    def _explicit(self, boundary: Boundary, callee: Value, arguments: Arguments) -> str | None:
        if boundary.start_method:
            for given in [arguments, *(made.arguments for made in chain_of(callee))]:
                assert given is not None
                chosen = self._ev.parameters.argument(given, -1, boundary.start_method)[0]
                if method := self._named_by(chosen):
                    return method
                if any(getattr(value, "value", ANY) is not None for value in chosen):
                    return ANY
        return self._of_context(callee)

    def _named_by(self, values: Values) -> str:
        methods = {
            value.value if type(value) is v.Constant else self._of_context(value)
            for value in values
        }
        return str(methods.pop() or ANY) if len(methods) == 1 else ANY

    def _of_context(self, value: Value) -> str | None:
        for made in chain_of(value):
            callee = maker_of(made)
            if callee and callee.name.endswith(".get_context") and made.arguments:
                given = self._ev.parameters.argument(made.arguments, 0, "method")[0]
                return self._named_by(given) if given else None
        return None

    def in_file(self, path: str) -> str:
        """What `set_start_method` pins for a file, in every script that can run it."""
        pins = self._pins
        if path in pins or not pins:
            return pins.get(path, ANY)
        if "fork" not in pins.values() or self._ev.settings.assume_spawn:
            return ANY
        # Only a script can vouch that nothing else runs the file under another start method.
        methods = {method for method, reached in self._scripts if path in reached}
        return "fork" if methods == {"fork"} else ANY

    def never_forks(self, path: str) -> bool:
        """Whether an application, and each script that can run a file, chooses fresh workers."""
        if not any(map(self._pins.get, applications(self._ev))):
            return False
        methods = {method for method, reached in self._scripts if path in reached}
        return bool(methods) and methods.isdisjoint((ANY, "fork"))

    @cached_property
    def _scripts(self) -> list[tuple[str, set[str]]]:
        """For each script, its start method and the files that it can run."""
        pins, scripts = self._pins, []
        for script in {*self._ev.program.files("trait", "script"), *pins}:
            reached = self._ev.imports.closure(script)
            methods = {method for path, method in pins.items() if path in reached}
            scripts.append(
                (pins.get(script) or (methods.pop() if len(methods) == 1 else ANY), reached)
            )
        return scripts

    @cached_property
    def _pins(self) -> dict[str, str]:
        ev = self._ev
        pins: dict[str, str] = {}
        for module, index in ev.program.calls_named("set_start_method"):
            frame = ev.any_frame(module.scope_of_call(index))
            blocks = module.enclosing_blocks(module.calls[index].block)
            call = ev.calls.arguments(index, frame)
            given = ev.parameters.argument(call, 0, "method")[0]
            if self._named_by(given) == "fork" and ev.settings.assume_spawn:
                self._note_fork(call)
            method = ANY if any(b.kind == "branch" for b in blocks) else self._named_by(given)
            pins[module.path] = method if pins.get(module.path, method) == method else ANY
        return pins if any(pins.values()) else {}


def chain_of(value: Value | None) -> Iterator[v.Library]:
    """The results of the calls that led to a library's value, the latest first."""
    while type(value) is v.Library:
        if maker_of(value):
            yield value
        value = value.source
