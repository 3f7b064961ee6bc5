"""The structural rules of docs/architecture.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from shardmill._native.rows import READ_OPTION_SPECS
from shardmill._rows import RowOptions, open_rows

ROOT = Path(__file__).parents[2]
CRATES = sorted((ROOT / "crates").iterdir())


def read_rust_code(path):
    """Returns a file's code without comments and without its unit tests."""
    code = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", path.read_text())[0]
    return re.sub(r"//.*", "", code)


def expand_use_tree(tree):
    """Yields the path of each item in a use declaration, as a tuple."""
    if group := re.search(r"\{([^{}]*)\}", tree):
        prefix = re.search(r"[\w:]*$", tree[: group.start()])
        items = (prefix[0] + item.strip() for item in group[1].split(",") if item.strip())
        yield from expand_use_tree(tree[: prefix.start()] + ",".join(items) + tree[group.end() :])
    else:
        yield from (tuple(item.split()[0].split("::")) for item in tree.split(",") if item.strip())


def find_rust_imports(crate):
    """Maps each module to those that define the items it uses, looking through re-exports."""
    code_by_module = {}
    for path in (crate / "src").rglob("*.rs"):
        parts = path.relative_to(crate / "src").with_suffix("").parts
        if not path.stem.endswith(("tests", "cases", "main")):
            module = parts[:-1] if path.stem in ("lib", "mod") else parts
            code_by_module[module] = read_rust_code(path)
    used_paths = {
        module: [
            path for tree in re.findall(r"\buse ([^;]+);", code) for path in expand_use_tree(tree)
        ]
        for module, code in code_by_module.items()
    }

    macro_modules = {
        name: module
        for module, code in code_by_module.items()
        for name in re.findall(r"macro_rules! (\w+)", code)
    }

    def resolve_path(module, path):
        for index, name in enumerate(path):
            if name in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[name]
            elif (*module, name) in code_by_module:
                module = (*module, name)
            elif name in macro_modules:
                return macro_modules[name]
            elif index == 0:
                return None
            else:
                exports = (used for used in used_paths[module] if used[-1] == name)
                return next((resolve_path(module, used) for used in exports), module)
        return module

    imports = {}
    for module, code in code_by_module.items():
        inline_paths = re.findall(r"\b(?:crate|super)(?:::\w+)+\b(?!::)", code)
        paths = used_paths[module] + [tuple(path.split("::")) for path in inline_paths]
        # `super::*` occurs only in inline modules, where it means this file.
        imports[module] = {resolve_path(module, path) for path in paths if path != ("super", "*")}
        imports[module] -= {None, module}
    return imports


@pytest.mark.parametrize("crate", CRATES, ids=lambda crate: crate.name)
def test_rust_files_have_no_import_cycle(crate):
    imports = find_rust_imports(crate)
    assert set(TopologicalSorter(imports).static_order()) == set(imports)


def test_python_files_have_no_import_cycle():
    paths = set((ROOT / "python").rglob("*.py"))
    imports = {path: set() for path in paths}
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text())):
            if not isinstance(node, ast.ImportFrom) or not node.level:
                continue
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for name in (alias.name for alias in node.names):
                candidates = [base / f"{name}.py", base.with_suffix(".py"), base / "__init__.py"]
                if name != "_native":
                    imports[path].update([file for file in candidates if file in paths][:1])
    assert set(TopologicalSorter(imports).static_order()) == paths


def test_only_storage_layer_accesses_files():
    paths = (path for crate in CRATES for path in (crate / "src").rglob("*.rs"))
    offenders = {
        str(path.relative_to(ROOT / "crates"))
        for path in paths
        if "shardmill-io" not in path.parts
        and not path.stem.endswith("tests")
        and re.search(r"\bfs::", read_rust_code(path))
    }
    # Memory limits come from the kernel's pseudo-files.
    assert offenders == {"shardmill-core/src/memory/limit.rs"}


def test_python_annotates_and_documents_every_read_option():
    names = [spec["name"] for spec in READ_OPTION_SPECS]
    assert list(RowOptions.__annotations__) == [*names, "like", "comm"]
    assert all(f" {name}: " in open_rows.__doc__ for name in RowOptions.__annotations__)
