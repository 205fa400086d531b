"""Builds each Cython source in ext/ into plmx/_ext/."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Sums must be free to reassociate, or they do not vectorise. NaN and infinity keep their meaning.
GNU_FLAGS = [
    "-O3",
    "-g0",
    "-fassociative-math",
    "-fno-math-errno",
    "-fno-signed-zeros",
    "-fno-trapping-math",
    "-ffp-contract=fast",
]


class BuildKernels(build_ext):
    def build_extensions(self):
        if self.compiler.compiler_type != "msvc":
            for extension in self.extensions:
                extension.extra_compile_args = GNU_FLAGS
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
