"""The one RPC, with a peer that keeps to it and one that does not."""

import contextlib
import socket
import struct
import sys
import threading

import pytest
from hypothesis import given, settings, strategies as st

from forkenv.kit import (
    BadMessage,
    Channel,
    Disconnected,
    NoReply,
    Peer,
    PeerProcess,
    RemoteError,
    pack,
    unpack,
)

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@pytest.fixture
def ends():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield ours, theirs


@settings(derandomize=True, max_examples=100, database=None, deadline=None)
@given(VALUES, st.data())
def test_a_value_comes_back_and_a_damaged_message_is_only_ever_a_bad_message(value, data):
    message = bytearray(pack(value))
    assert unpack(bytes(message)) == value
    message[data.draw(st.integers(0, len(message) - 1))] ^= data.draw(st.integers(1, 255))
    with contextlib.suppress(BadMessage):
        unpack(bytes(message))


def test_calls_go_both_ways_and_errors_keep_their_kind(ends):
    def fail(kind):
        raise {"value": ValueError("no"), "file": FileNotFoundError(2, "absent", "a.txt")}[kind]

    server = Peer(Channel(ends[1].fileno()), {"fail": fail})
    server.handlers["greet"] = lambda: b"hello " + server.call("name")
    serving = threading.Thread(target=server.serve)
    serving.start()
    client = Peer(Channel(ends[0].fileno()), {"name": lambda: b"\xff"})
    assert client.call("greet") == b"hello \xff"
    with pytest.raises(RemoteError, match="no") as raised:
        client.call("fail", "value")
    assert raised.value.kinds[:2] == ("ValueError", "Exception")
    with pytest.raises(FileNotFoundError, match="a.txt"):
        client.call("fail", "file")
    ends[0].shutdown(socket.SHUT_RDWR)
    serving.join()


@pytest.mark.parametrize(
    ("sent", "error"),
    [
        (b"", NoReply),
        (struct.pack(">I", 50) + b"half", NoReply),
        (struct.pack(">I", 1001), BadMessage),
        (struct.pack(">I", 3) + b"odd", BadMessage),
        (struct.pack(">I", len(pack([1]))) + pack([1]), BadMessage),
    ],
    ids=["nothing", "half", "huge", "not a message", "not a reply"],
)
def test_a_reply_that_is_late_huge_or_malformed(ends, sent, error):
    ends[1].sendall(sent)
    with pytest.raises(error):
        Peer(Channel(ends[0].fileno(), limit=1000)).call("anything", timeout=0.05)


def test_a_child_answers_until_it_ends():
    script = (
        "import os, sys; from forkenv.kit import Channel, Peer\n"
        "Peer(Channel(int(sys.argv[1])), {'double': lambda x: 2 * x, 'end': os._exit}).serve()"
    )
    with contextlib.closing(PeerProcess([sys.executable, "-c", script])) as process:
        assert process.peer.call("double", 21) == 42
        with pytest.raises(Disconnected):
            process.peer.call("end", 0)
