"""Runs inside a stand-in sandbox: `python modal_tunnel.py LISTENER PEM PORT COMMAND...`.

It becomes COMMAND, after leaving a child that plays Modal's tunnel: TLS from the inherited
listener, on the tests' loopback, goes in the clear to PORT on the sandbox's own.
"""

import contextlib
import os
import selectors
import socket
import ssl
import sys
import threading


def relay(outer, port, context):
    with contextlib.suppress(OSError), outer:
        outer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            context.wrap_socket(outer, server_side=True) as secure,
            socket.create_connection(("127.0.0.1", port)) as inner,
        ):
            inner.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            pump(secure, inner)


def pump(one, other, passes=lambda source, data: True):
    """Copy both ways until an end closes or `passes` refuses a piece."""
    with selectors.DefaultSelector() as selector:
        selector.register(one, selectors.EVENT_READ, other)
        selector.register(other, selectors.EVENT_READ, one)
        while True:
            for key, _ in selector.select():
                data = key.fileobj.recv(1 << 18)
                if not (data and passes(key.fileobj, data)):
                    return
                key.data.sendall(data)


def main():
    descriptor, pem, port, *command = sys.argv[1:]
    if os.fork():
        os.close(int(descriptor))
        os.execvp(command[0], command)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    listener = socket.socket(fileno=int(descriptor))
    while True:
        threading.Thread(target=relay, args=(listener.accept()[0], int(port), context)).start()


if __name__ == "__main__":
    main()
