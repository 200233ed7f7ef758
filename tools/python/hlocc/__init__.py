"""Compiles JAX functions with hlocc, and calls libraries that it has compiled.

To run a whole JAX program on hlocc, set JAX_PLATFORMS=hlocc instead; it need not import this.
"""

from hlocc._compile import Compiled, compile
from hlocc._library import Function, load

__all__ = ["Compiled", "Function", "compile", "load"]
