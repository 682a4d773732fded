#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
"""Prints each task's wake-up latency and run time, across all CPUs, whenever it goes back to sleep.

    numadrain cat --follow --format jsonl | task-latency.py

It needs the events sched:sched_waking and sched:sched_switch."""
import json
import signal
import sys
from dataclasses import dataclass
from typing import Optional

SLEEPING = 0xff  # in prev_state; any other bit marks a task that was preempted


@dataclass
class Task:
    woken_at: int
    latency: Optional[int] = None
    running_since: Optional[int] = None
    ran: int = 0


def main() -> None:
    awake: dict[int, Task] = {}
    print(f"{'TIME':>16} {'PID':>8} {'LATENCY_US':>12} {'RAN_US':>12} TASK", flush=True)
    for line in sys.stdin:
        event = json.loads(line)
        if event["type"] == "gap" or event.get("late"):
            awake.clear()  # any of them may have had a part in what is missing
            continue
        time, fields = event["time"], event["fields"]
        if event["name"] == "sched:sched_waking":
            awake.setdefault(fields["pid"], Task(time))
        if event["name"] != "sched:sched_switch":
            continue

        task = awake.get(fields["prev_pid"])
        if task and task.latency is not None and task.running_since is not None:
            task.ran += time - task.running_since
            task.running_since = None
            if fields["prev_state"] & SLEEPING:
                print(f"{task.woken_at / 1e9:16.6f} {fields['prev_pid']:8}"
                      f" {task.latency / 1e3:12.1f} {task.ran / 1e3:12.1f}"
                      f" {fields['prev_comm']!r}", flush=True)
                del awake[fields["prev_pid"]]
        elif task:
            del awake[fields["prev_pid"]]  # it was woken before it had left its CPU

        if task := awake.get(fields["next_pid"]):
            task.running_since = time
            if task.latency is None:
                task.latency = time - task.woken_at


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    main()
