"""Keeps a process that runs the Modal SDK from addressing anything but loopback.

The SDK's gRPC and HTTP clients are Python code over `socket`, so each look-up, connection and
datagram raises an audit event first. The stand-in makes this file its children's `sitecustomize`.
"""

import socket
import sys

watching = __name__ == "sitecustomize"
refused = []


def _audit(event, arguments):
    if not (watching and event.startswith("socket.")):
        return
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto", "socket.sendmsg") and arguments[1]:
        if arguments[0].family not in (socket.AF_INET, socket.AF_INET6):
            return
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost", None):
        refused.append(host)
        raise PermissionError(f"a test tried to reach {host!r}")


sys.addaudithook(_audit)
