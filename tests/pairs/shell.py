"""Runs the programs that the pairs are made with."""

import os
import subprocess
from pathlib import Path

# The user's Git settings stay out, and fixed dates give the same commits on every build.
GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{
        f"GIT_{role}_{field}": value
        for role in ("AUTHOR", "COMMITTER")
        for field, value in {"NAME": "Pairs", "EMAIL": "pairs@example.com", "DATE": "2020-01-01T00:00:00Z"}.items()
    },
}


def run(folder: Path, *command: str | Path, env: dict[str, str] | None = None, check: bool = True) -> str:
    """Returns what the command printed, on both streams."""
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=600,
    )
    if check and done.returncode:
        raise SystemExit(f"{done.stdout}\n`{' '.join(map(str, command))}` failed in {folder}")
    return done.stdout


def git(repo: Path, *arguments: str) -> str:
    return run(repo, "git", *arguments, env=GIT)
