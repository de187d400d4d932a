from multiprocessing import Pool

import steps
from steps.scaling import make_scaler
from steps.shifting import make_shifter

if __name__ == "__main__":
    chain = [make_scaler(2), make_shifter(2)]
    with Pool(1) as pool:
        print({step.__name__: pool.apply(step, (3,)) for step in chain})
    print(steps.LOADED)
