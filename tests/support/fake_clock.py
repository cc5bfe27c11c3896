"""Tests of timing that take no time."""

import asyncio
import functools
import selectors


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "the test waits for something that can never happen"
        self.now += timeout
        return super().select(0)


class _Loop(asyncio.SelectorEventLoop):
    def time(self):
        return self._selector.now


def on_fake_clock(test):
    """Run an async test on a loop whose clock starts at 0, and jumps ahead whenever it is idle."""

    def run(*args, **kwargs):
        loop = _Loop(_JumpingSelector())
        try:
            loop.run_until_complete(test(*args, **kwargs))
        finally:
            loop.close()

    return functools.update_wrapper(run, test)


def now():
    return asyncio.get_running_loop().time()
