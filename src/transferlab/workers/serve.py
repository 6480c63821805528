"""A worker in a process of its own, answering its driver over standard input and output."""

import os
import pickle
import queue
import sys
import threading
import traceback
from typing import Any


def _listen(requests: queue.Queue[Any]) -> None:
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        # The driver is gone, however it died, so stop even in the middle of an epoch.
        os._exit(0)


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A stray print must not reach the driver.
    requests: queue.Queue[Any] = queue.Queue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()

    from transferlab import console, process
    from transferlab.workers.worker import Worker

    console.hide_bars()
    process.keep_freed_memory()
    worker = Worker()
    answer: object = None
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        try:
            answer = worker.call(*requests.get())
        except Exception as error:
            error.add_note(f"In the worker:\n{traceback.format_exc()}")
            answer = error


if __name__ == "__main__":
    main()
