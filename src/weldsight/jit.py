"""Numba compilation of pixel kernels, with a disk cache that cannot go stale.

Numba validates a cached kernel against the kernel's own source file only, although the machine code
also contains the kernels and constants that it imports. So the names of the cache files here carry
a digest of the module and of all that it imports from this package.

This module uses internals of `numba.core.caching` and `Dispatcher`, so Numba's version is capped.
"""

import hashlib
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache

_NJIT_OPTIONS: dict[str, Any] = {
    "nogil": True,
    # All flags except those that assume finite values: NaN marks a missing measurement.
    "fastmath": {"contract", "reassoc", "arcp", "nsz", "afn"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_SOURCE_ROOT = Path(__file__).parents[1]
# Parsing each module's syntax tree would add a tenth of a second to every command.
_IMPORT_PATTERN = re.compile(r"^from (weldsight[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def jit_compile[Function: Callable[..., object]](function: Function) -> Function:
    """Compile `function` on its first call, without the GIL, and cache the machine code on disk."""
    kernel: Any = numba.njit(function, **_NJIT_OPTIONS)
    with suppress(RuntimeError):  # A read-only install may have no writable cache directory.
        kernel._cache = _KernelCache(function)
    _disable_literal_specialization(kernel)
    return cast(Function, kernel)


def _disable_literal_specialization(kernel: Any) -> None:
    """Stop Numba from compiling `kernel` again for each constant that another kernel passes.

    This shortens the first run of `weldsight track` by a fifth.
    """
    get_call_template = kernel.get_call_template
    kernel.get_call_template = lambda argument_types, keyword_types: get_call_template(
        tuple(map(numba.types.unliteral, argument_types)), keyword_types
    )


class _KernelCacheImpl(CompileResultCacheImpl):
    def __init__(self, function: Callable[..., object]) -> None:
        self.source_path = Path(inspect.getfile(function))
        self.digest = _compute_source_digest(self.source_path)
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{self.digest}"


class _KernelCache(FunctionCache):
    _impl_class = _KernelCacheImpl

    def save_overload(self, signature: object, compile_result: object) -> None:
        """Save a compiled kernel, and delete the files of its module's earlier versions."""
        super().save_overload(signature, compile_result)
        for path in Path(self.cache_path).glob(f"{self._impl.source_path.stem}.*.nb[ic]"):
            if self._impl.digest not in path.name:
                path.unlink(missing_ok=True)


@cache
def _compute_source_digest(module_path: Path) -> str:
    """Hash the module at `module_path`, and all modules of this package that it imports."""
    digest_by_path: dict[Path, bytes] = {}
    pending_paths = [module_path]
    while pending_paths:
        path = pending_paths.pop()
        if path not in digest_by_path:
            digest_by_path[path], imported_paths = _scan_module(path)
            pending_paths += imported_paths
    return hashlib.sha256(b"".join(sorted(digest_by_path.values()))).hexdigest()[:16]


@cache
def _scan_module(path: Path) -> tuple[bytes, list[Path]]:
    """Return the digest of a source file, and the package's files that it imports at top level."""
    source = path.read_bytes()
    imported_paths = []
    for module, names in _IMPORT_PATTERN.findall(source.decode()):
        stem = _SOURCE_ROOT.joinpath(*module.split("."))
        if not stem.is_dir():
            imported_paths.append(stem.with_suffix(".py"))
            continue
        candidates = (stem / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", names)])
        imported_paths += filter(Path.is_file, candidates)
    return hashlib.sha256(source).digest(), imported_paths
