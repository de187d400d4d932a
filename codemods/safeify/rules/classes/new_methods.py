"""Pickling and copying methods for a class that has none of its own."""

from __future__ import annotations

import ast

from safeify.rewrite.annotations import is_annotated
from safeify.rewrite.edits import ref
from safeify.rewrite.edits.code import Code
from safeify.rewrite.edits.methods import NewMethod, names_tuple
from safeify.rules.classes.request import StateChange
from safeify.semantic import nodes
from safeify.semantic.classes import Class

_ATTRIBUTES = "dict[str, object]"
_NEW_INSTANCE = "type(self).__new__(type(self))"


def slot_names(cls: Class) -> list[str]:
    """The slots of a class and of all its relatives, since subclasses inherit the new methods."""
    relatives = [other for each in (cls, *cls.subclasses) for other in reversed(each.lineage)]
    return list(dict.fromkeys(name for other in relatives for name in other.own_slots or ()))


def assignment(cls: Class, attribute: str, value: str) -> str:
    """A statement that sets an attribute of `self`, past any `__setattr__` of the project's."""
    if cls.is_frozen or cls.has("__setattr__"):
        return f'object.__setattr__(self, "{attribute}", {value})'
    return f"self.{cls.spell(attribute)} = {value}"


class NewMethods:
    """The methods that make one change to one class."""

    def __init__(self, cls: Class, change: StateChange) -> None:
        self._cls = cls
        self._change = change
        self._inherits_getstate = bool(cls.definer("__getstate__"))
        self._some_have_dicts = any(each.has_dict for each in (cls, *cls.subclasses))
        self._is_slotted_attrs = cls.generator == "attrs" and cls.has_generated_slots
        # The decorator that adds slots makes a new class, which a bare `super()` does not know.
        is_remade = cls.generator == "dataclass" and cls.has_generated_slots
        self._super = f"super({cls.name}, self)" if is_remade else "super()"
        slots = [name for name in slot_names(cls) if name not in change.remove_slots]
        self._slots = [*slots, *change.add_slots] if slot_names(cls) else []

    @property
    def need_setstate(self) -> bool:
        """Whether pickle's own way of restoring the state from `getstate` would fail."""
        sends_slots = bool(self._slots) and not self._inherits_getstate
        return sends_slots and (self._cls.is_frozen or self._is_slotted_attrs)

    @property
    def _is_documented(self) -> bool:
        methods = [method.node for method in self._cls.own_methods]
        return 2 * sum(bool(nodes.docstring(each)) for each in methods) > len(methods)

    @property
    def _purpose(self) -> list[str]:
        """A comment, or a docstring where most of the class's methods have one."""
        form = '"""{}"""' if self._is_documented else "# {}"
        return [form.format(self._change.purpose)] if self._change.purpose else []

    def getstate(self) -> NewMethod:
        cls, body = self._cls, []
        if self._slots and not self._inherits_getstate:
            return self._getstate_of_slots()
        if self._inherits_getstate:
            source = f"{self._super}.__getstate__()"
        elif cls.inherited_pickling == "plain":
            source = "self.__dict__"
        elif cls.project.settings.oldest_python >= (3, 11) and not is_annotated(cls.node):
            source = f"{self._super}.__getstate__()"
        else:  # `object` has none before Python 3.11, and its stub does not promise a dict.
            body = [f'inherited = getattr({self._super}, "__getstate__", self.__dict__.copy)']
            source = "inherited()"
        if overrides := self._change.overrides:
            keywords = ", ".join(f"{name}={value}" for name, value in overrides.items())
            body.append(f"return dict({source}, {keywords})")
        else:
            copied = "self.__dict__.copy()" if source == "self.__dict__" else f"dict({source})"
            body += [f"state = {copied}", *self._change.sending_statements(), "return state"]
        return NewMethod("__getstate__", (*self._purpose, *body), returns=_ATTRIBUTES)

    def _getstate_of_slots(self) -> NewMethod:
        body = [
            *self._purpose,
            f"names = {names_tuple(self._slots)}",
            "state = {name: getattr(self, name) for name in names if hasattr(self, name)}",
        ]
        if self._some_have_dicts:
            body.append(f"state.update({self._dict_of('self')})")
        body += self._change.sending_statements()
        # Each keeps the form that the class was pickled in before, so that old pickles load.
        if self._is_slotted_attrs:
            return NewMethod("__getstate__", (*body, "return state"), returns=_ATTRIBUTES)
        pair = f"tuple[None, {_ATTRIBUTES}]"
        return NewMethod("__getstate__", (*body, "return None, state"), returns=pair)

    def setstate(self, statements: list[Code]) -> NewMethod:
        cls, state = self._cls, self._inherited_state_type()
        # A library's own `__setstate__` is seldom annotated, which a strict checker holds against
        # a direct call.
        has_one = cls.inherited_pickling == "restores" and not is_annotated(cls.node)
        if cls.definer("__setstate__") or has_one:
            install = [f"{self._super}.__setstate__(state)"]
        elif cls.inherited_pickling in ("restores", "unknown"):
            install = [
                f'inherited = getattr({self._super}, "__setstate__", self.__dict__.update)',
                "inherited(state)",
            ]
        elif self._slots and not self._inherits_getstate:
            values = "{**(state[0] or {}), **state[1]}" if self._some_have_dicts else "state[1]"
            if self._is_slotted_attrs:
                values = "state"
            else:
                state = f"tuple[{_ATTRIBUTES} | None, {_ATTRIBUTES}]"
            is_guarded = cls.is_frozen or cls.definer("__setattr__")
            setter = "object.__setattr__" if is_guarded else "setattr"
            install = [f"for name, value in {values}.items():", f"    {setter}(self, name, value)"]
        else:
            install = ["self.__dict__.update(state)"]
        purpose = ['"""Restore what `__getstate__` could not send."""'] * self._is_documented
        return NewMethod("__setstate__", (*purpose, *install, *statements), (("state", state),))

    def _inherited_state_type(self) -> str:
        """An override must take all that the inherited `__setstate__` takes."""
        inherited = self._cls.method("__setstate__")
        if not inherited:
            return _ATTRIBUTES
        annotation = inherited.node.args.args[-1].annotation
        if annotation and inherited.owner.path == self._cls.path:
            return nodes.string(annotation) or ast.unparse(annotation)
        return ref("typing.Any")

    def copy(self) -> NewMethod:
        body = [
            "# A shallow copy shares what __getstate__ leaves out.",
            f"clone = {_NEW_INSTANCE}",
            *self._copying("{}"),
        ]
        return NewMethod("__copy__", tuple(body), returns=self._cls.name)

    def deepcopy(self) -> NewMethod:
        body = [
            "# A deep copy keeps what __getstate__ leaves out.",
            f"clone = memo[id(self)] = {_NEW_INSTANCE}",
            *self._copying(f"{ref('copy.deepcopy')}({{}}, memo)"),
        ]
        memo = ("memo", "dict[int, object]")
        return NewMethod("__deepcopy__", tuple(body), (memo,), self._cls.name)

    def _copying(self, copied: str) -> list[str]:
        """Statements that fill `clone`, with each value put through the template `copied`."""
        body = []
        if self._some_have_dicts:
            body.append(f"{self._dict_of('clone')}.update({copied.format(self._dict_of('self'))})")
        if self._slots:
            body += [
                f"for name in {names_tuple(self._slots)}:",
                "    if hasattr(self, name):",
                f"        object.__setattr__(clone, name, {copied.format('getattr(self, name)')})",
            ]
        return [*body, "return clone"]

    def _dict_of(self, instance: str) -> str:
        if self._cls.has_dict:
            return f"{instance}.__dict__"
        return f'getattr({instance}, "__dict__", {{}})'
