"""Says where an error comes from, when it is not from one of the project's definitions."""

from __future__ import annotations

import ast
import os
import re
import sys

from safeify.evidence.finder import SourceFinder, installed_package
from safeify.evidence.log import Log, LoggedError
from safeify.evidence.suspects import Suspects

TRY_TRACE = 'To see what the program sends, run it with --trace "python ...".'
_UNIMPORTABLE_MAIN = re.compile(r"<module '__main__' \(")


def is_in_unimportable_main(log: Log, failure: LoggedError) -> bool:
    """Whether the error names something in a main module that a fresh worker cannot import."""
    in_main = "__main__" in (failure.module, failure.name.partition(".")[0])
    return in_main and (log.from_notebook or bool(_UNIMPORTABLE_MAIN.search(failure.text)))


def blame(finder: SourceFinder, log: Log, failure: LoggedError, suspects: Suspects) -> str:
    """Sentences to follow the error's text. A notebook or a dependency needs evidence."""
    move = "Move what the workers need into a module, and import it."
    if is_in_unimportable_main(log, failure) and not log.from_notebook:
        return (
            "comes from a main module that workers cannot import: a `__main__.py`, `python -c`, "
            f"a prompt or a notebook. This project has none that defines it. {move}"
        )
    if holder := _holder(finder, failure, suspects):
        return (
            f"comes from an object in {holder}. Make it on first use in each process, and leave "
            "it out in `__getstate__`."
        )
    if package := _dependency(finder, log, failure, suspects):
        return (
            f"comes from the dependency `{package}`. To print a patch for it, run: "
            f"safeify --diff --from-error LOG {_folder_of(package, log)}"
        )
    if log.from_notebook and (is_in_unimportable_main(log, failure) or not suspects.frames):
        return f"comes from a notebook or a prompt whose code is not in this project. {move}"
    if log.frames and not suspects.frames:
        return "has none of its frames in this project. Run safeify where the failing code is."
    if failure.kind == "definition" and failure.name:
        return f"names nothing in this project, which may have changed since. {TRY_TRACE}"
    return f"fits nothing that safeify can see in this project. {TRY_TRACE}"


def _holder(finder: SourceFinder, failure: LoggedError, suspects: Suspects) -> str | None:
    """The innermost attribute of the project's in the notes of Python 3.14."""
    for cls in suspects.holders(failure):
        for key in failure.keys:
            if finder.accesses(cls, key):
                path, line = finder.store_of(cls, key)
                return f"`{cls.symbol}.{key}` ({path}:{line})"
    return None


def _dependency(
    finder: SourceFinder, log: Log, failure: LoggedError, suspects: Suspects
) -> str | None:
    """The installed package that the error names, or that ran where the project did not."""
    own = {finder.project.module_name(path).partition(".")[0] for path in finder.paths}
    ran = [(frame, found[0]) for frame in log.frames if (found := installed_package(frame.file))]
    parts = failure.name.split(".") if failure.kind == "definition" else []
    candidates = [holder.partition(".")[0] for holder in failure.holders if "." in holder]
    if parts and failure.module:
        candidates.append((failure.name if failure.module == "?" else failure.module).split(".")[0])
    candidates += [package for frame, package in ran if frame.function in parts]
    candidates += _imported_from(finder, parts[0]) if parts else []
    if not suspects.frames and not log.from_notebook:
        candidates += [package for _, package in ran[:1]]
    foreign = (name for name in candidates if name.isidentifier() and name not in own)
    return next((name for name in foreign if not _is_pythons_own(name)), None)


def _is_pythons_own(module: str) -> bool:
    return module.startswith("__") or module in sys.stdlib_module_names


def _imported_from(finder: SourceFinder, name: str) -> list[str]:
    """The packages from which the project imports a name."""
    project = finder.project
    return [
        node.module.partition(".")[0]
        for path in project.files_using(name)
        for node in project.file(path).walk_naming(name)
        if isinstance(node, ast.ImportFrom) and node.module and not node.level
        if any(alias.name == name for alias in node.names)
    ]


def _folder_of(package: str, log: Log) -> str:
    """Where a package is installed, or a shell expression that finds out."""
    for frame in log.frames:
        found = installed_package(frame.file)
        if found and found[0] == package and os.path.exists(found[1]):
            return f'"{found[1]}"'
    return f"\"$(python -c 'import {package} as m; print(m.__path__[0])')\""
