"""Lowers expressions to facts. This is the hot loop of a cold run, so it dispatches by hand."""

from __future__ import annotations

import ast
from typing import Any, Literal

from safeify import limits
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import ATTR, CALL, CONST, NAME, Expr
from safeify.analysis.facts.summary import LITERAL, OPERATOR_METHODS, Notes, words_of
from safeify.catalog.conventions import built_in, is_named_like_class

_OPERATORS = {ast.Add: "+", ast.BitOr: "|", ast.Mult: "*", ast.Div: "/", ast.Mod: "%"}
_ADDS_ITEM = built_in("item-adder") | {"append", "add", "appendleft", "insert", "setdefault"}
_ADDS_ITEMS = frozenset({"extend", "update"})
_STORES = _ADDS_ITEM | _ADDS_ITEMS | {"setattr", "__setattr__"}


Keywords = list[tuple[str | None, Expr]]
_new = tuple.__new__  # makes a named tuple in half the time that its class takes


def span(node: Any) -> f.Span:
    return [node.lineno, node.col_offset, node.end_lineno, node.end_col_offset]


class ExpressionLowering:
    """Holds the place in the file that is being read, and the tables that grow from it."""

    def __init__(self) -> None:
        self.scopes: list[f.ScopeFacts] = []
        self.calls: list[f.Call] = []
        self.mentions: set[str] = set()
        self.changes: list[tuple[int, list[str]]] = []  # each with its scope
        self.reached: set[tuple[str, str]] = set()
        self.edits_path = False
        self.scope = 0
        self.clock = 0
        self.block = 0
        self.class_name = ""
        self.self_name = ""
        self.self_attributes: set[str] = set()
        self.reads: set[str] = set()
        self.notes = Notes()
        # Comprehension variables get names of their own in the scope around them.
        self.renamed: dict[str, str] = {}

    def lower(self, node: Any) -> Expr:
        kind = type(node)
        if kind is ast.Name:
            name = node.id
            if self.renamed:
                name = self.renamed.get(name, name)
            self.reads.add(name)
            return [NAME, name, self.clock]
        if kind is ast.Attribute:
            owner = self.lower(node.value)
            name = node.attr
            if name == "path" and owner and owner[:2] == [NAME, "sys"]:
                self.edits_path = True
            elif name[0] == "_":
                name = f.mangle(name, self.class_name)
            self.mentions.add(name)
            self.notes.attributes.add(name)
            if owner is None:
                return [ATTR, None, name]
            if owner[0] == NAME and owner[1] == self.self_name:
                self.self_attributes.add(name)
            elif owner[0] <= ATTR:
                self.reach(owner, name)
            return [ATTR, owner, name]
        if kind is ast.Constant:
            value = node.value
            if type(value) is str:
                if len(value) > limits.STRING_LENGTH or " " in value or not value.isprintable():
                    return None
                self.mentions.add(value)
            elif value is not None and not (isinstance(value, int) and abs(value) < f.NEVER):
                return None
            return [CONST, value]
        if kind is ast.Call:
            return self._call(node)
        if kind is ast.Subscript:
            container = self.lower(node.value)
            key = self.lower(node.slice)
            self.notes.operate("__getitem__", container, node.lineno)
            if type(node.slice) is ast.Slice:
                return [f.JOIN, container, None, ":"]
            if container and container[0] == f.ATTR and container[2] == "shape":
                return None  # a length, whatever it is of
            return container and [f.ITEM, container, key]
        if kind is ast.Tuple or kind is ast.List or kind is ast.Set:
            items = [self.lower(item) for item in node.elts]
            if len(items) > limits.DISPLAY_LENGTH:
                items = [item for item in items if not _is_plain(item)]
                return [f.SEQUENCE, [*items, None], False]
            return [f.SEQUENCE, items, kind is ast.Tuple or (kind is ast.List and bool(items))]
        if kind is ast.Compare:
            return self._compare(node)
        if kind is ast.BinOp:
            return self._operation(node)
        return self._rare(node, kind)

    def _rare(self, node: Any, kind: type) -> Expr:
        if kind is ast.BoolOp:
            return [f.EITHER, [self.lower(value) for value in node.values]]
        if kind is ast.UnaryOp:
            operand = self.lower(node.operand)
            is_number = operand and operand[0] == CONST and type(operand[1]) is int
            return [CONST, -operand[1]] if is_number and type(node.op) is ast.USub else None
        if kind is ast.JoinedStr:
            parts = [self.lower(getattr(p, "value", p) if _is_field(p) else p) for p in node.values]
            starts_plain = parts and parts[0] and not _is_field(node.values[0])
            return [f.TEXT, parts[0][1]] if starts_plain else None
        if kind is ast.IfExp:
            self.lower(node.test)
            test = None if self.renamed else self._condition(node.test)
            either = [f.EITHER, [self.lower(node.body), self.lower(node.orelse)]]
            return [*either, test] if test else either
        if kind is ast.Dict:
            pairs = [
                [f.STAR if key is None else self.lower(key), self.lower(value)]
                for key, value in zip(node.keys, node.values, strict=True)
            ]
            if len(pairs) > limits.DISPLAY_LENGTH:
                pairs = [pair for pair in pairs if not _is_plain(pair[1])] + [[None, None]]
            return [f.MAPPING, pairs]
        if kind is ast.Starred:
            return [f.STAR, self.lower(node.value)]
        if kind in (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp):
            return self._comprehension(node, kind)
        if kind is ast.Lambda:
            return [f.DEF, self.define_function(node), False]
        if kind is ast.Await:
            return self.lower(node.value)
        if kind is ast.NamedExpr:
            value = self.lower(node.value)
            self.assign(node.target, value)
            self.clock += 1
            return value
        if kind is ast.Yield or kind is ast.YieldFrom:
            value = node.value and self.lower(node.value)
            item = value if kind is ast.Yield else [f.EACH, value]
            self.leave("yields", item, node)
            return None
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.lower(child)
        return None

    def _compare(self, node: ast.Compare) -> None:
        operands = [self.lower(node.left)]
        for comparator in node.comparators:
            operands.append(self.lower(comparator))
        if type(node.ops[0]) in (ast.Is, ast.IsNot) and not any(map(_is_singleton, operands)):
            self.notes.identities.update(map(_identity_word, operands))
        if type(node.ops[0]) in (ast.In, ast.NotIn):
            self.notes.operate("__contains__", operands[1], node.lineno)

    def _operation(self, node: Any) -> Expr:
        # Generated sums run to thousands of terms, so the left spine is a loop.
        spine = []
        while type(node) is ast.BinOp:
            spine.append(node)
            node = node.left
        left, is_short = self.lower(node), len(spine) < limits.SUM_LENGTH
        self.notes.operate(OPERATOR_METHODS[type(spine[-1].op)], left, node.lineno)
        for step in reversed(spine):
            right = self.lower(step.right)
            operator = _OPERATORS.get(type(step.op))
            if left and left[0] in (CONST, f.TEXT) and type(left[1]) is str and operator != "/":
                left = [f.TEXT, left[1].partition("%")[0]]
            elif operator and is_short and not (_is_plain(left) and _is_plain(right)):
                left = [f.JOIN, left, right, operator]
            else:
                left = None
        return left

    def _comprehension(self, node: Any, kind: type) -> Expr:
        outer = self.renamed
        for generator in node.generators:
            items: Expr = [f.EACH, self.lower(generator.iter)]
            self.notes.operate("__iter__", items[1], node.lineno)
            self.renamed = self.renamed | {
                name.id: f"{name.id}#{name.lineno}:{name.col_offset}"
                for name in _bound_names(generator.target)
            }
            self.assign(generator.target, items)
            for condition in generator.ifs:
                self.lower(condition)
        if kind is ast.DictComp:
            result = [f.MAPPING, [[self.lower(node.key), self.lower(node.value)]]]
            if _copies_items(node):
                result.append(self.calls[items[1][1]].callee[1])
        elif kind is ast.GeneratorExp:
            result = [f.GENERATOR, self.lower(node.elt), span(node)]
        else:
            result = [f.SEQUENCE, [self.lower(node.elt)], False]
        self.renamed = outer
        return result

    def _call(self, node: ast.Call) -> Expr:
        lower = self.lower
        callee = lower(node.func)
        # Plain loops, since before Python 3.12 each comprehension costs a call.
        arguments, keywords = [], []
        for argument in node.args:
            arguments.append(lower(argument) or self._zero_test(argument))
        for keyword in node.keywords:
            keywords.append((keyword.arg, lower(keyword.value) or self._zero_test(keyword.value)))
        if callee and NAME <= callee[0] <= ATTR:
            word = callee[callee[0]]
            if word in _STORES:
                self._storing_call(node, word, callee, arguments, keywords)
        return self.add_call(callee, arguments, keywords, node)

    def _zero_test(self, node: Any) -> Expr:
        """`workers == 0` or `not workers`, which may tell an object that no workers will start."""
        if type(node) is ast.Compare:
            bound = type(node.ops[0]), getattr(node.comparators[0], "value", None)
            subject = node.left if bound in ((ast.Eq, 0), (ast.LtE, 0), (ast.Lt, 1)) else None
        elif type(node) is ast.UnaryOp and type(node.op) is ast.Not:
            subject = node.operand
        else:
            return None
        word = getattr(subject, "id", None) or getattr(subject, "attr", None)
        return word and [f.IS_ZERO, word]

    def add_call(self, callee: Expr, arguments: list[Expr], keywords: Keywords, node: Any) -> Expr:
        place = [node.lineno, node.col_offset, node.end_lineno, node.end_col_offset]
        call = callee, arguments, keywords, place, self.scope, self.clock, self.block
        self.calls.append(_new(f.Call, call))
        return [CALL, len(self.calls) - 1]

    def _storing_call(
        self, node: ast.Call, word: str, callee: Expr, arguments: list[Expr], keywords: Keywords
    ) -> None:
        if word in ("setattr", "__setattr__"):
            if len(arguments) == 2 and self.self_name:
                arguments = [[NAME, self.self_name, self.clock], *arguments]
            if len(arguments) == 3:
                owner, name, value = arguments
                named = name and name[0] == CONST and type(name[1]) is str
                self.store(owner, name[1] if named else f.ANY_ATTRIBUTE, value, node, False)
        elif callee[0] != ATTR:
            return
        elif word in _ADDS_ITEMS:
            pairs = [[f.STAR if key is None else [CONST, key], value] for key, value in keywords]
            if word == "extend":
                added = [f.SEQUENCE, [[f.STAR, argument] for argument in arguments], False]
            else:
                added = [f.MAPPING, [[f.STAR, argument] for argument in arguments] + pairs]
            self.add_items(callee[1], added, node)
        elif word == "setdefault" and len(arguments) == 2:
            self.add_items(callee[1], [f.MAPPING, [arguments]], node)
        elif arguments and not _is_plain(arguments[-1]):
            self.add_items(callee[1], [f.SEQUENCE, arguments[-1:], False], node)

    def add_items(self, container: Expr, added: Expr, node: Any) -> None:
        """Note that the variable or attribute `container` also holds the items of `added`."""
        if container is None:
            return
        if container[0] == NAME:
            self.bind(container[1], added, node.lineno, adds=True)
            self.scopes[self.scope]["adds"] = True
        elif container[0] == ATTR and container[2] == "__dict__":
            self.store(container[1], f.ANY_ATTRIBUTE, added, node, False)
        elif container[0] == ATTR:
            self.store(container[1], container[2], added, node, True)
        elif container[0] == f.ITEM:
            self.add_items(container[1], [f.MAPPING, [[container[2], added]]], node)
        elif container[0] == CALL:
            callee, arguments = self.calls[container[1]][:2]
            if callee and callee[0] == ATTR and callee[2] == "setdefault" and arguments:
                self.add_items(callee[1], [f.MAPPING, [[arguments[0], added]]], node)
            elif callee and callee[:2] == [NAME, "vars"] and arguments:
                self.store(arguments[0], f.ANY_ATTRIBUTE, added, node, False)

    def change_items(self, container: Expr, node: Any) -> None:
        """Note that code deletes an item of an attribute of `self`, or sets one to mere data."""
        owner = container[1] if container and container[0] == ATTR else None
        if owner and owner[:2] == [NAME, self.self_name] and container[2] != "__dict__":
            self.store(owner, container[2], None, node, True)

    def assign(self, target: Any, value: Expr) -> None:
        kind = type(target)
        if kind is ast.Name:
            self.bind(self.renamed.get(target.id, target.id), value, target.lineno)
        elif kind is ast.Attribute:
            name = f.mangle(target.attr, self.class_name)
            self.store(self.lower(target.value), name, value, target, False)
        elif kind is ast.Subscript:
            added = [f.MAPPING, [[self.lower(target.slice), value]]]
            container = self.lower(target.value)
            self.notes.operate("__setitem__", container, target.lineno)
            self.note_change(container)
            if not _is_plain(value) or _is_count(target, value):
                self.add_items(container, added, target)
            else:
                self.change_items(container, target)
        elif kind is ast.Starred:
            self.assign(target.value, [f.SEQUENCE, [value], False])
        else:
            starred = any(type(item) is ast.Starred for item in target.elts)
            for position, item in enumerate(target.elts):
                part = [f.EACH, value] if starred else [f.NTH, value, position]
                self.assign(item, value and part)

    def bind(self, name: str, value: Expr, line: int, adds: bool = False) -> None:
        binding = _new(f.Binding, (value, self.clock, self.block, line, adds, self.scope))
        self.scopes[self.scope]["names"].setdefault(name, []).append(binding)

    def store(self, owner: Expr, name: str, value: Expr, node: Any, adds: bool) -> None:
        self.mentions.add(name)
        self.reach(owner, name)
        self.note_change([ATTR, owner, name])
        if owner and owner[0] == CALL and f.last_word(owner, self.calls) == "type()":
            self.note_change([NAME, "__class__"])
        where = self.clock, self.block, node.lineno, adds, self.scope
        store = f.Store(value, *where, owner, name, span(node))
        self.scopes[self.scope].setdefault("stores", []).append(store)

    def reach(self, owner: Expr, name: str) -> None:
        """Note an attribute, with the variable from which a chain of them leads to it."""
        while owner and owner[0] == ATTR:
            owner = owner[1]
        if owner and owner[0] == NAME:
            self.reached.add((owner[1], name))

    def note_change(self, target: Expr) -> None:
        """Note that code stores into, or deletes from, what an expression names."""
        words = words_of(target)
        words += ["cls"] if words and is_named_like_class(words[0]) else []
        self.notes.changed.update(words)
        self.changes.append((self.scope, words))

    def leave(self, how: Literal["returns", "yields", "raises"], value: Expr, node: Any) -> None:
        record = _new(f.Exit, (value, node.lineno, self.clock, self.block))
        self.scopes[self.scope].setdefault(how, []).append(record)

    def define_function(self, node: Any) -> int:
        raise NotImplementedError

    def _condition(self, test: Any) -> f.Condition | None:
        raise NotImplementedError


def _copies_items(node: ast.DictComp) -> bool:
    """`{key: value for key, value in table.items()}`, with or without a filter."""
    match node:
        case ast.DictComp(
            ast.Name(key),
            ast.Name(value),
            [ast.comprehension(ast.Tuple([ast.Name(first), ast.Name(second)]), source)],
        ) if isinstance(source, ast.Call) and not source.args:
            return (key, value) == (first, second) and getattr(source.func, "attr", "") == "items"
    return False


def _is_count(target: ast.Subscript, value: Expr) -> bool:
    """`options["num_workers"] = 4`, which decides whether a boundary has workers."""
    key = getattr(target.slice, "value", None)
    is_option = (
        type(key) is str and key.startswith(("num_", "n_")) and type(target.value) is ast.Name
    )
    return is_option and (value is None or value[0] == CONST)


def _bound_names(target: Any) -> list[ast.Name]:
    if type(target) is ast.Name:
        return [target]
    parts = [target.value] if type(target) is ast.Starred else getattr(target, "elts", ())
    return [name for part in parts for name in _bound_names(part)]


def _is_singleton(expr: Expr) -> bool:
    return bool(expr) and expr[0] == CONST and (expr[1] is None or type(expr[1]) is bool)


def _identity_word(expr: Expr) -> str:
    """The name that an operand of `is` starts with, or `LITERAL` if it may be one."""
    while expr and expr[0] == ATTR and expr[1]:
        expr = expr[1]
    if expr and expr[0] == NAME:
        return str(expr[1])
    return LITERAL if _is_plain(expr) or expr[0] in (f.SEQUENCE, f.JOIN) else ""


def _is_field(part: ast.expr) -> bool:
    return type(part) is not ast.Constant


def _is_plain(expr: Expr) -> bool:
    if expr is None or expr[0] in (CONST, f.TEXT, f.IS_ZERO):
        return True
    return expr[0] == f.SEQUENCE and bool(expr[1]) and all(map(_is_plain, expr[1]))
