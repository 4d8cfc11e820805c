"""Runs a program with an empty environment, a fresh home folder, a time limit and, unless it asks, no network."""

import os
import shutil
import subprocess
import time
from pathlib import Path

TOOLCHAIN_SETTINGS = ("PATH", "GOROOT", "GOTOOLCHAIN", "CGO_ENABLED")
CERTIFICATE_SETTINGS = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT")
# These toolchains live in the real home folder unless a variable says otherwise.
TOOLCHAIN_FOLDERS = {
    "RUSTUP_HOME": ".rustup",
    "CARGO_HOME": ".cargo",
    "GOMODCACHE": "go/pkg/mod",
    "PYENV_ROOT": ".pyenv",
}
MAVEN_CACHE = ".m2/repository"


def fresh_environment(home):
    """Empties the folder `home`, and returns an environment that holds only it and the toolchains."""
    if home.exists():
        shutil.rmtree(home)
    home.mkdir(parents=True)
    environment = {name: os.environ[name] for name in TOOLCHAIN_SETTINGS + CERTIFICATE_SETTINGS if name in os.environ}
    for name, default in TOOLCHAIN_FOLDERS.items():
        folder = Path(os.environ.get(name, Path.home() / default))
        if folder.is_dir():
            environment[name] = str(folder)
    # No variable names Maven's cache.
    if (Path.home() / MAVEN_CACHE).is_dir():
        (home / MAVEN_CACHE).parent.mkdir()
        (home / MAVEN_CACHE).symlink_to(Path.home() / MAVEN_CACHE)
    return {**environment, "HOME": str(home)}


def run(arguments, folder, environment, seconds, stdout, stderr, *, online=False):
    """Returns the exit code, which is None at the time limit, and the seconds that the program took."""
    ip = shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin") or "ip"
    # The PID namespace ends every descendant when `unshare` ends, so no other process is ever signalled.
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    # The final `exit` keeps the shell as process 1, which treats signals differently from other processes.
    script = '"$@"; exit $?'
    if not online:
        unshare.append("--net")
        script = f'"$0" link set lo up && {script}'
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
