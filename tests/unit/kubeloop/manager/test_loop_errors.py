"""What reaches the log when the event loop itself catches an exception."""

import asyncio

import pytest

from kubeloop._manager.main import report_loop_error

TLS = "Fatal error on SSL protocol"
CUT = RuntimeError("unable to perform operation on <TCPTransport>; the handler is closed")


@pytest.mark.parametrize(
    ("message", "error", "levels"),
    [(TLS, CUT, []), (TLS, RuntimeError("a bug"), ["ERROR"]), ("In a callback", CUT, ["ERROR"])],
)
async def test_only_a_cut_tls_connection_is_no_error(caplog, message, error, levels):
    report_loop_error(asyncio.get_running_loop(), {"message": message, "exception": error})

    assert [each.levelname for each in caplog.records if each.levelname != "DEBUG"] == levels
