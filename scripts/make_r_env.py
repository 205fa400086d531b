"""Create an environment with Python, R and the R packages that plmx is compared with.

Usage: python make_r_env.py FOLDER. It needs py-rattler, and no conda installation.
"""

import asyncio
import sys

from rattler import VirtualPackage, install, solve

PACKAGES = [
    "python 3.12.*",
    "pip",
    "rpy2",
    "r-base 4.5.*",
    "r-biglm",
    "r-kernsmooth",
    "r-mass",
    "r-mgcv 1.9_4.*",
    "r-np 0.60_20.*",
    "r-reticulate",
    "r-robustbase",
    "r-sandwich",
]


async def create(folder):
    records = await solve(["conda-forge"], PACKAGES, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=folder, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1]))
