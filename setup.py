"""Builds libirisdex with CMake, installs it inside the package and links the extensions to it."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = Path("src/irisdex")
INCLUDE = Path("csrc/include")


def version() -> str:
    header = (INCLUDE / "irisdex.h").read_text(encoding="utf-8")
    return str(re.findall(r'#define IRISDEX_VERSION "(.+)"', header)[0])


def extension(source: Path) -> Extension:
    origin = "@loader_path" if sys.platform == "darwin" else "$ORIGIN"
    unix = sys.platform != "win32"  # Windows looks for a DLL beside the extension.
    return Extension(
        f"irisdex.{source.stem}",
        [source.as_posix()],
        depends=[header.as_posix() for header in INCLUDE.glob("*.h")],
        include_dirs=[str(INCLUDE)],
        libraries=["irisdex"],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
        extra_compile_args=["-O2", "-g0"] if unix else [],
        extra_link_args=[f"-Wl,-rpath,{origin}/lib"] if unix else [],
    )


class BuildWithLibrary(build_ext):
    def run(self) -> None:
        package = PACKAGE if self.inplace else Path(self.build_lib, "irisdex")
        self.install_library(package.resolve())
        self.library_dirs.insert(0, str(package / "lib"))
        for module in self.extensions:
            (translated,) = cythonize(
                module, build_dir=self.build_temp, include_path=["src"], language_level=3
            )
            module.sources = translated.sources
        super().run()

    def build_extensions(self) -> None:
        # Some Pythons add their own folder, where another libirisdex would come before ours.
        if linker := getattr(self.compiler, "linker_so", None):
            linker[:] = [word for word in linker if not word.startswith("-Wl,-rpath,")]
        super().build_extensions()

    def install_library(self, prefix: Path) -> None:
        settings = {
            "CMAKE_BUILD_TYPE": "Release",
            # An isolated build has its own ninja, so the one in CMake's cache may be gone.
            "CMAKE_MAKE_PROGRAM": shutil.which("ninja") or "ninja",
            "CMAKE_INSTALL_PREFIX": prefix,
            "CMAKE_INSTALL_LIBDIR": "lib",
            "CMAKE_INSTALL_BINDIR": ".",
            "CMAKE_INSTALL_MESSAGE": "NEVER",
        }
        if sysconfig.get_platform().startswith("win"):
            settings["CMAKE_C_COMPILER"] = os.environ.get("CC", "clang")
        folder = str(Path(self.build_temp, "libirisdex"))
        definitions = [f"-D{name}={value}" for name, value in settings.items()]
        subprocess.run(
            ["cmake", "-S", "csrc", "-B", folder, "-GNinja", "--log-level=WARNING", *definitions],
            check=True,
        )
        subprocess.run(["cmake", "--build", folder, "--target", "install"], check=True)


setup(
    version=version(),
    ext_modules=[extension(source) for source in sorted(PACKAGE.glob("*.pyx"))],
    cmdclass={"build_ext": BuildWithLibrary},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
