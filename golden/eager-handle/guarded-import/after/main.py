import os
import weakref
from multiprocessing import Pool

_LMDB_HANDLES = weakref.WeakValueDictionary()


def _open_lmdb(path, **options):
    """Share one lmdb handle per path in each process: it refuses to open a second."""
    import lmdb

    key = os.getpid(), path, repr(options)
    handle = _LMDB_HANDLES.get(key)
    if handle is None:
        try:
            handle = lmdb.open(path, **options)
        except lmdb.Error:  # Newer releases count one that was inherited by fork.
            for (pid, other, _), inherited in list(_LMDB_HANDLES.items()):
                if other == path and pid != key[0]:
                    inherited.close()
            handle = lmdb.open(path, **options)
        _LMDB_HANDLES[key] = handle
    return handle


class Stock:
    def __init__(self, root):
        try:
            import lmdb  # noqa: F401
        except ImportError:
            raise ImportError("Stock needs lmdb.") from None
        self._env_path = root
        self._env = _open_lmdb(self._env_path, readonly=True)
        self._env_pid = os.getpid()

    @property
    def env(self):
        """Opened again in each other process."""
        if self._env_pid != os.getpid():
            # Closing what a fork inherited could disturb the parent.
            self._inherited_env = self._env
            self._env = _open_lmdb(self._env_path, readonly=True)
            self._env_pid = os.getpid()
        return self._env

    def of(self, item):
        with self.env.begin() as txn:
            return int(txn.get(item))

    def __getstate__(self):
        # Open handles cannot be pickled for a worker process.
        return dict(self.__dict__, _env=None, _env_pid=None, _inherited_env=None)


def fill(root):
    import lmdb

    with lmdb.open(root) as env, env.begin(write=True) as txn:
        txn.put(b"rope", b"12")
        txn.put(b"tent", b"3")


if __name__ == "__main__":
    fill("stock")
    stock = Stock("stock")
    with Pool(1) as pool:
        print(pool.map(stock.of, [b"rope", b"tent"], chunksize=1))
