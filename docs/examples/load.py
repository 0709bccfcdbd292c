"""load.py PORT: one round of requests."""

import sys
from http.client import HTTPConnection

for _ in range(50):
    connection = HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.request("GET", "/")
    with connection.getresponse() as response:
        print("status", response.status, len(response.read()))  # noqa: T201
    connection.close()
