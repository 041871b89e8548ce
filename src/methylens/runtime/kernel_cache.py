"""A content-addressed disk cache of compiled kernels, with one checksummed file an entry.

Numba's own cache is keyed on file paths, keeps a caller after its callee in another file has
changed, raises on a damaged file, and has an index that concurrent processes overwrite.
"""

import contextlib
import hashlib
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.extending import is_jitted

from methylens.runtime.atomic import write_atomically
from methylens.runtime.cache import get_cache_directory

# Increment when `jit.py` changes the code that it generates.
CACHE_VERSION = 1
CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):
    """Numba's cache interface. A missing, damaged or unwritable entry is a cache miss."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher
        self._directory = get_cache_directory("kernels")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Cached code needs only the memory allocator, not the registries that `refresh` imports.
        rtsys.initialize(target_context)
        try:
            content = self._get_path(sig).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:
            return  # The code contains addresses that are valid in this process only.
        path, payload = self._get_path(sig), dumps(cres._reduce())
        with contextlib.suppress(OSError), write_atomically(path) as temporary_path:
            temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)

    def _get_path(self, signature: Any) -> Path:
        key = (
            (CACHE_VERSION, sys.implementation.cache_tag, numba.__version__, np.__version__),
            (numba.config.BOUNDSCHECK, self._dispatcher.targetctx.codegen().magic_tuple()),
            str(signature),
            [_describe_type(argument) for argument in getattr(signature, "args", signature)],
            _describe_value(self._dispatcher, set()),
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        return self._directory / f"{self._dispatcher.__name__}-{digest}.nbc"


def _describe_type(numba_type: Any) -> Any:
    """The classes of the named tuples in an argument type, whose name omits their fields."""
    if not isinstance(numba_type, numba.types.BaseTuple):
        return None
    tuple_class = getattr(numba_type, "instance_class", None)
    return _describe_value(tuple_class, set()), [_describe_type(item) for item in numba_type]


def _describe_value(value: Any, visited: set[FunctionType]) -> Any:
    """All that compilation reads from a kernel or a global, without paths or line numbers."""
    if is_jitted(value):
        options = value.targetoptions
        flags = bool(options.get("fastmath")), options.get("forceinline")
        return flags, _describe_function(value.py_func, visited)
    if isinstance(definition := getattr(value, "_defn", None), FunctionType):  # An intrinsic.
        return _describe_function(definition, visited)
    match value:
        case CodeType():
            arguments = value.co_varnames[: value.co_argcount]
            constants = _describe_value(value.co_consts, visited)
            return value.co_code, value.co_names, arguments, constants
        case tuple():
            return [_describe_value(item, visited) for item in (type(value), *value)]
        case np.ndarray():
            return value.dtype.str, value.shape, value.tobytes()
        case ModuleType():
            return value.__name__
        case _ if callable(value) and hasattr(value, "__name__"):
            module_name = getattr(value, "__module__", None)
            return module_name, value.__name__, getattr(value, "_fields", None)
    return repr(value)


def _describe_function(function: FunctionType, visited: set[FunctionType]) -> Any:
    name = function.__module__, function.__qualname__
    if function in visited:
        return name
    visited.add(function)
    names = sorted(set(_iterate_names(function.__code__)))
    referenced = [function.__globals__[name] for name in names if name in function.__globals__]
    # A kernel may also read `module.CONSTANT` or call `module.kernel`.
    package = function.__module__.partition(".")[0]
    for module in [value for value in referenced if isinstance(value, ModuleType)]:
        if module.__name__.partition(".")[0] == package:
            referenced += [vars(module)[name] for name in names if name in vars(module)]
    referenced += [cell.cell_contents for cell in function.__closure__ or ()]
    return name, _describe_value((function.__code__, function.__defaults__, *referenced), visited)


def _iterate_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_names(constant)
