"""Exits 0 if this Python already has what a project's tests need, and otherwise names the first thing that it lacks.

The argument is JSON: the `project`'s name, whether it is `importable` with no install, the requirements that the
base has too (`old`), and the others (`new`).
"""

from __future__ import annotations

import importlib
import json
import os
import re
import sys
from importlib import metadata
from typing import Any


def is_editable(project: str) -> bool:
    try:
        distribution = metadata.distribution(project)
    except (metadata.PackageNotFoundError, ValueError):
        return False
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    # An older editable install keeps its metadata beside the source.
    is_beside_the_source = str(distribution.locate_file("")).startswith(os.getcwd())
    return bool(origin.get("dir_info", {}).get("editable")) or is_beside_the_source


def parsed(line: str) -> Any:
    """The requirement as `packaging` reads it, or None if that is not installed or cannot read it."""
    for module in ("packaging.requirements", "pip._vendor.packaging.requirements"):
        try:
            return importlib.import_module(module).Requirement(line)
        except (ImportError, ValueError):
            continue
    return None


def is_met(line: str) -> bool:
    requirement = parsed(line)
    if requirement is not None and requirement.marker and not requirement.marker.evaluate({"extra": ""}):
        return True
    try:
        version = metadata.version(re.split(r"[^\w.-]", line)[0])
    except metadata.PackageNotFoundError:
        return requirement is None and ";" in line
    return requirement is None or bool(requirement.specifier.contains(version, prereleases=True))


def main() -> None:
    wanted = json.loads(sys.argv[1])
    # What lies in the project's own folder is not installed.
    sys.path = [folder for folder in sys.path if folder]
    lines = wanted["new"]
    # Whoever installed the project has chosen what to install with it.
    if not is_editable(wanted["project"]):
        lines += wanted["old"]
        if not wanted["importable"] and os.path.abspath("src") not in map(os.path.abspath, sys.path):
            sys.exit(f"{wanted['project']} is not installed")
    for line in lines:
        if not is_met(line):
            sys.exit(f"{line} is not installed")


main()
