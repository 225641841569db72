"""All that touches Numba's internals or emits LLVM code."""
