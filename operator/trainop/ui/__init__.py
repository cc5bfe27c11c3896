"""The read-only web page of `trainop ui` and `run --ui`. It shows the views of `describe`."""

from trainop.ui.server import serve

__all__ = ["serve"]
