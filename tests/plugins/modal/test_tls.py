import socket
import ssl
from concurrent.futures import ThreadPoolExecutor, wait

from forkenv_modal.tls import client_context
from support.modal_sandbox import make_certificate


def test_nothing_is_read_until_the_opening_request_is_written(tmp_path):
    certificate, with_key = make_certificate(tmp_path)
    theirs, ours = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), client_context()
    theirs.load_cert_chain(with_key)
    ours.load_verify_locations(certificate)
    near, far = socket.socketpair()
    with ThreadPoolExecutor() as pool:
        accepted = pool.submit(theirs.wrap_socket, far, server_side=True)
        with (
            ours.wrap_socket(near, server_hostname="127.0.0.1") as client,
            accepted.result() as server,
        ):
            server.sendall(b"early")
            reading = pool.submit(client.recv)
            assert not wait([reading], timeout=0.1).done
            client.sendall(b"request")
            assert (server.recv(), reading.result()) == (b"request", b"early")
