"""What a class's own `__getstate__` leaves out, and what its `__setstate__` puts back."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from safeify.semantic import nodes
from safeify.semantic.attributes import accesses_in
from safeify.semantic.classes import Class, Method

# These take the object and do nothing to it that is not read here.
_PLAIN_CALLS = (
    "getattr",
    "hasattr",
    "setattr",
    "delattr",
    "__setattr__",
    "vars",
    "type",
    "super",
    "id",
)
_COPY_A_DICT = ("dict", "copy", "deepcopy", "OrderedDict")


@dataclass(frozen=True)
class KeyEdit:
    """A pickling method removes or overwrites an attribute, or its entry in the state."""

    key: str | None  # None if it is computed
    method: Method
    node: ast.expr | ast.keyword
    target: ast.expr | None  # the dict; None for an attribute of `self`
    removes: bool = False
    value: ast.expr | None = None

    @property
    def blanks(self) -> bool:
        return nodes.is_none(self.value)


@dataclass
class Sending:
    """What `__getstate__` returns."""

    whole: bool = False  # it starts from all the attributes
    listed: set[str] | None = None  # the keys, where the state is a dict that is written out
    edits: list[KeyEdit] = field(default_factory=list)
    complete: bool = True  # nothing else happens to the state


@dataclass
class Arrival:
    """What `__setstate__` does."""

    installs: bool = True  # every key of the state becomes an attribute
    edits: list[KeyEdit] = field(default_factory=list)
    complete: bool = True


class Pickling:
    """The pickling methods that the instances of one class run."""

    def __init__(self, cls: Class) -> None:
        self.cls = cls

    @property
    def reducer(self) -> Method | None:
        return self.cls.method("__reduce_ex__") or self.cls.method("__reduce__")

    @cached_property
    def sending(self) -> Sending:
        chain = self.cls.chain("__getstate__")
        sending = Sending(whole=not chain or nodes.delegates(chain[-1].node))
        for method in self._with_helpers(chain):
            sending.edits += self.key_edits(method)
        for method in chain:
            for node in nodes.descendants(method.node):
                sending.whole |= nodes.is_instance_dict(node, method.self_name)
                sending.whole |= nodes.called_name(node) == "getattr"
                if isinstance(node, ast.DictComp):
                    keys = self._filtered_out(method, node)
                    sending.edits += [KeyEdit(key, method, node, node, True) for key in keys]
            sending.complete &= bool(nodes.returned(method.node)) and not _hands_self_on(method)
        values = nodes.returned(chain[0].node) if len(chain) == 1 else []
        if len(values) == 1 and isinstance(values[0], ast.Dict) and not sending.whole:
            names = [nodes.string(key) for key in values[0].keys]
            sending.listed = set(filter(None, names)) if all(names) else None
        sending.complete &= all(edit.key for edit in sending.edits)
        return sending

    @cached_property
    def arrival(self) -> Arrival:
        chain = self.cls.chain("__setstate__")
        arrival = Arrival(installs=not chain or nodes.delegates(chain[-1].node))
        for method in self._with_helpers(chain):
            arrival.edits += self.key_edits(method)
            arrival.installs |= any(
                nodes.is_instance_dict(node, method.self_name)
                and not isinstance(method.file.parent(node), ast.Subscript)
                for node in nodes.descendants(method.node)
            )
            arrival.complete &= not _hands_self_on(method)
        arrival.complete &= all(edit.key for edit in arrival.edits)
        return arrival

    # --- The state as a dict of attributes

    def returns_attributes(self, getstate: Method) -> bool:
        """Whether each of its returns gives a dict whose keys are the attributes' names."""
        values = nodes.returned(getstate.node)
        return bool(values) and all(
            self.is_attribute_dict(getstate, value) or lists_attributes(getstate, value)
            for value in values
        )

    def is_attribute_dict(self, method: Method, node: ast.AST | None) -> bool:
        """Whether an expression in a method is the object's `__dict__`, or is made from it."""
        if nodes.is_instance_dict(node, method.self_name):
            return True
        match node:
            case ast.Name():
                binding = _only_assignment(method, node)
                is_earlier = binding is not None and binding.lineno < node.lineno
                return is_earlier and self.is_attribute_dict(method, binding and binding.value)
            case ast.Dict(keys, values):
                unpacked = (value for key, value in zip(keys, values, strict=True) if not key)
                return any(self.is_attribute_dict(method, value) for value in unpacked)
            case ast.DictComp(ast.Name(), _, [ast.comprehension(_, source), *_]):
                return any(self.is_attribute_dict(method, n) for n in nodes.descendants(source))
            case ast.Call() if _calls_inherited_getstate(method, node):
                inherited = self.cls.method("__getstate__", after=method.owner)
                return self.returns_attributes(inherited) if inherited else not self.cls.has_slots
            case ast.Call(function, arguments) if nodes.called_name(node) in _COPY_A_DICT:
                copied = arguments[0] if arguments else getattr(function, "value", None)
                return self.is_attribute_dict(method, copied)
        return False

    def is_live(self, method: Method, node: ast.AST | None) -> bool:
        """Whether an expression is the object's own `__dict__`, and not a copy of it."""
        if not nodes.calls_inherited(node, "__getstate__"):
            return nodes.is_instance_dict(node, method.self_name)
        if inherited := self.cls.method("__getstate__", after=method.owner):
            return any(self.is_live(inherited, value) for value in nodes.returned(inherited.node))
        return self.cls.inherited_pickling == "plain"  # `object.__getstate__` makes no copy

    def state_variable(self, method: Method) -> ast.Assign | ast.AnnAssign | None:
        """The statement that puts the attributes in a local, to be changed and returned."""
        values = filter(None, nodes.returned(method.node))
        names = (n for value in values for n in nodes.descendants(value) if isinstance(n, ast.Name))
        for name in sorted(names, key=lambda name: name.id):
            binding = _only_assignment(method, name)
            if binding and self.is_attribute_dict(method, binding.value):
                return binding
        return None

    # --- Changes to single keys

    def key_edits(self, method: Method) -> list[KeyEdit]:
        """What a method sets or removes, on its object or in any dict, in source order."""
        found = [
            KeyEdit(access.name, method, access.node, None, access.kind == "delete", access.value)
            for access in accesses_in(method)
            if access.kind != "read" and isinstance(access.node, ast.Attribute)
        ]
        for node in nodes.descendants(method.node):
            if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
                removes, value = (
                    isinstance(node.ctx, ast.Del),
                    nodes.assigned_value(method.file, node),
                )
                keys = self._keys(method, node.slice)
                found += [KeyEdit(key, method, node, node.value, removes, value) for key in keys]
            elif isinstance(node, ast.Call):
                found += self._edits_by_call(method, node)
            elif isinstance(node, ast.Dict) and None in node.keys:
                pairs = (
                    (key, value) for key, value in zip(node.keys, node.values, strict=True) if key
                )
                found += [KeyEdit(nodes.string(k), method, k, node, value=v) for k, v in pairs]
        return sorted(found, key=lambda edit: nodes.start(edit.node))

    def _edits_by_call(self, method: Method, call: ast.Call) -> Iterator[KeyEdit]:
        name, receiver = nodes.called_name(call), getattr(call.func, "value", None)
        if name == "pop" and call.args:
            for key in self._keys(method, call.args[0]):
                yield KeyEdit(key, method, call, receiver, removes=True)
        elif name in ("setattr", "delattr", "__setattr__") and len(call.args) > 1:
            removes = name == "delattr"
            for key in self._keys(method, call.args[1 if removes else -2]):
                yield KeyEdit(key, method, call, None, removes, None if removes else call.args[-1])
        elif name == "setdefault" and call.args:
            yield KeyEdit(nodes.string(call.args[0]), method, call, call)
        elif name == "update" or (name == "dict" and call.args):
            target = receiver if name == "update" else call
            for item in call.keywords:
                yield KeyEdit(item.arg, method, item, target, value=item.value)
            for argument in call.args if name == "update" else ():
                if isinstance(argument, ast.Dict):
                    for written, value in zip(argument.keys, argument.values, strict=True):
                        yield KeyEdit(nodes.string(written), method, call, target, value=value)

    def _keys(self, method: Method, node: ast.expr) -> list[str | None]:
        """The strings that an expression takes: itself, or those that a loop goes through."""
        if isinstance(node, ast.Name):
            for loop in method.file.ancestors(node):
                if isinstance(loop, ast.For) and nodes.is_name(loop.target, node.id):
                    return self._strings(method, loop.iter)
        return [nodes.string(node)]

    def _strings(self, method: Method, node: ast.expr | None) -> list[str | None]:
        """The items of a display, or of the class attribute or variable that holds one."""
        if (name := method.attribute(node)) and (owner := self.cls.definer(name)):
            node = getattr(owner.members[name], "value", None)
        elif isinstance(node, ast.Name):
            node = method.file.only_value(method.file.variable(node))
        if isinstance(node, ast.Tuple | ast.List | ast.Set):
            return [nodes.string(item) for item in node.elts]
        return [nodes.string(node)]

    def _filtered_out(self, method: Method, node: ast.DictComp) -> list[str | None]:
        keys: list[str | None] = []
        for test in node.generators[0].ifs:
            match test:
                case ast.Compare(ast.Name(), [ast.NotEq() | ast.NotIn()], [excluded]):
                    keys += self._strings(method, excluded)
                case _ if nodes.called_name(test) != "hasattr":
                    keys.append(None)
        return keys

    def _with_helpers(self, methods: list[Method]) -> list[Method]:
        found = list(methods)
        for method in found:
            callees = (self.cls.callee(method, call) for call in nodes.calls_in(method.node))
            found += [each for each in dict.fromkeys(callees) if each and each not in found]
        return found


def lists_attributes(method: Method, node: ast.AST | None) -> bool:
    """Whether the node is a dict such as `{"size": self.size}`."""
    if not isinstance(node, ast.Dict) or not node.keys:
        return False
    return all(
        nodes.string(key) and nodes.string(key) == method.attribute(value)
        for key, value in zip(node.keys, node.values, strict=True)
    )


def _only_assignment(method: Method, name: ast.Name) -> ast.Assign | ast.AnnAssign | None:
    """The statement that binds a local, if there is one only and it always runs."""
    binding = method.file.variable(name).only_binding
    statement = method.file.parent(binding) if binding else None
    is_plain = isinstance(statement, ast.Assign | ast.AnnAssign) and statement in method.node.body
    return statement if is_plain and isinstance(statement, ast.Assign | ast.AnnAssign) else None


def _calls_inherited_getstate(method: Method, call: ast.Call) -> bool:
    alias = _only_assignment(method, call.func) if isinstance(call.func, ast.Name) else None
    return nodes.calls_inherited(call, "__getstate__") or any(
        nodes.looks_up_inherited(node, "__getstate__")
        for node in nodes.descendants(alias or call.func)
    )


def _hands_self_on(method: Method) -> bool:
    """Whether code that is not read here gets the object, and so may do anything to it."""
    for call in nodes.calls_in(method.node):
        is_read = method.owner.callee(method, call) or nodes.calls_inherited(call, method.name)
        if is_read or nodes.called_name(call) in _PLAIN_CALLS:
            continue
        if nodes.called_name(call) == "__init__" or method.attribute(call.func):
            return True
        if any(nodes.is_name(argument, method.self_name) for argument in call.args):
            return True
    return False
