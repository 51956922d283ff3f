"""Installs the peers at pinned versions, once, in a cache folder outside the repository."""

import os
import subprocess
import sys
from pathlib import Path

from nightcrew.shipped_files import shipped

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nightcrew-benchmarks"
PROGRAMS = Path(__file__).with_name("programs")
TOOLCHAIN = CACHE / "toolchain"
PATH = f"{TOOLCHAIN}/bin:{os.environ['PATH']}"

TOOLS = ("python", "3.12", "nodejs 22.*", "tmux", "ripgrep", "fd-find")
PYTHON = {
    "mini-swe-agent": ["mini-swe-agent==2.4.6", "litellm==1.115.1"],
    "openhands": [
        *(f"openhands-{part}==1.58.2" for part in ("sdk", "tools", "workspace", "agent-server")),
        "litellm==1.105.7",
    ],
}
NODE = {
    "pi": ["@earendil-works/pi-coding-agent@1.11.0"],
    "probot": ["probot@14.3.2", "bullmq@6.9.0", "ioredis@6.2.0"],
}
# No telemetry, update check or price list download: a peer talks to the scripted model alone.
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
}


def installed(name):
    """The folder of a peer. A stamp in it lists what was installed."""
    folder = CACHE / name
    packages = TOOLS if folder == TOOLCHAIN else (PYTHON | NODE)[name]
    stamp, wanted = folder / "installed", " ".join(packages)
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {wanted} in {folder}", file=sys.stderr)
        for command in _commands(folder, packages):
            subprocess.run(command, check=True, env={**os.environ, "PATH": PATH})
        stamp.write_text(wanted)
    return folder


def _commands(folder, packages):
    uv = (sys.executable, "-m", "uv", "--quiet")
    if folder == TOOLCHAIN:
        rattler = ("run", "--no-project", "--with", "py-rattler>=0.30,<0.31")
        return [(*uv, *rattler, shipped("images") / "toolchain.py", folder, *packages)]
    python = installed(TOOLCHAIN.name) / "bin/python3"
    if folder.name in NODE:
        quiet = ("--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock")
        return [("npm", "install", *quiet, "--prefix", folder, *packages)]
    return [
        (*uv, "venv", "--allow-existing", "--python", python, folder),
        (*uv, "pip", "install", "--compile-bytecode", "--python", folder, *packages),
    ]
