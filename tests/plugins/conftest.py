import importlib
import sys
import tomllib

import pytest

from tests.doc_blocks import blocks


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of installed packages, which this process and its children search."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    yield folder
    for module in folder.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture
def install(site):
    """Lay a package of one module down as pip would. Returns the folder of its metadata."""

    def install(package, source, groups):
        module = package.replace("-", "_")
        (site / f"{module}.py").write_text(source)
        info = site / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        sections = (
            f"[{group}]\n" + "".join(f"{n} = {v}\n" for n, v in names.items()) for group, names in groups.items()
        )
        (info / "entry_points.txt").write_text("\n".join(sections))
        importlib.invalidate_caches()
        return info

    return install


@pytest.fixture
def guide_plugin(install, tmp_path, monkeypatch, photos):
    """The manual's plugin, installed, in a working folder with its YAML file and `photos/`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").symlink_to(photos)
    (tmp_path / "plugin.yaml").write_text(blocks("plugins.md", "yaml")[0])
    project = tomllib.loads(blocks("plugins.md", "toml")[0])["project"]
    return install(project["name"], blocks("plugins.md")[0], project["entry-points"])
