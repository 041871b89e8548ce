"""Kernel decorators: serial, free of the GIL, cached, and reproducible."""

from collections.abc import Callable
from typing import Any, cast

import llvmlite.binding as llvm
import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from methylens.runtime.kernel_cache import KernelCache


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with exact floating-point arithmetic."""
    return _compile_kernel(function, fastmath=False)


def vector_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` so that sums may be reordered and vectorised. NaN tests still work.

    The compiler fixes the summation order once for each calling kernel and CPU model.
    """
    return _compile_kernel(function, fastmath={"reassoc", "contract", "nsz"}, forceinline=False)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a few lines that hot loops call into each caller, with exact arithmetic."""
    return _compile_kernel(function, fastmath=False, forceinline=True)


def _compile_kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    # `fastmath` is always explicit: otherwise a kernel inherits it from its first caller.
    dispatcher = numba.njit(
        function, nogil=True, error_model="numpy", pipeline_class=_KernelCompiler, **options
    )
    dispatcher._cache = KernelCache(dispatcher)
    return cast(Function, dispatcher)


class _KernelCompiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


class _KernelLibrary(JITCodeLibrary):
    """Object code whose results do not depend on which other kernels are loaded.

    Numba copies each callee into its caller as a weak symbol and optimises it again, which can
    reorder a sum. The symbol then resolves to the first copy loaded: the callee's own after
    compilation, but the caller's after a cache hit. Internal linkage always selects the caller's.
    """

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr and " reassoc " in str(function):
                function.linkage = llvm.Linkage.internal

    def _get_module_for_linking(self) -> Any:
        # Cached callees are linked from bitcode. Do the same, so the optimiser sees equal input.
        return llvm.parse_bitcode(super()._get_module_for_linking().as_bitcode())
