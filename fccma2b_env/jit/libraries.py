"""What LLVM does with a function's code.

Numba optimises each function and makes machine code of it, and then does both again inside each
caller. Here a callee is only lowered, and an entry point is optimised once with all its callees.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler

from fccma2b_env.jit import notice

_RECURSION = codegen.RuntimeLinker.PREFIX
_MANGLED = "_ZN"


class _CalleeLibrary(codegen.JITCodeLibrary):
    """Code that only its callers turn into machine code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _EntryLibrary(codegen.JITCodeLibrary):
    """Code that keeps its callees to itself, so that no other of the same name can stand in."""

    def _optimize_final_module(self) -> None:
        recursive = mutually_recursive(self)
        for function in self._final_module.functions:
            is_callee = function.linkage == binding.Linkage.linkonce_odr
            if is_callee and function.name.startswith(_MANGLED):
                function.linkage = "weak_odr" if function.name in recursive else "internal"
        super()._optimize_final_module()


def mutually_recursive(library: Any) -> set[str]:
    """The functions that call each other in a circle, which Numba links by name as they load."""
    names = (variable.name for variable in library._final_module.global_variables)
    return {name.removeprefix(_RECURSION) for name in names if name.startswith(_RECURSION)}


class CalleePipeline(compiler.Compiler):
    """Lowers a function for its callers."""

    def compile_extra(self, function: Any) -> Any:
        self.state.flags.no_compile = True
        self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), function.__qualname__)
        with notice.compiling():
            return super().compile_extra(function)


class EntryPipeline(compiler.Compiler):
    """Makes machine code of a function and its callees."""

    def compile_extra(self, function: Any) -> Any:
        generator = self.state.targetctx.codegen()
        self.state.library = _EntryLibrary(generator, function.__qualname__)
        self.state.library.enable_object_caching()
        with notice.compiling():
            compiled = super().compile_extra(function)
        # A callee keeps its Python constants there, as for printing an array.
        for environment in compiled._find_referenced_environments():
            generator.set_env(environment.env_name, environment)
        return compiled
