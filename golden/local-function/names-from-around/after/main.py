from multiprocessing import Process

_scale = "taken"


class Vault:
    __code = 42

    def opener(self):
        return self._peek

    def _peek(self):
        return __class__.__name__, self.__code


def _scale_up(value: "Later" = 3):
    return value * 2


def _scaler_scale(value=3):
    return value / 2


def scaler(kind):
    if kind == "up":
        scale = _scale_up
    else:
        scale = _scaler_scale

    return scale


def _encode():
    try:
        import ujson_or_the_like as codec
    except ImportError:
        import json as codec

    return codec.dumps(None)


def encoder():
    return _encode


class Later:
    pass


def call_all(functions):
    print([function() for function in functions], _scale)


if __name__ == "__main__":
    functions = [Vault().opener(), scaler("up"), scaler("down"), encoder()]
    worker = Process(target=call_all, args=(functions,))
    worker.start()
    worker.join()
