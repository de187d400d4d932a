"""The entries for handles and picklers are true of the libraries that are installed.

Each sample makes a handle under the name that the catalog has for it. Nothing connects anywhere.
"""

import contextlib
import functools
import os
import pickle
import pkgutil
import sys
import threading
import wave
import weakref

import pytest

from safeify.catalog.loading import load_catalog

CATALOG = load_catalog()
SAMPLES = []
# No request is made, and these keep boto3 from looking for credentials of its own.
OFFLINE = {"region_name": "local", "aws_access_key_id": "x", "aws_secret_access_key": "x"}


def sample(name, mode=None):
    def add(make):
        SAMPLES.append(pytest.param(name, mode, make, id=f"{name} {mode or ''}".strip()))
        return make

    return add


def opened(name, write, mode=None):
    """A sample that is `name(path)` or `name(path, mode)`, on the file that `write` makes."""
    arguments = [mode] if mode else []
    sample(name, mode)(lambda: pkgutil.resolve_name(name)(write(), *arguments))


def text_file():
    with open("rows.csv", "w") as file:
        file.write(">a\n" + ("ACGT" * 20 + "\n") * 20_000)
    return "rows.csv"


def sound_file():
    with wave.open("sound.wav", "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(bytes(1_000_000))
    return "sound.wav"


def tiff_file():
    image = library("numpy").zeros((512, 512, 3), "uint8")
    library("tifffile").imwrite("slide.tif", image, tile=(256, 256))
    return "slide.tif"


def npz_file():
    library("numpy").savez("arrays.npz", a=[1])
    return "arrays.npz"


def parquet_file():
    library("pyarrow.parquet").write_table(library("pyarrow").table({"a": [1]}), "a.parquet")
    return "a.parquet"


def arrow_file():
    table = library("pyarrow").table({"a": [1]})
    with library("pyarrow.ipc").new_file("a.arrow", table.schema) as writer:
        writer.write_table(table)
    return "a.arrow"


def zarr_file():
    store = library("zarr.storage").ZipStore("a.zip", mode="w")
    library("zarr").open_array(store, mode="w", shape=(4,), dtype="uint8")[:] = 1
    store.close()
    return "a.zip"


def library(name):
    return pytest.importorskip(name)


def engine():
    return library("sqlalchemy").create_engine("sqlite:///a.db")


for _mode in ("r", "r+", "a", "rb", "ab", "r+b"):
    opened("builtins.open", text_file, _mode)
for _mode in ("rb", "rt"):
    for _name in ("gzip.open", "bz2.open", "lzma.open"):
        opened(_name, text_file, _mode)
opened("io.FileIO", text_file)
opened("numpy.load", npz_file)
opened("wave.open", sound_file)
opened("soundfile.SoundFile", sound_file)
opened("tifffile.TiffFile", tiff_file)
opened("openslide.OpenSlide", tiff_file)
opened("pyfaidx.Fasta", text_file)
opened("pyarrow.parquet.ParquetFile", parquet_file)
opened("pyarrow.ipc.open_file", arrow_file)
for _name in ("pyarrow.memory_map", "pyarrow.OSFile", "pyarrow.input_stream"):
    opened(_name, text_file)
opened("ctypes.CDLL", lambda: "kernel32" if os.name == "nt" else None)
opened("tensorboardX.SummaryWriter", lambda: "events")
opened(
    "onnxruntime.InferenceSession",
    lambda: library("onnxruntime.datasets").get_example("mul_1.onnx"),
)
opened("sqlalchemy.orm.sessionmaker", engine)
sample("sqlalchemy.create_engine")(engine)
sample("sqlalchemy.create_engine().connect")(lambda: engine().connect())
sample("sqlalchemy.orm.Session")(lambda: library("sqlalchemy.orm").Session(engine()))
sample("sqlalchemy.orm.sessionmaker()")(lambda: library("sqlalchemy.orm").sessionmaker(engine())())
sample("tifffile.TiffFile().pages[]")(lambda: library("tifffile").TiffFile(tiff_file()).pages[0])
sample("zarr.storage.ZipStore")(lambda: library("zarr.storage").ZipStore(zarr_file(), mode="r"))
sample("pandas.io.parsers.TextFileReader")(
    lambda: library("pandas").read_csv(text_file(), chunksize=10)
)
sample("psutil.Process")(lambda: library("psutil").Process())
sample("boto3.Session")(lambda: library("boto3").Session(**OFFLINE))
sample("boto3.client")(lambda: library("boto3").client("s3", **OFFLINE))
sample("boto3.resource")(lambda: library("boto3").resource("s3", **OFFLINE))
sample("boto3.resource().Bucket")(lambda: library("boto3").resource("s3", **OFFLINE).Bucket("b"))


@sample("loguru.logger.bind")
def bound_logger():
    logger = library("loguru").logger
    logger.configure(handlers=[{"sink": sys.__stderr__}])
    return logger.bind(job=1)


@pytest.fixture
def handle(name, make, tmp_path, monkeypatch):
    library(name.partition(".")[0])
    monkeypatch.chdir(tmp_path)
    made = make()
    yield made
    with contextlib.suppress(AttributeError):
        made.close()


def failure(pickler, thing):
    """What is raised on the way to another process, as a traceback ends; or None."""
    try:
        with contextlib.redirect_stderr(sys.__stderr__):  # pytest has replaced it
            pickler.loads(pickler.dumps(thing))
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the errors quoted are Python 3.11's")
@pytest.mark.parametrize(("name", "mode", "make"), SAMPLES)
def test_pickle_raises_the_error_that_is_quoted(name, mode, handle):
    entry = CATALOG.handles[name]
    assert failure(pickle, handle) == (None if entry.pickles else entry.error_for(mode))


@pytest.mark.parametrize("pickler", ["cloudpickle", "dill"])
@pytest.mark.parametrize(("name", "mode", "make"), SAMPLES)
def test_a_pickler_takes_what_the_catalog_says(pickler, name, mode, handle):
    if pickler == "dill" and name.endswith(("orm.Session", "sessionmaker()")):
        pytest.skip("dill can hang as it loads a session's locks")
    entry = CATALOG.handles[name]
    expected = entry.pickles or CATALOG.picklers[pickler].takes(entry, mode)
    assert (failure(library(pickler), handle) is None) == expected


@pytest.mark.parametrize("pickler", ["cloudpickle", "dill"])
def test_a_pickler_takes_each_kind_that_it_accepts(pickler):
    kinds = {
        "module": sys,
        "view": {}.keys(),
        "code": compile("1", "", "eval"),
        "memoryview": memoryview(b""),
        "standard": sys.__stderr__,
        "lock": threading.RLock(),
        "_thread.lock": threading.Lock(),
        "weakref": weakref.ref(os),
        "functools._lru_cache_wrapper": functools.lru_cache()(lambda: 1),
    }
    for name in CATALOG.picklers[pickler].accepts:
        if name not in CATALOG.handles and not name.startswith("_io."):  # those are samples
            assert failure(library(pickler), kinds[name]) is None
    assert failure(library(pickler), lambda: 7) is None


def offsets():
    """The offset in each file of this folder that the process has open."""
    found = {}
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{number}").startswith(os.getcwd() + os.sep):
                found[number] = os.lseek(int(number), 0, os.SEEK_CUR)
    return found


READS = {
    "wave.open": lambda file: file.readframes(300_000),
    "soundfile.SoundFile": lambda file: file.read(300_000),
    "tifffile.TiffFile": lambda file: file.pages[0].asarray(),
    "openslide.OpenSlide": lambda slide: slide.read_region((0, 0), 0, (8, 8)),
    "pyfaidx.Fasta": lambda genome: str(genome["a"][500_000:500_010]),
    "pyarrow.parquet.ParquetFile": lambda file: file.read_row_group(0),
    "pyarrow.ipc.open_file": lambda file: file.get_batch(0),
    "pyarrow.memory_map": lambda file: file.read(10),
    "pyarrow.OSFile": lambda file: file.read(10),
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("name", "mode", "make"), [s for s in SAMPLES if s.values[0] in READS])
def test_forked_workers_share_a_handle_only_if_reading_moves_no_offset(name, mode, handle):
    before = offsets()
    READS[name](handle)
    assert (offsets() == before) == (CATALOG.handles[name].after_fork == "use")


def test_a_call_is_a_handle_only_with_its_keyword():
    assert CATALOG.maker("pandas.read_csv", ["sep"]) not in CATALOG.handles
    assert CATALOG.maker("pandas.read_csv", ["sep", "chunksize"]) in CATALOG.handles
