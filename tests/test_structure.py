"""The architecture rules of docs/contributing.md."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import scmingle

PACKAGE_ROOT = Path(scmingle.__file__).parent
LAYERS = [
    "_data",
    "_io",
    "_validation",
    "_reference",
    "_annotation",
    "_markers",
    "_topics",
    "_clustering",
    "_genome",
    "_stats",
    "_backend",
    "_runtime",
]
REFERENCE_CLASS_MODULE = "scmingle._reference.reference"
SYNTAX_TREES = {
    ".".join(path.relative_to(PACKAGE_ROOT.parent).with_suffix("").parts): ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE_ROOT.rglob("*.py")
}


def get_package(module):
    return module.rpartition(".")[0]


def get_imports(module):
    """Return the modules of scmingle that ``module`` imports from."""
    candidates = set()
    for node in ast.walk(SYNTAX_TREES[module]):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = resolve_name("." * node.level + (node.module or ""), get_package(module))
            candidates |= {source, f"{source}.__init__", *(f"{source}.{alias.name}" for alias in node.names)}
    return candidates & SYNTAX_TREES.keys()


def get_layer_index(module):
    """Return the index in ``LAYERS``, or -1 for the public layer."""
    package = module.split(".")[1]
    return LAYERS.index(package) if package in LAYERS and module != REFERENCE_CLASS_MODULE else -1


def test_imports_follow_layer_order_without_cycles():
    graph = {module: get_imports(module) for module in SYNTAX_TREES}
    upward_imports = [
        (module, imported)
        for module in graph
        for imported in graph[module]
        if get_layer_index(imported) < get_layer_index(module)
    ]
    assert upward_imports == []
    assert len(list(TopologicalSorter(graph).static_order())) == len(SYNTAX_TREES)


def test_only_numba_backend_imports_simd():
    importers = [module for module in SYNTAX_TREES if "scmingle._backend.numba.simd" in get_imports(module)]
    assert set(map(get_package, importers)) == {"scmingle._backend.numba"}


def test_exported_names_are_unique_in_private_packages():
    trees = [tree for module, tree in SYNTAX_TREES.items() if get_layer_index(module) >= 0]
    names = Counter(
        node.name for tree in trees for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []
