"""Builds each Cython source in ext/ into plmx/_ext/."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

COMMON_FLAGS = ["-fno-math-errno", "-fno-trapping-math"]
# Sums must be free to reassociate, or they do not vectorise. NaN and infinity keep their meaning.
FAST_FLAGS = ["-fassociative-math", "-fno-signed-zeros", "-ffp-contract=fast"]
# Extended precision recovers each rounding error, so every operation must round as written.
STRICT_FLAGS = ["-ffp-contract=off"]


class BuildKernels(build_ext):
    def build_extensions(self):
        if self.compiler.compiler_type != "msvc":
            flags = (["-O1", "-g"] if self.debug else ["-O3", "-g0"]) + COMMON_FLAGS
            for extension in self.extensions:
                strict = extension.name.endswith(".extended")
                extension.extra_compile_args = flags + (STRICT_FLAGS if strict else FAST_FLAGS)
        super().build_extensions()


extensions = [
    Extension(
        f"plmx._ext.{source.stem}",
        [source.as_posix()],
        include_dirs=["ext"],
        depends=["ext/dispatch.h"],
    )
    for source in sorted(Path("ext").glob("*.pyx"))
]
if not extensions:
    raise SystemExit("The Cython sources in ext/ are missing.")

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=["ext"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
        },
    ),
    cmdclass={"build_ext": BuildKernels},
    options={"build_ext": {"parallel": 2}},
)
