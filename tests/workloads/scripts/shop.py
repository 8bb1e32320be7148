"""A small service that is ill from SIGUSR1 to SIGUSR2, or from its start with "now": shop.py ILLNESS [now]"""
import os
import signal
import sys
import threading
import time

illness, ill, sessions, lock = sys.argv[1], [sys.argv[-1] == "now"], [], threading.Lock()


def has(name):
    return ill[0] and illness == name


def add_up(count):
    total = 0
    for number in range(count):
        total += number * number
    return total


def check_token():
    add_up(15000)


def price_basket():
    add_up(250000 if has("dearer") else 10000)


def rebuild_report():
    total = 0
    for number in range(1000000):
        total ^= number


def remember_session():
    sessions.append(os.urandom(1000) * 250)


def write_audit_trail():
    with open("audit", "wb") as file:
        file.write(bytes(1 << 20))


def reserve_stock():
    with lock:
        if ill[0]:
            time.sleep(0.04)


def worker():
    while True:
        reserve_stock()
        time.sleep(0.02)


def serve():
    extras = {"hog": rebuild_report, "leak": remember_session, "write": write_audit_trail}
    while True:
        check_token()
        price_basket()
        if ill[0] and illness in extras:
            extras[illness]()
        time.sleep(0 if has("hog") else 0.018)


for number in signal.SIGUSR1, signal.SIGUSR2:
    signal.signal(number, lambda got, _: ill.__setitem__(0, got == signal.SIGUSR1))
for _ in range(3 * (illness == "lock")):
    threading.Thread(target=worker, daemon=True).start()
serve()
