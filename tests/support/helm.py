"""Helm, installed from conda-forge into the user's cache folder on first use."""

import shutil

import filelock
import platformdirs
import rattler

VERSION = "4.2.0"


async def find_helm():
    cache = platformdirs.user_cache_path("trainop-tests", ensure_exists=True)
    program, scratch = cache / f"helm-{VERSION}" / "helm", cache / "partial"
    async with filelock.AsyncFileLock(cache / "install.lock"):
        if not program.exists():
            shutil.rmtree(scratch, ignore_errors=True)
            records = await rattler.solve(
                ["conda-forge"],
                [f"kubernetes-helm =={VERSION}"],
                gateway=rattler.Gateway(cache_dir=scratch / "index"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            await rattler.install(
                records, scratch / "prefix", cache_dir=scratch / "packages", show_progress=False
            )
            program.parent.mkdir(exist_ok=True)
            (scratch / "prefix" / "bin" / "helm").rename(program)
            shutil.rmtree(scratch)
    return program
