import lmdb
from torch.utils.data import DataLoader, Dataset


class Scores(Dataset):
    def __init__(self, root):
        self._env_path = root
        self.env = lmdb.open(self._env_path, readonly=True, lock=False)
        with self.env.begin() as txn:
            self.length = txn.stat()["entries"]

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        with self.env.begin() as txn:
            return int(txn.get(b"%d" % index))

    def __getstate__(self):
        # Open handles cannot be pickled, so `__setstate__` reopens them.
        return dict(self.__dict__, env=None)

    def __setstate__(self, state):
        self.__dict__.update(state)
        self.env = lmdb.open(self._env_path, readonly=True, lock=False)


if __name__ == "__main__":
    with lmdb.open("scores") as env, env.begin(write=True) as txn:
        for index in range(4):
            txn.put(b"%d" % index, b"%d" % (index * 10))
    loader = DataLoader(Scores("scores"), batch_size=2, num_workers=1, collate_fn=list)
    print(list(loader))
