"""The standard library's entries in state.toml are true of the Python that runs the tests."""

import io
import multiprocessing.reduction
import os
import pkgutil
import re
import sys

import pytest

from safeify.catalog.loading import load_catalog
from safeify.rules.state.hazards import KINDS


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
    **dict.fromkeys(["accumulate", "cycle", "from_iterable", "groupby", "permutations"], ("ab",)),
    **dict.fromkeys(["combinations", "islice", "repeat"], ("ab", 1)),
    "starmap": (print, []),
    "cache": (TARGET.method,),
    "compile": ("1", "", "eval"),
    "finditer": ("a", "a"),
    **dict.fromkeys(["hmac.new", "hmac.HMAC"], (b"key", None, "md5")),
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
    word, kind = name.rpartition(".")[2], load_catalog().handles[name].kind
    made = pkgutil.resolve_name(name)
    if kind != "standard":
        made = made(*ARGUMENTS.get(name, ARGUMENTS.get(word, ())))
    if kind in ("iterator", "counter") and sys.version_info < (3, 14):
        multiprocessing.reduction.dump(made, io.BytesIO())
        return
    with pytest.raises(Exception, match=r"pickle|state"):
        multiprocessing.reduction.dump(made, io.BytesIO())
    if word == "scandir":
        made.close()
