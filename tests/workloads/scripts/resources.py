"""Keeps 100 MB, writes 50 MB, and is blocked on a lock for 3 s, beside an idle worker."""
import os
import queue
import threading
import time

kept, lock = [], threading.Lock()


def churn():
    return b"y" * (40 << 20)


def leak():
    for number in range(100):
        kept.append(b"x" * (1 << 20))
        if number % 10 == 0:
            churn()


def save():
    with open("saved", "wb") as file:
        file.writelines(kept[:50])


def blocked():
    with lock:
        pass


def worker():
    queue.Queue().get()


threading.Thread(target=worker, daemon=True).start()
leak()
save()
thread = threading.Thread(target=blocked)
with lock:
    thread.start()
    time.sleep(3)
thread.join()
os._exit(0)
