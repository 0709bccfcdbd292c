"""Runs a model through ORT's C API, as a native program does, and loses a block after each Run.

Usage: c_api_loop.py LIBRARY MODEL BYTES RUNS. The model takes "x", of 1 by 128 floats, and gives "y".
"""

from __future__ import annotations

import ctypes
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

# Positions in OrtApi.
_GET_ERROR_MESSAGE, _CREATE_ENV, _CREATE_SESSION, _RUN, _CREATE_OPTIONS = 2, 3, 7, 9, 10
_SET_THREADS, _CREATE_TENSOR, _CREATE_MEMORY_INFO, _RELEASE_VALUE = 24, 49, 69, 96
_LOG_ERRORS, _FLOAT, _WIDTH = 3, 1, 128


class Api:
    def __init__(self, library: str) -> None:
        get_base = ctypes.CDLL(library).OrtGetApiBase
        get_base.restype = POINTER(ctypes.CFUNCTYPE(POINTER(ctypes.CFUNCTYPE(c_void_p)), c_int))
        self.table = get_base()[0](1)

    def call(self, position: int, *arguments: Any) -> None:
        if status := self.table[position](*arguments):
            raise RuntimeError(ctypes.string_at(self.table[_GET_ERROR_MESSAGE](c_void_p(status))).decode())

    def create(self, position: int, *arguments: Any) -> c_void_p:
        made = c_void_p()
        self.call(position, *arguments, byref(made))
        return made


def main(library: str, model: str, lost_bytes: int, runs: int) -> None:
    api, libc = Api(library), ctypes.CDLL(None)
    env, options = api.create(_CREATE_ENV, _LOG_ERRORS, b"self-test"), api.create(_CREATE_OPTIONS)
    api.call(_SET_THREADS, options, 1)
    session = api.create(_CREATE_SESSION, env, model.encode(), options)
    data, shape = (ctypes.c_float * _WIDTH)(), (ctypes.c_int64 * 2)(1, _WIDTH)
    place, size = api.create(_CREATE_MEMORY_INFO, 0, 0), c_size_t(ctypes.sizeof(data))
    x, one = api.create(_CREATE_TENSOR, place, data, size, shape, c_size_t(2), _FLOAT), c_size_t(1)
    for _ in range(runs):
        y = api.create(_RUN, session, None, byref(c_char_p(b"x")), byref(x), one, byref(c_char_p(b"y")), one)
        api.table[_RELEASE_VALUE](y)
        if lost_bytes:
            libc.malloc(lost_bytes)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
