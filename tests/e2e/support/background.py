import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def repeating(step, pause=0.005):
    """Calls `step` on a thread, at least once, until the block ends. Its failure is the test's.
    `pause` is in seconds, or a function that gives them."""
    stop = threading.Event()

    def repeat():
        step()
        while not stop.wait(pause() if callable(pause) else pause):
            step()

    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        outcome.result()
