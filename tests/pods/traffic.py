"""Requests through a Service, one after another, to the node that this process made."""

import http.client
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass

MAX_SECONDS = 150
PAUSE_SECONDS = 0.005


@dataclass
class Tally:
    sent: int = 0
    failed: int = 0


def is_served(address):
    connection = http.client.HTTPConnection(address, 80, timeout=3)
    try:
        connection.request("GET", "/")
        return connection.getresponse().read() == b"ok"
    except OSError, http.client.HTTPException:
        return False
    finally:
        connection.close()


@contextmanager
def flowing(address):
    tally, stop, deadline = Tally(), threading.Event(), time.monotonic() + MAX_SECONDS

    def send():
        while not stop.wait(PAUSE_SECONDS) and time.monotonic() < deadline:
            tally.failed += not is_served(address)
            tally.sent += 1

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield tally
        assert sender.is_alive(), "the traffic ended before the test did"
    finally:
        stop.set()
        sender.join()
        print(tally)
