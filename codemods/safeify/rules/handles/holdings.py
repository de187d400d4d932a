"""Sorts the handles that the route search found by the class whose code opens them."""

from __future__ import annotations

import ast
from dataclasses import replace

from safeify.analysis.model import Holding, Passage, SentClass
from safeify.catalog.handles import Handle
from safeify.rules.handles.attributes import HandleAttribute, is_key
from safeify.rules.handles.openings import (
    KINDS,
    Opening,
    is_empty_container,
    opening_of,
    openings_in,
)
from safeify.semantic import nodes
from safeify.semantic.classes import Class
from safeify.semantic.files import Site
from safeify.semantic.model import Model
from safeify.semantic.values import Use


class Holdings:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.by_class: dict[Class, dict[str, HandleAttribute]] = {}
        self.outside: list[tuple[SentClass, Holding]] = []  # stored by code of no class of theirs
        unconfirmed: dict[HandleAttribute, list[tuple[Opening, Site]]] = {}
        for sent in model.project.crossings.classes:
            self._add_class(sent, unconfirmed)
        for attribute, candidates in unconfirmed.items():
            wrong = [each for each in candidates if not _is_confirmed(attribute, *each)]
            if wrong:
                self._drop(attribute, wrong)
        for attributes in self.by_class.values():
            for attribute in list(attributes.values()):
                if not attribute.found or _is_held_otherwise(attribute):
                    del attributes[attribute.key]
            for attribute in list(attributes.values()):
                self._add_dependents(attribute)

    def of(self, cls: Class) -> list[HandleAttribute]:
        """In the order in which they are first stored."""
        return sorted(
            self.by_class[cls].values(),
            key=lambda each: (min(nodes.start(site.node) for site in each.stored_at), each.key),
        )

    def attribute(self, cls: Class, key: str, passage: Passage) -> HandleAttribute:
        attributes = self.by_class.setdefault(cls, {})
        attribute = attributes.setdefault(key, HandleAttribute(self.model, cls, key, passage))
        known = attribute.passage
        attribute.passage = replace(
            passage if known.speculative and not passage.speculative else known,
            pickled=known.pickled or passage.pickled,
            inherited=known.inherited or passage.inherited,
            from_test=known.from_test and passage.from_test,
        )
        return attribute

    def _add_class(
        self, sent: SentClass, unconfirmed: dict[HandleAttribute, list[tuple[Opening, Site]]]
    ) -> None:
        model = self.model
        holdings = [each for each in sent.holdings if _is_hazard(each.resource.entry)]
        lineage = model.classes.all_of(model.project.mro(sent.definition)) if holdings else []
        homes = {each: self._class_around(each) for each in holdings}
        for holding in holdings:
            if homes[holding] not in lineage:
                self.outside.append((sent, holding))
                continue
            mates = {home for other, home in homes.items() if other.attribute == holding.attribute}
            owner = [cls for cls in lineage if cls in mates][-1]
            resource, stored_at = holding.resource, model.site(holding.stored_at)
            pickled = resource.passage.pickled or sent.passage.pickled
            passage = replace(resource.passage, pickled=pickled)
            attribute = self.attribute(owner, holding.attribute, passage)
            opening = opening_of(model, resource)
            attribute.nested |= holding.nested
            attribute.found += [opening] * (opening not in attribute.found)
            attribute.stored_at.append(stored_at)
            if pickled and not (holding.dropped or resource.entry.pickles):
                attribute.senders.append(sent.definition)
            if resource.entry.only_with is not None:
                unconfirmed.setdefault(attribute, []).append((opening, stored_at))

    def _class_around(self, holding: Holding) -> Class | None:
        code, project = holding.stored_in, self.model.project
        while code.kind != "class" and (outer := project.enclosing(code)):
            code = outer
        return self.model.cls(code) if code.kind == "class" else None

    def _drop(self, attribute: HandleAttribute, wrong: list[tuple[Opening, Site]]) -> None:
        """Starts afresh without some stores, as the old attribute has kept its answers."""
        stored_at, openings = list(attribute.stored_at), {opening for opening, _ in wrong}
        for _, site in wrong:
            stored_at.remove(site)
        found = [each for each in attribute.found if each not in openings] if stored_at else []
        found = found or (attribute.found if stored_at else [])
        fresh = replace(attribute, found=found, stored_at=stored_at)
        self.by_class[attribute.cls][attribute.key] = fresh

    def _add_dependents(self, attribute: HandleAttribute) -> None:
        """Adds the attributes that pickle, or that the search missed, and that are tied to it."""
        for use in () if attribute.nested or attribute.is_pointer else attribute.uses:
            method = self.model.classes.method_around(use.site)
            if not method or method.owner is not attribute.cls:
                continue
            file, members = use.site.file, _members_taken(attribute, use)
            user = members or nodes.receiving_call(file, use.site.node) or use.site.parent
            for target in nodes.targets_of(file, user) if user else ():
                key = method.attribute(target)
                if not user or key is None or key in self.by_class[attribute.cls]:
                    continue
                made = openings_in(self.model, file.site(user))
                maps = [each for each in made if each.site.node is user and each.entry.pickles]
                reads = self.model.attribute(attribute.cls, key).own
                is_method = isinstance(user, ast.Attribute) and any(
                    nodes.call_of(read.file, read.node) for read in reads
                )
                if maps or members or is_method:
                    tied = self.attribute(attribute.cls, key, attribute.passage)
                    tied.found, tied.stored_at = maps or list(attribute.found), [file.site(target)]
                    tied.nested, tied.senders = bool(members), attribute.senders


def _is_hazard(entry: Handle) -> bool:
    is_shared = entry.kind == "handle" and entry.after_fork != "use"
    return entry.kind in KINDS and (is_shared or not entry.pickles)


def _is_confirmed(attribute: HandleAttribute, opening: Opening, stored_at: Site) -> bool:
    """Whether a call that often gives plain data gives a handle here."""
    if not opening.entry.only_with:
        given = stored_at.node.args[-1:] if isinstance(stored_at.node, ast.Call) else []
        value = stored_at.file.source_of(stored_at.node) or next(iter(given), None)
        return value is not None and replace(attribute, found=[]).carries(stored_at.at(value))
    # A handle that only reads has no items to set or delete.
    if any(
        use.changes and not use.call and isinstance(use.site.parent, ast.Subscript)
        for use in attribute.uses
    ):
        return False
    if opening.is_surely_a_handle:
        return True
    is_unnamed = opening.has_suffix(opening.entry.only_with) is None and not opening.entry.pickles
    return is_unnamed and any(
        is_key(use.site.at(user.slice))
        if isinstance(user := use.site.parent, ast.Subscript)
        else isinstance(user, ast.Attribute) and user.attr in ("files", "close")
        for use in attribute.uses
    )


def _is_held_otherwise(attribute: HandleAttribute) -> bool:
    """Whether no instance keeps a handle under this name."""
    cls, key = attribute.cls, attribute.key
    members = [member for each in cls.relatives if (member := each.member(key))]
    if any("property" in nodes.decorators(member) for member in members):
        return True  # What it is given is kept under another name.
    if is_empty_container(cls.file, getattr(cls.member(key), "value", None)):
        # A dict in the class body is filled through `self`, but no pickle takes it along.
        return not attribute.model.attribute(cls, key).own_stores
    # `self.x = file["x"]`, and then in the same block `self.x = self.x[:]`.
    return (
        all(entry.kind == "derived" for entry in attribute.kinds)
        and bool(attribute.stores)
        and all(
            any(
                write.site.statement in write.file.flow.block(store.statement)
                and write.site.line > store.site.line
                for write in attribute.other_writes
                if write.file is store.site.file
            )
            for store in attribute.stores
        )
    )


def _members_taken(attribute: HandleAttribute, use: Use) -> ast.AST | None:
    """The comprehension in `{name: dataset for name, dataset in file["group"].items()}`."""
    file, group = use.site.file, use.site.node
    if not any(entry.reuses_open for entry in attribute.kinds):
        return None
    while isinstance(outer := file.parent(group), ast.Subscript) and outer.value is group:
        group = outer
    call = nodes.method_call(file, group)
    loop = file.parent(call) if call and nodes.last_name(call) == "items" else None
    match loop and (loop, file.parent(loop)):
        case ast.comprehension(ast.Tuple([_, ast.Name(member)])), made:
            item = getattr(made, "value", None) or getattr(made, "elt", None)
            return made if nodes.is_name(item, member) else None
    return None
