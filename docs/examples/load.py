"""load.py PORT [REQUESTS]: one round of requests."""

import sys
from http.client import HTTPConnection

for _ in range(int(sys.argv[2]) if len(sys.argv) > 2 else 50):
    connection = HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.request("GET", "/")
    with connection.getresponse() as response:
        print("status", response.status, len(response.read()))  # noqa: T201
    connection.close()
