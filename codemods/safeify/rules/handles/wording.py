"""What the findings about handles say."""

from __future__ import annotations

import ast

from safeify.rules.handles.openings import Opening

FORK_SYMPTOM = "forked workers share one handle, and may silently read wrong data"
INHERITED = "which forked workers would inherit and share"

LAZY_FIX = "Make it a property that opens it once in each process, and leave it out of pickles."
UNCHECKED_FIX = "Make it a property that opens it when needed, and leave it out of pickles."
HOOK_FIX = "Open it again in each process that gets the object, and leave it out of pickles."
RESTORE_FIX = "Leave it out in `__getstate__`, and open it again in `__setstate__`."
CHECK_FIX = "Open it again when the process changes."
DROP_FIX = "Leave it out of `__getstate__`."
OPEN_IN_WORKER = "pass the path instead, and open it in the worker"
MOVED = "its path may be relative, and the working directory changes ({})"
KEEP_PATHS = "keep the paths instead, and open each handle when it is first used"

# Comments for a new `__getstate__`.
LEFT_OUT = "Open handles cannot be pickled for a worker process."
REOPENED = "Open handles cannot be pickled, so `__setstate__` reopens them."
# Docstrings for a new method that opens them.
OPENER = "Runs when the object is made, and again when it is unpickled."
HOOKED_OPENER = "Runs in each process that gets the object."


def described(opening: Opening) -> str:
    """Such as "a handle from `zipfile.ZipFile`"."""
    call, node, name = opening.call, opening.site.node, opening.entry.call[0]
    text = ast.unparse(call.func if call else node)
    text = text if len(text) <= 40 else name
    noun = {"pointer": "a C pointer", "stream": "a stream"}.get(opening.entry.kind, "a handle")
    if call:
        # `hf.get` does not show whose method it is.
        library = opening.callee.partition(".")[0] if "(" in name else "builtins"
        owner = "" if library == "builtins" or text.startswith(library) else f"{library}'s "
        return f"{noun} from {owner}`{text}`"
    return f"{noun}, `{text}`" if isinstance(getattr(node, "ctx", None), ast.Load) else noun


def pickling_error(opening: Opening) -> str:
    modes = opening.modes or set()
    return opening.entry.error_for(modes.pop() if len(modes) == 1 else None)
