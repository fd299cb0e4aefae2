"""The package's public names, and its installation."""

import ast
import configparser
import importlib
from pathlib import Path

import gmpitch


def test_type_checkers_see_exactly_the_lazy_exports():
    statements = ast.walk(ast.parse(Path(gmpitch.__file__).read_text()))
    imports = [node for node in statements if isinstance(node, ast.ImportFrom) and node.module.startswith("gmpitch")]
    declared = {
        alias.name: getattr(importlib.import_module(node.module), alias.name)
        for node in imports
        for alias in node.names
    }
    assert declared == {name: getattr(gmpitch, name) for name in gmpitch.__all__}


def test_every_subpackage_is_installed():
    root = Path(__file__).parents[1]
    configuration = configparser.ConfigParser()
    configuration.read(root / "setup.cfg")
    packages = {".".join(path.parent.relative_to(root).parts) for path in root.glob("gmpitch/**/*.py")}
    assert packages <= set(configuration["options"]["packages"].split())
