"""Ties a command's processes to safeify on Windows, where an orphan has no parent to find it by."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from collections.abc import Iterator

_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_BREAKAWAY_OK = 0x0800  # A program that asks to leave the job would otherwise fail to start.
_SET_QUOTA_AND_TERMINATE = 0x0100 | 0x0001


class _Limits(ctypes.Structure):
    """`JOBOBJECT_EXTENDED_LIMIT_INFORMATION`, with the fields that stay zero in arrays."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", ctypes.c_uint32),
        ("other_basic_limits", ctypes.c_size_t * 4),
        ("classes", ctypes.c_uint32 * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_limits", ctypes.c_size_t * 4),
    )


@contextlib.contextmanager
def job_object(leader: int) -> Iterator[None]:
    """End a process and all that it starts when the block ends, or when safeify dies."""
    with contextlib.ExitStack() as handles:
        if sys.platform == "win32":
            kernel = ctypes.WinDLL("kernel32")
            kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = ctypes.c_void_p
            job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
            handles.callback(kernel.CloseHandle, job)
            process = ctypes.c_void_p(kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, leader))
            handles.callback(kernel.CloseHandle, process)
            limits = _Limits(flags=_KILL_ON_JOB_CLOSE | _BREAKAWAY_OK)
            kernel.SetInformationJobObject(
                job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
            )
            kernel.AssignProcessToJobObject(job, process)
        yield
