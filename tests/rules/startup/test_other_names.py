"""A parent's write to a global is found under whichever name it is made."""

import pytest

from support import rewrite

CONF = """
RATE = 1
class Config:
    rate = 1
    @classmethod
    def reset(cls):
        return cls
"""
MAIN = """
import multiprocessing
import conf, setter

def work(_):
    return conf.RATE + conf.Config.rate

if __name__ == "__main__":
    setter.go()
    print(multiprocessing.Pool(1).map(work, [1]))
"""
OTHERS = {"common.py": "import conf\n", "tools.py": "def put(kind):\n    kind.rate = 5\n"}
SETTERS = {
    "import as": "from conf import Config as C\ndef go():\n    C.rate = 5\n",
    "a module's setter": "import conf, tools\ndef go():\n    tools.put(conf.Config)\n",
    "a local for a module": "import conf\ndef go():\n    m = conf\n    m.RATE = 5\n",
    "a local for a class": "import conf\ndef go():\n    c = conf.Config\n    c.rate = 5\n",
    "a global for a module": "import conf\nsettings = conf\ndef go():\n    settings.RATE = 5\n",
    "import *": "from common import *\ndef go():\n    conf.RATE = 5\n",
    "a fallback": """
        def go():
            try:
                from conf import Config
            except ImportError:
                Config = None
            Config.rate = 5
    """,
}


def rules_found(folder, conf, setter):
    files = {"main.py": MAIN, "conf.py": conf, "setter.py": setter, **OTHERS}
    return [line.split()[0] for line in rewrite(folder, files).summary]


@pytest.mark.parametrize("way", SETTERS)
def test_a_write_under_another_name(tmp_path, way):
    assert rules_found(tmp_path, CONF, SETTERS[way]) == ["worker-global"]


@pytest.mark.parametrize("reader", ["from pkg import conf", "from pkg import *"])
@pytest.mark.parametrize(
    "write", ["conf.RATE = 5", "conf.Config.rate = 5", "setattr(conf, 'RATE', 5)"]
)
def test_a_submodule_that_comes_by_a_star(tmp_path, reader, write):
    files = {
        "main.py": MAIN.replace("import conf, setter", f"import setter\n{reader}"),
        "pkg/__init__.py": "__all__ = ['conf']\n",
        "pkg/conf.py": CONF,
        "setter.py": f"from pkg import *\ndef go():\n    {write}\n",
    }
    assert [line.split()[0] for line in rewrite(tmp_path, files).summary] == ["worker-global"]


def test_a_class_method_that_does_not_say_cls(tmp_path):
    conf = CONF.replace("return cls", "cls.rate = 5").replace("cls", "klass")
    setter = "import conf\ndef go():\n    conf.Config.reset()\n"
    assert rules_found(tmp_path, conf, setter) == ["worker-global"]


def test_a_local_of_the_same_name_is_no_write(tmp_path):
    setter = "import conf\ndef go(m=object):\n    RATE = 5\n    return RATE\n"
    assert rules_found(tmp_path, CONF, setter) == []
