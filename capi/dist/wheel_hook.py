"""Builds Weft for a wheel, as data that pip puts under the environment's own prefix."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilderConfig


class InstallTree(BuildHookInterface[WheelBuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        cargo = os.environ.get("CARGO", "cargo")
        if shutil.which(cargo) is None:
            raise SystemExit(f"weft: building needs Rust, but {cargo} is not on the path")

        self.stage = tempfile.TemporaryDirectory(prefix="weft-wheel-")
        tree = Path(self.stage.name)
        environment = dict(os.environ, PREFIX=str(tree), DESTDIR="")
        subprocess.run(["sh", "capi/dist/install"], cwd=self.root, env=environment, check=True)

        # A wheel holds no links, so each becomes a copy of what it names.
        for path in tree.rglob("*"):
            if path.is_file():
                build_data["shared_data"][str(path)] = str(path.relative_to(tree))
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.stage.cleanup()
