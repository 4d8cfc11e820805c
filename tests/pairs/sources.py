"""Downloads releases and installs their dependencies: one class for each registry."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from shell import run


def unpack(archive: Path, tree: Path) -> None:
    run(tree, "tar", "--extract", "--no-same-owner", "--touch", "--strip-components=1", "--file", archive)


@dataclass
class Source:
    pair: dict
    home: Path
    # Lines for .gitignore: the dependencies, and what a run of the tests leaves behind.
    ignored = ()

    def fetch(self, version: str, scratch: Path, tree: Path) -> None:
        """Puts a release in the empty folder `tree`."""
        raise NotImplementedError

    def install(self, repo: Path) -> None:
        """Installs the dependencies of the newer release."""

    def env(self) -> dict[str, str]:
        return {}


class PyPI(Source):
    ignored = (".venv/", "*.egg-info/", "__pycache__/", ".pytest_cache/", ".coverage", "htmlcov/")

    def fetch(self, version, scratch, tree):
        name, venv = self.pair["package"], self.home / "repo/.venv"
        if not venv.exists():
            run(self.home, "python3", "-m", "venv", venv)
        run(scratch, venv / "bin/pip", "download", "--no-deps", "--no-binary", name, f"{name}=={version}")
        unpack(next(scratch.glob("*.tar.gz")), tree)

    def install(self, repo):
        editable = ["--editable", "."] if (repo / "src").is_dir() else []
        if wanted := self.pair.get("needs", []) + editable:
            run(repo, ".venv/bin/pip", "install", *wanted)


class Crates(Source):
    ignored = ("/target/", "!Cargo.lock")

    def fetch(self, version, scratch, tree):
        # Cargo downloads a crate only for something that depends on it. `[workspace]` keeps both out of our package.
        name = self.pair["package"]
        (scratch / "Cargo.toml").write_text(
            'package = { name = "scratch", edition = "2021" }\n'
            'lib = { path = "none.rs" }\n'
            f'dependencies = {{ {name} = "={version}" }}\n'
            "[workspace]\n"
        )
        run(scratch, "cargo", "fetch", env=self.env())
        unpack(next(self.home.glob(f"cargo/registry/cache/*/{name}-{version}.crate")), tree)
        with (tree / "Cargo.toml").open("a") as manifest:
            manifest.write("\n[workspace]\n")
        run(tree, "cargo", "fetch", env=self.env())

    def env(self):
        return {"CARGO_HOME": str(self.home / "cargo")}


class Npm(Source):
    ignored = ("node_modules/",)

    def fetch(self, version, scratch, tree):
        run(scratch, "npm", "pack", f"{self.pair['package']}@{version}")
        unpack(next(scratch.glob("*.tgz")), tree)
        # Its other scripts and packages lint it, check its types and publish it.
        manifest = json.loads((tree / "package.json").read_text())
        manifest["scripts"] = {"test": self.pair["script"]}
        manifest["devDependencies"] = dict(need.rsplit("@", 1) for need in self.pair.get("needs", []))
        (tree / "package.json").write_text(json.dumps(manifest, indent=2) + "\n")

    def install(self, repo):
        run(repo, "npm", "install", "--include=dev", "--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund")


class Debian(Source):
    """Go modules that have no dependencies."""

    def fetch(self, version, scratch, tree):
        run(scratch, "apt-get", "download", f"{self.pair['package']}={version}-*")
        run(scratch, "dpkg-deb", "--extract", next(scratch.glob("*.deb")), ".")
        module = self.pair["module"]
        shutil.copytree(scratch / "usr/share/gocode/src" / module, tree, dirs_exist_ok=True)
        if not (tree / "go.mod").exists():
            run(tree, "go", "mod", "init", module)


SOURCES = {"pypi": PyPI, "crates": Crates, "npm": Npm, "debian": Debian}
