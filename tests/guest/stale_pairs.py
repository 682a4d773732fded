# SPDX-License-Identifier: GPL-2.0-only
"""A program that leaves a `from` event without its `to`, in three ways, and makes an unrelated `to`
after the seconds given as its argument. Run it on one CPU. It prints the pids that it used."""
import ctypes
import os
import resource
import sys
import time
from pathlib import Path

DELAY = float(sys.argv[1])


def become(name, priority):
    Path("/proc/self/comm").write_text(name)
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))


def start(work):
    pid = os.fork()
    if pid == 0:
        work()
        os._exit(0)
    return pid


def sleeps():
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


def hog(awaited):
    Path("/proc/self/comm").write_text("hog")
    os.read(awaited, 1)
    end = time.monotonic() + DELAY
    while time.monotonic() < end:
        pass


def be_woken_while_awake_and_then_preempted():
    become("sleeper", 10)
    awaited, signal = os.pipe()
    rival = start(lambda: hog(awaited))
    os.sched_setscheduler(rival, os.SCHED_FIFO, os.sched_param(20))
    before = None
    while before != sleeps():
        before = sleeps()
        time.sleep(1e-9)
    os.write(signal, b"!")
    Path("/proc/self/comm").write_text("done")
    os.waitpid(rival, 0)


# The first dup passes only the filter of `from`, and the second only that of `to`.
libc = ctypes.CDLL(None)
libc.dup(999)
doomed = start(lambda: become("doomed", 1))
os.waitpid(doomed, 0)
sleeper = start(be_woken_while_awake_and_then_preempted)
os.waitpid(sleeper, 0)
libc.dup(1)
Path("/proc/sys/kernel/ns_last_pid").write_text(str(doomed - 1))
os.waitpid(start(lambda: None), 0)
print(os.getpid(), doomed, sleeper)
