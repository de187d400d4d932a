import os
import weakref
from multiprocessing import Pool

import lmdb

_LMDB_HANDLES = weakref.WeakValueDictionary()


def _open_lmdb(path, **options):
    """Share one lmdb handle per path in each process: it refuses to open a second."""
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


class Prices:
    def __init__(self, root):
        self._env_path = root
        self._env = self._txn = self._env_pid = None

    def _open_env(self):
        """Open the handles on first use, once in each process."""
        if self._env_pid != os.getpid():
            # Closing what a fork inherited could disturb the parent.
            self._inherited_env = self._env, self._txn
            self._env = _open_lmdb(self._env_path, readonly=True)
            self._txn = self._env.begin()
            self._env_pid = os.getpid()

    @property
    def env(self):
        self._open_env()
        return self._env

    @property
    def txn(self):
        self._open_env()
        return self._txn

    def of(self, item):
        return int(self.txn.get(item))

    def __getstate__(self):
        # Open handles cannot be pickled for a worker process.
        return dict(
            self.__dict__, _env=None, _txn=None, _env_pid=None, _inherited_env=None
        )


if __name__ == "__main__":
    with lmdb.open("prices") as env, env.begin(write=True) as txn:
        txn.put(b"nail", b"2")
        txn.put(b"saw", b"30")
    prices = Prices("prices")
    print(prices.of(b"saw"))
    with Pool(1) as pool:
        print(pool.map(prices.of, [b"nail", b"saw", b"nail"], chunksize=1))
    print(prices.of(b"nail"))
