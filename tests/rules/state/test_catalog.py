"""The standard library's entries in state.toml are true of the Python that runs the tests."""

import importlib
import io
import multiprocessing.reduction
import os
import re
import sys

import pytest

from safeify.catalog.loading import load_catalog
from safeify.rules.state.held import KINDS


class Target:
    def method(self): ...


TARGET = Target()
ARGUMENTS = {
    "Barrier": (1,),
    "ContextVar": ("name",),
    **dict.fromkeys(["FileHandler", "RotatingFileHandler"], (os.devnull,)),
    # The last argument keeps a server from binding.
    **dict.fromkeys(
        ["HTTPServer", "TCPServer", "ThreadingHTTPServer", "ThreadingTCPServer"],
        (None, None, False),
    ),
    "MappingProxyType": ({},),
    "Struct": ("i",),
    "Timer": (1, int),
    "WeakMethod": (TARGET.method,),
    "__import__": ("os",),
    "as_completed": ([],),
    "cache": (TARGET.method,),
    "compile": ("1", "", "eval"),
    "finditer": ("a", "a"),
    "iglob": ("*",),
    "import_module": ("os",),
    "lru_cache": (TARGET.method,),
    "new": ("md5",),
    "ref": (TARGET,),
    "walk": (".",),
}
# These start processes, listen on a port, or need a display, a running loop or a C library.
COSTLY = re.compile(r"^(multiprocessing|asyncio|tkinter|ctypes)\.|ProcessPool|make_server")
NAMES = [
    name
    for name, entry in load_catalog().handles.items()
    if entry.kind in KINDS
    and name.partition(".")[0] in sys.stdlib_module_names
    and "(" not in name
    and not COSTLY.search(name)
]


@pytest.mark.parametrize("name", NAMES)
def test_it_does_not_pickle(name):
    module, _, word = name.rpartition(".")
    made = getattr(importlib.import_module(module), word)(*ARGUMENTS.get(word, ()))
    with pytest.raises(Exception, match=r"pickle|state"):
        multiprocessing.reduction.dump(made, io.BytesIO())
    if word == "scandir":
        made.close()
