import subprocess
import sys

PROGRAM = """
import gc, weakref
from kubeloop import pauses

class Cycle:
    def __init__(self):
        self.me = self

pauses._NOTICEABLE_SECONDS = -1
pauses.shorten_pauses()
cycle = Cycle()
alive = weakref.ref(cycle)
gc.collect()
del cycle
gc.collect()
assert alive(), "a survivor was not frozen"
pauses.time.monotonic = lambda now=pauses.time.monotonic: now() + 3601
gc.collect()
assert not alive(), "a frozen cycle was never collected"
"""


def test_survivors_are_skipped_until_the_thaw():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
