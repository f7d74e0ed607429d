"""Install a simulator's packages from conda-forge, without a conda executable."""

import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path

import rattler

from eida.errors import EidaError


def install_from_conda_forge(title: str, packages: Sequence[str], prefix: Path) -> None:
    """Create an environment of `packages` at `prefix`. Downloads are cached in a sibling directory."""
    try:
        asyncio.run(_solve_and_install(packages, prefix, prefix.with_name("conda")))
    except Exception as error:  # rattler's errors have no common base class.
        raise EidaError(
            f"{title} could not be installed ({error}). Check the network and the free space "
            f"in {prefix.parent}, then run the command again: finished downloads are kept."
        ) from error


async def _solve_and_install(packages: Sequence[str], prefix: Path, cache_directory: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=cache_directory / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=cache_directory / "packages", show_progress=sys.stderr.isatty()
    )
