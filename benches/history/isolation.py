"""Runs a program with an empty environment, a fresh home folder, no network and a time limit."""

import os
import shutil
import subprocess
import time
from pathlib import Path

TOOLCHAIN_SETTINGS = ("PATH", "GOROOT", "GOTOOLCHAIN", "CGO_ENABLED")
# These toolchains live in the real home folder unless a variable says otherwise.
TOOLCHAIN_FOLDERS = {
    "RUSTUP_HOME": ".rustup",
    "CARGO_HOME": ".cargo",
    "GOMODCACHE": "go/pkg/mod",
    "PYENV_ROOT": ".pyenv",
}


def fresh_environment(home):
    """Empties the folder `home`, and returns an environment that holds only it and the toolchains."""
    if home.exists():
        shutil.rmtree(home)
    home.mkdir(parents=True)
    environment = {name: os.environ[name] for name in TOOLCHAIN_SETTINGS if name in os.environ}
    for name, default in TOOLCHAIN_FOLDERS.items():
        folder = Path(os.environ.get(name, Path.home() / default))
        if folder.is_dir():
            environment[name] = str(folder)
    return {**environment, "HOME": str(home)}


def run(arguments, folder, environment, seconds, stdout, stderr):
    """Returns the exit code, which is None at the time limit, and the seconds that the program took."""
    ip = shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin") or "ip"
    # The PID namespace ends every descendant when `unshare` ends, so no other process is ever signalled.
    unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    # The final `exit` keeps the shell as process 1, which treats signals differently from other processes.
    script = '"$0" link set lo up && "$@"; exit $?'
    started = time.monotonic()
    try:
        exit_code = subprocess.run(
            [*unshare, "sh", "-c", script, ip, *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            timeout=seconds,
            check=False,
        ).returncode
    except subprocess.TimeoutExpired:
        exit_code = None
    return exit_code, round(time.monotonic() - started, 2)
