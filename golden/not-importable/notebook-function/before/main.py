# Stands for "Run all": like a kernel, it runs the cells in a __main__ that has no file.
import json
import pathlib
import sys
import types

if __name__ == "__main__":
    [path] = pathlib.Path().glob("*.ipynb")
    session = sys.modules["__main__"] = types.ModuleType("__main__")
    for cell in json.loads(path.read_bytes())["cells"]:
        exec("".join(cell["source"]), vars(session))
