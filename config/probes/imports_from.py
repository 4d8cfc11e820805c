"""Prints how this interpreter imports code from a folder that the given file lists: as a copy, or through a link."""

import json
import os
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlparse


def places() -> Iterator[tuple[str, Path]]:
    yield from (("link", Path(entry)) for entry in sys.path if entry and "site-packages" not in entry)
    for distribution in metadata.distributions():
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if "dir_info" in origin:
            yield "link" if origin["dir_info"].get("editable") else "copy", Path(unquote(urlparse(origin["url"]).path))


roots = [os.fsdecode(root) for root in Path(sys.argv[1]).read_bytes().split(b"\0")]
for how, place in places():
    if any(place.resolve().is_relative_to(root) for root in roots) and not place.is_relative_to(sys.base_prefix):
        print(how, place)
