"""Watches the imports of every Python process of a test command. It imports little itself, so that none starts slowly.

It attaches our reporter to a test runner as that is imported, and notices an installed copy of the project's own code.
`src/proof/command_hooks/mod.rs` describes the folder that this lies in.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HOOKS = os.path.dirname(os.path.abspath(__file__))
WATCH = os.path.dirname(HOOKS)
ADAPTERS = {"_pytest.config": "autocode_pytest", "unittest": "autocode_unittest"}
TASK_RUNNERS = {"tox", "nox"}
# A replay starts where this process did, and with the same variables.
FIRST_FOLDER = os.getcwd()
FIRST_ENVIRONMENT = dict(os.environ)

with open(os.path.join(WATCH, "own-modules"), "rb") as _file:
    _words = os.fsdecode(_file.read()).split("\0")
# The file or folder of each module that the project offers for import.
OWN_MODULES = dict(zip(_words[::2], _words[1::2]))


def content(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def note_stale_files(own: str, origin: str) -> None:
    """Lists the files of the project's module `own` that the installed copy at `origin` does not have as they are."""
    pairs = [(own, origin)]
    if os.path.isdir(own):
        files = [os.path.join(folder, name) for folder, _, names in os.walk(own) for name in names]
        pairs = [(file, os.path.dirname(origin) + file[len(own) :]) for file in files if file.endswith(".py")]
    stale = [file + "\0" for file, installed in pairs if content(file) != content(installed)]
    with open(os.path.join(WATCH, "stale"), "ab") as notes:
        notes.write(os.fsencode("".join(stale)))


def run_other_sitecustomize() -> None:
    from importlib.machinery import PathFinder

    other = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if os.path.abspath(entry) != HOOKS])
    if other and other.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module_from_spec(other)
        other.loader.exec_module(sys.modules["sitecustomize"])


def load_hook(name: str) -> Any:
    """Loads one of our modules as `autocode_start.py` has loaded this one."""
    if name not in sys.modules:
        sys.modules[name] = type(sys)(name)
        source = content(os.path.join(HOOKS, f"{name}.py")) or b""
        exec(compile(source, "<autocode>", "exec"), vars(sys.modules[name]))
    return sys.modules[name]


def watch_children() -> None:
    """A task runner such as tox gives its commands only the variables that it knows, and the hooks need theirs."""
    popen = __import__("subprocess").Popen
    start = popen.__init__

    def start_watched(self: Any, *arguments: Any, **options: Any) -> None:
        given = options.get("env")
        if given is not None and "AUTOCODE_WATCH" in os.environ and "AUTOCODE_WATCH" not in given:
            search_path = os.pathsep.join(filter(None, [HOOKS, given.get("PYTHONPATH")]))
            ours = {name: value for name, value in os.environ.items() if name.startswith("AUTOCODE_")}
            options["env"] = {**given, **ours, "PYTHONPATH": search_path}
        start(self, *arguments, **options)

    popen.__init__ = start_watched


def attach_after_loading(loader: Any, adapter: str | None) -> None:
    load = loader.exec_module

    def load_and_attach(module: Any) -> None:
        load(module)
        if adapter is None:
            watch_children()
        # A test may be the first to import a runner, when a call is already under way.
        elif "AUTOCODE_WATCH" in os.environ:
            load_hook("autocode_compiled")
            load_hook("autocode_report")
            load_hook("autocode_mutants")
            load_hook(adapter).attach(module)

    loader.exec_module = load_and_attach


class Finder:
    """It finds nothing itself, and only looks at what the other finders find."""

    def __init__(self) -> None:
        self.seen: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        is_a_runner = name in ADAPTERS or name in TASK_RUNNERS
        if name in self.seen or not (is_a_runner or name in OWN_MODULES):
            return None
        self.seen.add(name)
        finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec and is_a_runner:
            self.seen.discard(name)
            attach_after_loading(spec.loader, ADAPTERS.get(name))
        elif spec and spec.origin and ("/site-packages/" in spec.origin or "/dist-packages/" in spec.origin):
            note_stale_files(OWN_MODULES[name], spec.origin)
        return spec


sys.meta_path.insert(0, Finder())
