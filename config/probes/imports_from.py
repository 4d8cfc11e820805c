"""Prints a place from which this interpreter imports code, if it is in a folder that the given file lists."""

import json
import os
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlparse


def places() -> list[Path]:
    found = [Path(entry) for entry in sys.path if entry and "site-packages" not in entry]
    for distribution in metadata.distributions():
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            found.append(Path(unquote(urlparse(origin["url"]).path)))
    return found


roots = [os.fsdecode(root) for root in Path(sys.argv[1]).read_bytes().split(b"\0")]
for place in places():
    if any(place.resolve().is_relative_to(root) for root in roots) and not place.is_relative_to(sys.base_prefix):
        print(f"imports from {place}")
        break
