"""Ports for servers that must be told which one to listen on."""

import contextlib
import socket
import time

# Below those that systems hand out for port 0 and for outgoing connections. One of those could go
# to somebody else between our choice and the server's start, or while the server restarts.
# They are also above every port that browsers refuse to visit, of which 10080 is the highest.
PORTS = range(10_100, 16_000)
RESTING = 100  # How many released ports are still held.
_claims = {}
_released = []


def free_port():
    """It stays this process's: a UDP socket with the same number tells other test runs so."""
    for port in PORTS:
        claim = socket.socket(type=socket.SOCK_DGRAM)
        with contextlib.suppress(OSError):
            claim.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            _claims[port] = claim
            return port
        claim.close()
    raise RuntimeError("No port is free.")


def release(port):
    """Give a port back, lest the claims use up this process's file descriptors.

    It rests first, since the bot of the test that had it may still be calling it.
    """
    _released.append(port)
    if len(_released) > RESTING:
        _claims.pop(_released.pop(0)).close()


def wait_until_free(port):
    """A server's children hold its ports for a moment after they are killed."""
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return
        time.sleep(0.02)
