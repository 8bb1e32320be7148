"""Spends its time in known chains, or with "churn" in functions that are made and freed constantly.

The other programs here do the same in their languages. Each prints "ready", and runs for as many
seconds as its second argument says. A generated function's name, file and line all tell its
number, and its caller tells that number modulo 3.
"""
import asyncio
import ctypes
import os
import sys
import threading
import time


def leaf():
    total = 0
    for i in range(30000):  # in leaf
        total += i * i  # in leaf
    return total


class Shop:
    def order(self):
        return leaf()  # in order


def numbers():
    yield leaf()


async def fetch():
    return leaf()


async def serve():
    for _ in range(30):
        await fetch()


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(a, b):
    return leaf() * 0


def sort():
    ctypes.CDLL(None).qsort((ctypes.c_int * 16)(), 16, 4, compare)


def größe():
    return leaf()


def deep(levels):
    return deep(levels - 1) if levels else leaf()


def worker():
    for _ in range(30):
        leaf()


def chains():
    for _ in range(30):
        Shop().order()
        sum(numbers())
        größe()
        deep(100)
    asyncio.run(serve())
    sort()
    thread = threading.Thread(target=worker)
    thread.start()
    thread.join()


def forked():
    if not os.fork():
        worker()
        os._exit(0)
    os.wait()


def call0(function):
    function()


def call1(function):
    function()


def call2(function):
    function()


def churn():
    for number in range(1000, 1300):
        text = "\n" * (number % 50) + f"def made{number}(): sum(range(9000))\n"
        names = {}
        exec(compile(text, f"made{number}.py", "exec"), names)
        (call0, call1, call2)[number % 3](names.pop(f"made{number}"))


print("ready", flush=True)
end = time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    globals()[sys.argv[1]]()
