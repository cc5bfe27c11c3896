"""Asks for a URL every 10 ms, and prints how many seconds each answer took.

It is a process of its own so that the benchmark's busy loop is no part of those times. Beside
each it prints how late it woke from its own sleep, which shows when the whole machine stood still.
"""

import http.client
import sys
import time
from urllib.parse import urlsplit

if __name__ == "__main__":
    url = urlsplit(sys.argv[1])
    connection = http.client.HTTPConnection(url.netloc)
    while True:
        due = time.monotonic() + 0.01
        time.sleep(0.01)
        start = time.monotonic()
        try:
            connection.request("GET", url.path)
            connection.getresponse().read()
            print(time.monotonic() - start, start - due, flush=True)
        except ConnectionRefusedError:  # The operator is still starting.
            connection.close()
