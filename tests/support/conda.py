"""Programs that are installed from conda-forge into the user's cache folder on first use."""

import tempfile
from pathlib import Path

import filelock
import platformdirs
import rattler


async def find_helm():
    return await _find("helm", "kubernetes-helm", "4.2.0")


async def find_oldest_python():
    """Return the oldest Python that the supervisor runs on."""
    return await _find("python3", "python", "3.8.20")


async def find_newest_python():
    """Return the newest Python that the project is tested on."""
    return await _find("python3", "python", "3.15.1")


async def find_optimized_python():
    """Return a Python that is built as the image's is: 3.11, with PGO and LTO."""
    return await _find("python3", "python", "3.11.17")


async def find_open_mpi():
    return await _find("mpirun", "openmpi", "4.1.6")


async def find_mpich():
    return await _find("mpirun", "mpich", "5.0.2")


async def _find(program, package, version):
    cache = platformdirs.user_cache_path("trainop-tests", ensure_exists=True)
    prefix = cache / f"{package}-{version}"
    async with filelock.AsyncFileLock(cache / "install.lock"):
        if not (prefix / "installed").exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                records = await rattler.solve(
                    ["conda-forge"],
                    [f"{package} =={version}"],
                    gateway=rattler.Gateway(cache_dir=Path(scratch, "index")),
                    virtual_packages=rattler.VirtualPackage.detect(),
                )
                await rattler.install(
                    records, prefix, cache_dir=Path(scratch, "packages"), show_progress=False
                )
            (prefix / "installed").touch()
    return prefix / "bin" / program
