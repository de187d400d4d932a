"""Classes that are built by name: from a registry, a config dict or a YAML file."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.containers import named_among
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.values import Arguments, Class, Frame, Values, merge
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.extract import registry_word
from safeify.analysis.facts.forms import Expr
from safeify.analysis.index.modules import Module, Scope
from safeify.analysis.index.program import shared_folders
from safeify.sources.configs import Target

_BUILDS = re.compile(
    r"build|construct|instantiate|create|make|from_c(onfig|fg)|by_name|^call$", re.I
)
_NO_KIND = frozenset({"class", "cls", "module"})


class Registries:
    def __init__(self, evaluator: Engine, targets: tuple[Target, ...]) -> None:
        self._ev = evaluator
        self._targets = targets
        self._members: dict[object, Values] = {}

    def built_by(self, arguments: Arguments) -> Values:
        """What `MODELS.get(name)`, `MODELS.build(cfg)` or `build(cfg, MODELS)` gives."""
        registries = self._ev.program.index("registry")
        module, callee = arguments.frame.scope.module, arguments.call.callee
        word = module.word(callee)
        if not registries or not (word.startswith("get") or _BUILDS.search(word)):
            return v.NOTHING
        suspects = [part[1] for part in arguments.parts] + [callee[1]] * (callee[0] == f.ATTR)
        for suspect in suspects:
            members = self._members_of(suspect, arguments.frame)
            if self._names_a_registry(suspect, arguments.frame):
                members = self.of_kind(word) or members
            if members:
                if word.startswith("get"):
                    names = self._ev.parameters.argument(arguments, 0, "")[0]
                    return named_among(members, v.constants(names))
                configured, is_complete = self._from_configs(arguments)
                if not is_complete:
                    merge(configured, self._instances(members, arguments))
                return configured
        if (
            word == "build"
            and callee[0] == f.ATTR
            and self._is_registry(callee[1], arguments.frame)
        ):
            return self._from_configs(arguments)[0] or v.ONLY_OPAQUE  # only its users fill it
        return v.NOTHING

    def _is_registry(self, expr: Expr, frame: Frame) -> bool:
        if not frame.scope.module.word(expr).isupper():
            return False
        owners = self._ev.evaluate(expr, frame)
        return any(type(o) is v.Instance and "Registry" in o.cls.scope.name for o in owners)

    def looked_up(self, container: Expr, key: Expr, frame: Frame) -> Values:
        members = self._members_of(container, frame) or self._filed_by_metaclass(container, frame)
        return members and named_among(members, self._ev.constants(key, frame))

    def _filed_by_metaclass(self, expr: Expr, frame: Frame) -> Values:
        """The subclasses, for a `Base.registry` that no class in line defines."""
        ev = self._ev
        if not expr or expr[0] != f.ATTR or "regist" not in expr[2].lower():
            return v.NOTHING
        found: Values = {}
        for base in ev.evaluate(expr[1], frame):
            if type(base) is Class and ev.hierarchy.defining(base, expr[2]) is None:
                found.update(dict.fromkeys(ev.hierarchy.family(base)[1:]))
        return v.doubted(found, v.LIKELY)

    def classes_in(self, registries: tuple[str, ...], library_name: str) -> list[Class]:
        """The project's classes in the registries of these names, if it uses their library."""
        if not registries or not self._ev.libraries.is_in_use(library_name):
            return []
        members = (member for word in registries for member in self._find_members(word))
        return [member for member in members if type(member) is Class]

    def configured_calls(self, boundaries: Container[str]) -> Iterator[tuple[str, Arguments]]:
        """The `instantiate(cfg.loader, ...)` calls whose config names a boundary."""
        ev = self._ev
        named = [(ev.catalog.canonical(target.name), target.keys) for target in self._targets]
        named = [(name, keys) for name, keys in named if name in boundaries]
        builders = sorted(ev.catalog.words["config-builder"]) if named else ()
        for module, index in (call for word in builders for call in ev.program.calls_named(word)):
            arguments = ev.calls.arguments(index, ev.any_frame(module.scope_of_call(index)))
            key = _config_key(arguments)
            for name in dict.fromkeys(name for name, keys in named if key in keys):
                yield name, self._over_config(arguments)

    def _over_config(self, arguments: Arguments) -> Arguments:
        """What `instantiate` passes on: its other arguments, and the config's unknown keywords."""
        frame = arguments.frame
        rest = (v.Unpacked(None, mapping=True), v.lazy(lambda: v.ONLY_OPAQUE), frame)
        given = Arguments(
            arguments.call, frame, [*self._ev.calls.shifted(arguments, 1).parts, rest]
        )
        return frame.memo.setdefault(("over config", arguments), given)  # type: ignore[no-any-return]

    def _names_a_registry(self, expr: Expr, frame: Frame) -> bool:
        word = frame.scope.module.word(expr)
        if word not in self._ev.program.index("registry") or expr[0] not in (f.NAME, f.ATTR):
            return False
        return expr[0] == f.ATTR or word not in frame.scope.names or frame.scope.kind == "module"

    def _members_of(self, expr: Expr, frame: Frame) -> Values:
        if not self._names_a_registry(expr, frame):
            return v.NOTHING
        word = frame.scope.module.word(expr)
        return self._ev.settle(self._members, word, v.NOTHING, self._find_members, word)

    def _find_members(self, word: str) -> Values:
        """Those of no kind. Where one registry files several kinds, `of_kind` has the others."""
        calls = list(self._registrations(word))
        is_sorted = len({kind for kind, _, _ in calls} - {""}) > 1
        return self._registered_by([call for call in calls if not (is_sorted and call[0])], word)

    def given_by(self, function: Scope) -> Values:
        """The members, if it is the getter that goes with a `register_...` of its own class."""
        if not (function.name.startswith("get_") and function.is_method and function.parent):
            return v.NOTHING
        kinds = {_kind_in(name) for name in function.parent.names if name.startswith("register_")}
        is_paired = len(kinds) > 1 and _kind_in(function.name) in kinds
        return self.of_kind(function.name) if is_paired else v.NOTHING

    def of_kind(self, getter: str) -> Values:
        """What `get_loss` or `get_loss_class` may give: all that `register_loss` is given."""
        kind = _kind_in(getter)
        if not kind or not self._ev.program.files("call", f"register_{kind}"):
            return v.NOTHING
        return self._ev.settle(self._members, (kind,), v.NOTHING, self._find_kind, kind)

    def _find_kind(self, kind: str) -> Values:
        found: Values = {}
        for word in self._ev.program.index("registry"):
            calls = [call for call in self._registrations(word) if call[0] == kind]
            merge(found, self._registered_by(calls, word))
        return found

    def _registrations(self, word: str) -> Iterator[tuple[str, Module, int]]:
        for module in self._ev.program.modules("registry", word):
            for index in () if module.is_test else module.top.calls:
                call = module.calls[index]
                if registry_word(call, module.calls) == word:
                    yield _kind_in(module.word(call.callee)), module, index

    def _registered_by(self, calls: list[tuple[str, Module, int]], word: str) -> Values:
        ev = self._ev
        found: Values = {}
        for _, module, index in calls:
            arguments = ev.calls.arguments(index, ev.any_frame(module.top))
            given, is_complete = ev.budget.apart(limits.STRUCTURE, ev.libraries.rest, arguments, 0)
            ev.budget.cuts += not is_complete
            for value in given:
                if isinstance(value, Class | v.Function):
                    member, note = ev.definition(value.scope), f"registered in `{word}`"
                    merge(found, v.step(member, module.path, arguments.line, note, v.LIKELY))
        return found

    def _instances(self, members: Values, arguments: Arguments) -> Values:
        ev = self._ev
        found: Values = {}
        for member, origin in members.items():
            if type(member) is Class:
                found[ev.hierarchy.any_instance(member)] = origin
            elif type(member) is v.Function:
                merge(found, ev.calls.returned(ev.any_frame(member.scope)), origin)
        return v.step(found, arguments.path, arguments.line, "built by name")

    def is_registered(self, scope: Scope) -> bool:
        if any("register" in word for word in scope.decorator_words):
            return True
        if any(target.name.endswith("." + scope.name) for target in self._targets):
            return True
        return any(
            "register" in module.word(module.calls[index].callee)
            for module in self._ev.program.modules("handed", scope.name)
            for index in module.calls_by_handed_word[scope.name]
        )

    def built_from_config(self, arguments: Arguments) -> Values:
        """For a factory whose result is unknown: the classes that its arguments name."""
        module = arguments.frame.scope.module
        if not _BUILDS.search(module.word(arguments.call.callee)) or not arguments.parts:
            return v.NOTHING
        found = self._from_configs(arguments)[0]
        configured = self.configured(_config_key(arguments))
        merge(found, v.step(configured, arguments.path, arguments.line, "built by name"))
        for instance, origin in configured.items() if len(arguments.parts) > 1 else ():
            assert type(instance) is v.Instance
            merge(
                found, self._ev.calls.construct(instance.cls, self._over_config(arguments)), origin
            )
        return found

    def configured(self, key: object, inside: Scope | None = None) -> Values:
        """Instances of what YAML files name under a key; optionally, in the config of a class."""
        targets = [target for target in self._targets if key in target.keys]
        if inside is not None:
            paths = {t.path for t in self._targets if t.name.endswith("." + inside.name)}
            targets = [target for target in targets if target.path in paths]
        found: Values = {}
        for target in targets:
            for cls in self._classes_named(target.name, ""):
                instance, note = (
                    self._ev.hierarchy.any_instance(cls),
                    f"`{cls.scope.name}` is named",
                )
                merge(found, v.start(instance, target.path, target.line, note, v.LIKELY))
        return found

    def _from_configs(self, arguments: Arguments) -> tuple[Values, bool]:
        """Instances for the configs among the arguments, and whether no other can be meant."""
        ev = self._ev
        first = ev.parameters.argument(arguments, 0, "")[0]
        configs = [box.parts for box in first if type(box) is v.Box and box.kind == "mapping"]
        is_complete = bool(configs) and len(configs) == len(first)
        keywords = [part for part in arguments.parts if type(part[0]) is not int]
        found: Values = {}
        for parts in [*configs, keywords]:
            names = ev.containers.look_up(parts, ev.catalog.words["type-key"])
            is_complete &= parts is keywords or v.constants(names) is not None
            key = ("config", id(parts) if parts is not keywords else arguments)
            given = arguments.frame.memo.setdefault(
                key, Arguments(arguments.call, arguments.frame, parts)
            )
            for name in [*names, *(first if parts is keywords else ())]:
                classes = [name] if type(name) is Class and name in names else []
                if type(name) is v.Constant and isinstance(name.value, str):
                    classes = self._classes_named(name.value, arguments.path)
                for cls in classes:
                    merge(found, v.doubted(ev.calls.construct(cls, given), v.LIKELY))
        return found, is_complete

    def _classes_named(self, dotted: str, near: str) -> list[Class]:
        package, _, name = dotted.rpartition(".")
        scopes = [s for s in self._ev.program.classes_named(name) if not s.is_local]
        if package:
            first = package.partition(".")[0]
            scopes = [
                s
                for s in scopes
                if first in self._ev.imports.module_name(s.module.path).split(".")
                or first in s.module.path.split("/")
            ]
        nearest = max((shared_folders(s.module.path, near) for s in scopes), default=0)
        return [
            self._ev.hierarchy.class_of(scope)
            for scope in scopes
            if shared_folders(scope.module.path, near) == nearest
        ]


def _kind_in(method: str) -> str:
    """`loss` for `register_loss()` and `get_loss_class`; nothing for `register_module`."""
    words = method.removesuffix("()").strip("_").split("_")[1:]
    return "_".join(word for word in words if word not in _NO_KIND)


def _config_key(arguments: Arguments) -> object:
    """`data` for a call whose first argument is `cfg.data` or `cfg["data"]`."""
    config = arguments.parts[0][1] if arguments.parts else None
    if config and config[0] == f.ITEM and config[2]:
        return config[2][1]
    return arguments.frame.scope.module.word(config)
