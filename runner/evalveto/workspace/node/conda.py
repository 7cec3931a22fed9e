"""A script that lists conda-forge's builds of Node, or installs one. rattler checks each package's SHA-256.

python -I conda.py RATTLER_FOLDER CACHE [VERSION PREFIX]
"""

import asyncio
import importlib
import os
import sys
from pathlib import Path


async def main(library: str, cache: str, version: str = "", prefix: str = "") -> None:
    sys.path.insert(0, library)
    rattler = importlib.import_module("rattler")
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    channels = [rattler.Channel("conda-forge", rattler.ChannelConfig(mirror.rstrip("/") + "/") if mirror else None)]
    gateway = rattler.Gateway(cache_dir=Path(cache))
    if version:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(channels, [f"nodejs =={version}"], gateway=gateway, virtual_packages=machine)
        await rattler.install(records, prefix, cache_dir=Path(cache), show_progress=False)
    else:
        found = await gateway.query(channels, [rattler.Platform.current()], ["nodejs"], recursive=False)
        print(*(record.version for records in found for record in records), flush=True)
    os._exit(0)  # the library's threads can crash an interpreter that is shutting down


if __name__ == "__main__":
    try:
        asyncio.run(main(*sys.argv[1:]))
    except Exception as error:
        sys.exit(str(error))
