"""What a path is made from, indexed so that two paths are compared in linear time."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Iterator
from functools import cached_property

from safeify.analysis.found import Found
from safeify.semantic import nodes
from safeify.semantic.files import Site
from safeify.semantic.origins import Origin

# A value by where it is written, or else a text, a folder above a text or a field, by its name.
_Key = Site | tuple[str, str]


class PathParts:
    def __init__(self, origins: Found[Origin]) -> None:
        self.origins = origins
        self.wholes = {origin.site for origin in origins if origin.is_whole}
        self._texts = [nodes.string(origin.site.node) or "" for origin in origins]

    def in_common_with(self, removed: PathParts, is_file: bool) -> Iterator[tuple[Origin, Origin]]:
        """Each part of a removed path, with a part of this one that it may be.

        They are one value, one text, or the same field of some settings. Unless the removed path
        `is_file`, its text may also be a folder above this one's.
        """
        for key in removed._sought.keys() & self._offered.keys():
            if is_file and isinstance(key, tuple) and key[0] == "folder":
                continue
            for one in removed._sought[key]:
                others = self._offered[key]
                if isinstance(key, Site):
                    others = [other for other in others if one.meets(other)]
                # Only whether a part is whole tells one match from the next.
                yield from ((one, other) for other in {o.is_whole: o for o in others}.values())

    @cached_property
    def _sought(self) -> dict[_Key, list[Origin]]:
        found: dict[_Key, list[Origin]] = {}
        for origin, text in zip(self.origins, self._texts, strict=True):
            keys: list[_Key] = [origin.site, ("field", _field(origin.site.node))]
            if isinstance(origin.site.node, ast.Constant):
                keys = [("text", text.rstrip("/")), ("folder", text.rstrip("/"))]
            _add(found, keys, origin)
        return found

    @cached_property
    def _offered(self) -> dict[_Key, list[Origin]]:
        found: dict[_Key, list[Origin]] = {}
        for origin, text in zip(self.origins, self._texts, strict=True):
            keys: list[_Key] = [origin.site, ("field", _field(origin.site.node)), ("text", text)]
            keys += [("folder", text[:end]) for end, letter in enumerate(text) if letter == "/"]
            _add(found, keys, origin)
        return found

    @cached_property
    def file_names(self) -> set[str]:
        """Its literal ends that have an extension, after any wildcard or placeholder."""
        return {
            name[name.rindex(".") :] if set(name) & set("*?%{") else name
            for name in map(posixpath.basename, self._texts)
            if "." in name and name.rpartition(".")[2].isalnum()
        }

    @cached_property
    def is_written_pattern(self) -> bool:
        """Whether it comes from a pattern such as "*.tmp", and from no parameter or attribute."""
        is_given = any(isinstance(o.site.node, ast.arg | ast.Attribute) for o in self.origins)
        return not is_given and any("*" in text for text in self._texts)


def _add(index: dict[_Key, list[Origin]], keys: list[_Key], origin: Origin) -> None:
    for key in keys:
        if isinstance(key, Site) or key[1]:
            index.setdefault(key, []).append(origin)


def _field(node: ast.AST) -> str:
    if isinstance(node, ast.Subscript):
        return nodes.string(node.slice) or ""
    # Every temporary file has a `name`, and the origins go on to the file itself.
    is_generic = getattr(node, "attr", "name") in ("name", "parent", "stem")
    is_own = isinstance(node, ast.Attribute) and nodes.is_name(node.value, "self")
    return "" if is_generic or is_own else nodes.last_name(node)
