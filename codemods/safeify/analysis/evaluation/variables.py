"""What a name stands for: locals, captures, globals and imports."""

from __future__ import annotations

import builtins

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.alternatives import without_fallbacks
from safeify.analysis.evaluation.branches import is_skipped
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.mutations import stored_below
from safeify.analysis.evaluation.values import Frame, Values, merge
from safeify.analysis.facts import forms as f
from safeify.analysis.index.imports import stem_of
from safeify.analysis.index.modules import Module, Scope

_BUILTINS = frozenset(dir(builtins))
_END = f.NEVER - 1
_Addition = tuple[f.Binding | f.Store, Frame]


class Variables:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator

    def read(self, name: str, clock: int, frame: Frame) -> Values:
        scope, later = frame.scope, False
        if scope.kind == "class":
            own = scope.names.get(f.mangle(name, scope.name), ())
            if any(binding.clock < clock for binding in own):
                return self.bound(f.mangle(name, scope.name), clock, frame)
        while scope.kind == "class" or name not in scope.names:
            outer = frame.outer
            if outer is None:
                return self._undefined(name, scope.module)
            # From further in, the name is read at any time after the definition.
            later = later or scope.kind != "class"
            clock = scope.clock
            if scope.declared.get(name):
                frame, clock = self._ev.any_frame(scope.module.top), 0
            else:
                frame = outer
            scope = frame.scope
        found = self.bound(name, clock, frame, later)
        if scope.kind == "module" and not found:
            return self._undefined(name, scope.module)
        return found

    def bound(self, name: str, clock: int, frame: Frame, later: bool = False) -> Values:
        """What the frame's own variable can be at a clock, or also `later`."""
        bindings = frame.scope.names[name]
        key: object = name
        if len(bindings) > 1:
            bindings = _reaching(frame.scope, bindings, clock, later)
            key = (name, *map(id, bindings))
        elif frame.scope.kind == "module" and bindings[0].clock >= clock and "#" not in name:
            # `open = wrap(open)` reads the builtin.
            bindings = _reaching(frame.scope, bindings, clock, later)
            key = (name, len(bindings))
        return self._ev.remember(frame.memo, key, v.NOTHING, self._values, name, bindings, frame)

    def bound_since(self, name: str, start: int, clock: int, frame: Frame) -> Values:
        """What the variable can be at a clock through its bindings from `start` on."""
        scope = frame.scope
        reaching = _reaching(scope, scope.names.get(name, []), clock, later=False)
        recent = [b for b in reaching if b.clock >= start or b.run_in != scope.index]
        recent = [binding for binding in recent if not binding.adds]
        if not recent:
            return v.NOTHING
        key = (name, *map(id, recent))
        return self._ev.remember(frame.memo, key, v.NOTHING, self._values, name, recent, frame)

    def final(self, name: str, frame: Frame) -> Values:
        """What the variable is once a module or class body has run."""
        return self.bound(name, _END, frame)

    def _values(self, name: str, bindings: list[f.Binding], frame: Frame) -> Values:
        ev, scope = self._ev, frame.scope
        found: Values = {}
        additions: list[_Addition] = []
        is_decided = scope.tests and len(bindings) > 1 and frame.is_one_call
        for binding in without_fallbacks(ev, scope, bindings):
            runs_in = frame
            if is_decided and is_skipped(ev, binding.clock, frame):
                continue
            if binding.run_in != scope.index:
                runs_in = ev.any_frame(scope.module.scope(binding.run_in), frame)
            if binding.adds:
                additions.append((binding, runs_in))
            else:
                merge(found, ev.evaluate(binding.value, runs_in))
        if scope.kind == "module" and any(type(value) is v.Box for value in found):
            additions += self._additions_elsewhere(name, scope.module)
        if additions and ev.containers.can_hold_items(found):
            for addition, runs_in in additions:
                added = ev.evaluate(addition.value, runs_in)
                boxes: Values = {box: origin for box, origin in added.items() if box.traced}
                note = f"put into `{name.partition('#')[0]}`"
                merge(found, v.step(boxes, runs_in.scope.module.path, addition.line, note))
        if scope.stores and name in scope.stores_by_variable:
            ev.heap.note_stores(found, scope.stores_by_variable[name], frame)
        if scope.stores:
            merge(found, stored_below(ev, found, name, frame))
        ev.side_effects.fill(found, name, frame)
        return found

    def _additions_elsewhere(self, name: str, home: Module) -> list[_Addition]:
        """What other files put into a global container of `home`."""
        ev = self._ev
        additions: list[_Addition] = [
            (binding, ev.any_frame(module.scope(binding.run_in)))
            for module in ev.program.modules("filled", name)
            if module is not home and self.home(module.path, name) == (home.path, name)
            for binding in module.top.names[name]
            if binding.adds
        ]
        package = self.package_of(home.path)
        for module in ev.program.modules("store", name):
            for store in module.outside_stores[name]:
                frame = ev.any_frame(module.scope(store.run_in))
                if store.adds and package in ev.evaluate(store.owner, frame):
                    additions.append((store, frame))
        return additions

    def _undefined(self, name: str, module: Module) -> Values:
        found = self._from_stars(name, module)
        if found:
            return found
        if name in _BUILTINS:
            return self._ev.libraries.named(f"builtins.{name}")
        return self._from_library_stars(name, module) or v.ONLY_UNKNOWN

    def _from_stars(self, name: str, module: Module) -> Values:
        for star in reversed(module.star_imports):
            stem = self._ev.imports.resolve(module.path, star)
            if stem is not None and (found := self.member(stem, name)):
                return found
        return v.NOTHING

    def _from_library_stars(self, name: str, module: Module) -> Values:
        ev = self._ev
        for star in module.star_imports:
            if ev.imports.resolve(module.path, star) is None and ev.libraries.knows(
                f"{star}.{name}"
            ):
                return ev.libraries.named(f"{star}.{name}")
        return v.NOTHING

    def package_of(self, path: str) -> v.Package:
        return self._ev.make(v.Package, stem_of(path))

    def imported(self, importer: str, module: str) -> Values:
        stem = self._ev.imports.resolve(importer, module)
        if stem is not None:
            return {self._ev.make(v.Package, stem): None}
        return v.ONLY_UNKNOWN if module.startswith(".") else self._ev.libraries.named(module)

    def imported_from(self, importer: str, module: str, name: str) -> Values:
        ev = self._ev
        stem = ev.imports.resolve(importer, module)
        if stem is None:
            is_relative = module.startswith(".")
            return v.ONLY_UNKNOWN if is_relative else ev.libraries.named(f"{module}.{name}")
        child = ev.imports.submodule(stem, name)
        if child is not None and ev.imports.file(stem) == importer:
            return {ev.make(v.Package, child): None}
        if found := self.member(stem, name):
            return found
        # A folder of the project's may hide a library of the same name.
        if ev.libraries.knows(f"{module}.{name}"):
            return ev.libraries.named(f"{module}.{name}")
        return v.ONLY_UNKNOWN

    def member(self, stem: str, name: str) -> Values:
        return self._ev.settle(self._ev.memo, (stem, name), v.NOTHING, self._member, stem, name)

    def _member(self, stem: str, name: str) -> Values:
        ev = self._ev
        path = ev.imports.file(stem)
        module = ev.program.module(path) if path else None
        if module and name in module.top.names:
            found = self.final(name, ev.any_frame(module.top))
            if found:
                return found
        child = ev.imports.submodule(stem, name)
        if child is not None:
            starred = self._from_stars(name, module) if module else v.NOTHING
            return starred or {ev.make(v.Package, child): None}
        if module is None:
            return v.NOTHING
        return self._from_stars(name, module) or self._from_library_stars(name, module)

    def public_members(self, stem: str) -> Values:
        """The project's classes and functions that a computed name may pick from a module."""
        ev = self._ev
        return ev.settle(ev.memo, ("members", stem), v.NOTHING, self._to_pick_from, stem)

    def picked_from(self, stem: str) -> Values:
        """As `public_members`, for other code: not what a module imports for its own classes."""
        members, path = self.public_members(stem), self._ev.imports.file(stem) or ""
        own = {x: t for x, t in members.items() if _scope_of(x).module.path == path}
        has_classes = any(type(member) is v.Class for member in own)
        if not has_classes or path.endswith("__init__.py"):
            return members
        kinds = {self._ev.hierarchy.mro(x)[-1] for x in own if type(x) is v.Class}
        return {
            x: origin
            for x, origin in members.items()
            if x in own or (type(x) is v.Class and self._ev.hierarchy.mro(x)[-1] in kinds)
        }

    def _to_pick_from(self, stem: str) -> Values:
        """A large module is no registry, unless many of its classes are of one kind."""
        members = self._offered(stem, set())
        if len(members) <= limits.GUESS_MEMBERS:
            return members
        kinds: dict[object, Values] = {}
        for member, origin in members.items():
            if type(member) is v.Class:
                kinds.setdefault(self._ev.hierarchy.mro(member)[-1], {})[member] = origin
        largest = max(kinds.values(), key=len, default=v.NOTHING)
        return largest if 2 * len(largest) > sum(map(len, kinds.values())) else v.NOTHING

    def _offered(self, stem: str, seen: set[str]) -> Values:
        ev = self._ev
        path = ev.imports.file(stem)
        found: Values = {}
        if path is None or stem in seen:
            return found
        seen.add(stem)
        module = ev.program.module(path)
        for name, bindings in module.top.names.items():
            value = bindings[-1].value
            if not name.startswith("_") and value and value[0] in (f.DEF, f.FROM):
                members = self.member(stem, name)
                merge(found, {m: t for m, t in members.items() if type(m) in (v.Class, v.Function)})
        for star in module.star_imports:
            if (other := ev.imports.resolve(path, star)) is not None:
                merge(found, self._offered(other, seen))
        return found

    def home(
        self, path: str, name: str, seen: set[tuple[str, str]] | None = None
    ) -> tuple[str, str] | None:
        """The file that binds a global, and its name there."""
        ev, seen = self._ev, seen or set()
        seen.add((path, name))
        module = ev.program.module(path)
        bindings = [b for b in module.top.names.get(name, ()) if not b.adds]
        sources = [b.value[1:] for b in bindings if b.value and b.value[0] == f.FROM]
        if len(sources) < len(bindings):
            return path, name
        for source, original in sources or [(star, name) for star in module.star_imports[::-1]]:
            stem = ev.imports.resolve(path, source)
            file = None if stem is None else ev.imports.file(stem)
            if file and (file, original) not in seen and (found := self.home(file, original, seen)):
                return found
        return None


def _scope_of(member: v.Value) -> Scope:
    assert isinstance(member, v.Class | v.Function)
    return member.scope


def _reaching(scope: Scope, bindings: list[f.Binding], clock: int, later: bool) -> list[f.Binding]:
    """The bindings that no other has surely replaced by `clock`."""
    blocks = scope.module.blocks
    reaching = []
    replaced_at = -1
    rebound_in: set[int] = set()  # blocks
    for binding in reversed(bindings):
        bound_at = binding.clock
        if binding.run_in != scope.index or bound_at >= clock or replaced_at > bound_at:
            continue
        block = blocks[binding.block]
        if binding.block in rebound_in:
            continue
        if not binding.adds and _runs_to_its_end(scope.module, binding.block):
            rebound_in.add(binding.block)
        if clock <= block.end and not binding.adds:
            replaced_at = bound_at
        while block.end < clock and block.resume <= clock:
            block = blocks[block.parent]
        if clock <= block.end:
            reaching.append(binding)
    reaching.reverse()
    for binding in bindings:
        if binding.run_in != scope.index or (
            binding.clock >= clock
            and (later or binding.adds or _comes_round(scope.module, binding, clock, replaced_at))
        ):
            reaching.append(binding)
    return reaching


def _runs_to_its_end(module: Module, index: int) -> bool:
    """Whether no `break` or caught error can leave a block halfway."""
    return not any(
        block.kind == "loop" or block.catches for block in module.enclosing_blocks(index)
    )


def _comes_round(module: Module, binding: f.Binding, clock: int, replaced_at: int) -> bool:
    """Whether a loop brings a later binding back to `clock`, past the one at `replaced_at`."""
    for block in module.enclosing_blocks(binding.block):
        if block.resume == f.NEVER:
            return False
        if block.kind == "loop" and replaced_at < block.start <= clock:
            return True
    return False
