"""Keeps compiled modules in the build cache, by their content. A clean copy has no bytecode of its own."""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER, source_hash
from types import CodeType
from typing import Any

FOLDER = os.path.join(os.environ.get("AUTOCODE_CACHE", os.devnull), "python")
# Tests replace the file system's functions.
_open, _replace = open, os.replace


def file_for(source: bytes, way: object) -> str:
    """`way` is all that the code depends on besides its source."""
    return os.path.join(FOLDER, source_hash(repr((way, sys.flags.optimize)).encode() + MAGIC_NUMBER + source).hex())


def take(file: str) -> CodeType | None:
    with contextlib.suppress(OSError, EOFError, ValueError), _open(file, "rb") as kept:
        code: CodeType = marshal.loads(kept.read())
        return code
    return None


def keep(file: str, code: CodeType) -> CodeType:
    with contextlib.suppress(OSError):
        with _open(f"{file}.{os.getpid()}", "wb") as part:
            part.write(marshal.dumps(code))
        _replace(f"{file}.{os.getpid()}", file)
    return code


def keep_modules() -> None:
    source_to_code = SourceFileLoader.source_to_code

    def from_the_cache(loader: Any, source: Any, path: Any, *rest: Any, **options: Any) -> CodeType:
        if type(loader) is not SourceFileLoader or not isinstance(source, bytes) or options:
            return source_to_code(loader, source, path, *rest, **options)
        file = file_for(source, path)
        return take(file) or keep(file, source_to_code(loader, source, path, *rest))

    with contextlib.suppress(OSError):
        os.makedirs(FOLDER, exist_ok=True)
        setattr(SourceFileLoader, "source_to_code", from_the_cache)  # noqa: B010


def keep_rewritten_tests(config: Any) -> None:
    """pytest compiles a test file itself, after it has rewritten the assertions."""
    rewrite: Any = sys.modules.get("_pytest.assertion.rewrite")
    if not hasattr(rewrite, "_read_pyc") or not hasattr(rewrite, "_rewrite_test"):
        return
    read_pyc, rewrite_test = rewrite._read_pyc, rewrite._rewrite_test
    way = (sys.modules["_pytest"].__version__, config.getini("enable_assertion_pass_hook"))

    def file_of(path: Any) -> str:
        with _open(path, "rb") as source:
            return file_for(source.read(), (str(path), way))

    def rewrite_and_keep(path: Any, *rest: Any) -> Any:
        made = rewrite_test(path, *rest)
        keep(file_of(path), made[1])
        return made

    rewrite._read_pyc = lambda path, *rest: read_pyc(path, *rest) or take(file_of(path))
    rewrite._rewrite_test = rewrite_and_keep


keep_modules()
