import asyncio
import select
import socket
import ssl
from contextlib import suppress

import pytest
import uvloop

from kubemolt.cluster import certificates
from kubemolt.runtime import logs


async def cancel_as_the_handshake_ends(certificate):
    client, peer = socket.socketpair()
    peer.setblocking(False)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate.pem, certificate.key)
    trust = ssl.create_default_context(cafile=certificate.pem)
    connecting = asyncio.create_task(asyncio.open_connection(sock=client, ssl=trust, server_hostname="localhost"))
    with tls.wrap_socket(peer, server_side=True, do_handshake_on_connect=False) as server:
        while not select.select([server], [], [], 0)[0]:
            await asyncio.sleep(0)
        with suppress(ssl.SSLWantReadError):
            server.do_handshake()
        connecting.cancel()
        await asyncio.wait([connecting])


@pytest.mark.parametrize(("handler", "errors"), [(None, 1), (logs.report_loop_error, 0)], ids=["uvloop's", "ours"])
def test_a_cancelled_connection_is_no_error_and_a_failed_callback_is(tmp_path, caplog, handler, errors):
    def fail():
        raise RuntimeError("a real fault")

    async def run():
        asyncio.get_running_loop().set_exception_handler(handler)
        asyncio.get_running_loop().call_soon(fail)
        await cancel_as_the_handshake_ends(certificates.self_signed(["localhost"], tmp_path))

    caplog.set_level("ERROR")  # A command that ran earlier in this process may have silenced the log.
    uvloop.run(run())
    assert "a real fault" in caplog.text
    assert caplog.text.count("the handler is closed") == errors
