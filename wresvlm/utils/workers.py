"""Processes that read files for this one."""

import multiprocessing
import os
import signal
import threading

import cv2
import psutil


def usable_cores() -> int:
    """Of this rank: those that a scheduler allows, shared among the ranks on this machine."""
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
    return max(1, allowed // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def _exit_with_parent() -> None:
    """After a kill, torch's own watch misses the workers of a fork server, which is Python 3.14's default."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def start_worker() -> None:
    cv2.setNumThreads(0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it is for the parent, which then stops its workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()
