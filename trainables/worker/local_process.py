"""The program behind the workers that train short commands without Ray.

It imports torch once, and then forks a worker for each connection that the driver has passed as a
file descriptor. It ends them when the driver writes to its stdin, or dies.
"""

import gc
import multiprocessing
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection

from trainables.io.allocator import keep_freed_memory
from trainables.worker.watchdog import StallWatch


def main(descriptors: Sequence[int]) -> None:
    # Collecting garbage would take a sixth of the import's time, and find none.
    gc.disable()
    import trainables.worker.run  # noqa: F401

    gc.freeze()
    gc.enable()
    keep_freed_memory()
    connections = [Connection(descriptor) for descriptor in descriptors]
    fork = multiprocessing.get_context("fork")
    try:
        for connection in connections:
            fork.Process(target=_serve, args=(connection, connections)).start()
            connection.close()
        sys.stdin.buffer.read(1)
    finally:
        for worker in multiprocessing.active_children():
            worker.kill()
            worker.join()


def _serve(driver: Connection, inherited: Sequence[Connection]) -> None:
    """Run each job that arrives. Send its `StepResult`s, any stall's stack as text, and None."""
    from trainables.worker.run import run_job

    # The driver notices a worker's death only if no other process holds that connection.
    for connection in inherited:
        if connection is not driver:
            connection.close()
    with suppress(EOFError, ConnectionError):
        while True:
            job, placement = driver.recv()
            for result in run_job(job, placement, StallWatch(driver.send)):
                driver.send(result)
            driver.send(None)


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]])
    os._exit(0)  # The driver is waiting, and unloading torch takes half a second.
