"""Installs a toolchain from conda-forge while an image is built.

Usage: toolchain.py PREFIX PACKAGE VERSION [OTHER PACKAGE...]
"""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve
from rattler.exceptions import SolverError


async def main(prefix, package, version, *others):
    # conda-forge skips patch releases. The newest of the same line is the closest stand-in.
    line = ".".join(version.split(".")[:2])
    for wanted in dict.fromkeys([version, line]):
        specs = [f"{package} {wanted}.*", *others]
        try:
            records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
        except SolverError as error:
            print(error)
            continue
        await install(records, prefix, execute_link_scripts=True, show_progress=False)
        return 0
    print(f"conda-forge has no {package} {line} for this machine.")
    return 1


status = asyncio.run(main(*sys.argv[1:]))
sys.stdout.flush()
os._exit(status)  # rattler's threads can outlive the interpreter and crash it on the way out
