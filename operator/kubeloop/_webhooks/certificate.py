"""The webhook server's TLS certificate, reloaded when it is rotated."""

import asyncio
import logging
import ssl
from pathlib import Path
from typing import Any

from kubeloop._model.errors import ConfigError

log = logging.getLogger("kubeloop.webhooks")


class ServingCertificate:
    """Holds the latest `tls.crt` and `tls.key` that matched.

    A rotation can replace the files one at a time. The old pair stays in use until both are new.
    """

    def __init__(self, folder: Path, reload_seconds: float) -> None:
        self._files = folder / "tls.crt", folder / "tls.key"
        self._reload_seconds = reload_seconds
        self._current = self._load()

    def listening_context(self) -> ssl.SSLContext:
        """Return a TLS context that gives each new connection the current certificate."""

        def use_current(connection: Any, *_: object) -> None:
            connection.context = self._current

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = use_current
        return context

    async def keep_reloading(self) -> None:
        """Read the files again at intervals, until cancelled."""
        while True:
            await asyncio.sleep(self._reload_seconds)
            try:
                self._current = await asyncio.to_thread(self._load)
            except ConfigError as error:
                log.warning("Keeping the old certificate: %s", error)

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(*self._files)
        except OSError as error:
            where = self._files[0].parent
            raise ConfigError(
                f"the webhooks need a matching tls.crt and tls.key in {where}: {error.strerror}"
            ) from None
        return context
