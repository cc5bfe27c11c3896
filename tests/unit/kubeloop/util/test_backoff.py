import subprocess
import sys

from kubeloop import backoff


def test_the_delay_doubles_up_to_the_longest():
    delays = [backoff(failures, first=0.5, longest=3) for failures in (0, 1, 2, 3, 10**6)]
    assert delays == [0.5, 1, 2, 3, 3]


def test_it_can_be_imported_without_asyncio():
    program = "import sys; from kubeloop import backoff; assert 'asyncio' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
