"""A worker in a process of its own, answering its driver over standard input and output."""

import os
import pickle
import sys
import threading
import traceback

import psutil

from transferlab.host import process
from transferlab.text import console


def _end_with(driver: psutil.Process) -> None:
    """However the driver dies, stop even in the middle of an epoch.

    It is not told by the end of the input: on Windows, a thread that waits on standard input
    hangs every import of a compiled library.
    """
    process.wait_until_gone(driver)
    os._exit(0)


def main(driver: int) -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A stray print must not reach the driver.
    threading.Thread(target=_end_with, args=(psutil.Process(driver),), daemon=True).start()

    from transferlab.workers.worker import Worker

    console.hide_bars()
    process.keep_freed_memory()
    worker = Worker()
    answer: object = None
    while True:
        try:
            pickle.dump(answer, answers)
            answers.flush()
            request = pickle.load(sys.stdin.buffer)
        except (EOFError, OSError):
            os._exit(0)
        try:
            answer = worker.call(*request)
        except Exception as error:
            error.add_note(f"In the worker:\n{traceback.format_exc()}")
            answer = error


if __name__ == "__main__":
    main(int(sys.argv[1]))
