"""Where this installation keeps the C library, for programs that build against it."""

import sys
from pathlib import Path

__all__ = [
    "cflags",
    "cmake_dir",
    "include_dir",
    "library",
    "library_dir",
    "libs",
    "pkgconfig_dir",
]

_PREFIX = Path(__file__).resolve().parent


def include_dir() -> Path:
    """The folder that holds `irisdex.h`."""
    return _PREFIX / "include"


def library_dir() -> Path:
    """The folder that the linker needs."""
    return _PREFIX / "lib"


def library() -> Path:
    """The shared library itself, to load at run time or to copy beside a program."""
    if sys.platform == "win32":
        return _PREFIX / "irisdex.dll"
    return library_dir() / ("libirisdex.0.dylib" if sys.platform == "darwin" else "libirisdex.so.0")


def pkgconfig_dir() -> Path:
    """The folder to put in `PKG_CONFIG_PATH`."""
    return library_dir() / "pkgconfig"


def cmake_dir() -> Path:
    """The value of `irisdex_DIR` for `find_package(irisdex)`."""
    return library_dir() / "cmake" / "irisdex"


def cflags() -> list[str]:
    """Compiler flags for GCC or Clang."""
    return [f"-I{include_dir()}"]


def libs() -> list[str]:
    """Linker flags for GCC or Clang. Except on Windows, the program then finds the library."""
    rpath = [] if sys.platform == "win32" else [f"-Wl,-rpath,{library_dir()}"]
    return [f"-L{library_dir()}", "-lirisdex", *rpath]
