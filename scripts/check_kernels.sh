#!/usr/bin/env bash
# Build the kernels in a copy of the project under build/, and run their tests there.
#
# Usage: check_kernels.sh PYTHON MODE [pytest arguments, in place of the kernels' tests]
#   sanitize  gcc, under AddressSanitizer and UBSan
#   clang     clang, or the compiler that CLANG names
#   plain-c   the branch of ext/dispatch.h that MSVC takes
#   old-cpu   the usual build, on an emulated x86-64 CPU without AVX. Needs qemu-user
set -euo pipefail
python=$1 mode=$2
shift 2
cd "$(dirname "$0")/.."

# What is compiled stays, and file times are kept, so that only changed kernels are built again.
copy=build/$mode${CLANG:+-$(basename "$CLANG")}
mkdir -p "$copy"
rm -rf "$copy"/{ext,plmx,tests}
tar -c --exclude='*.so' --exclude=__pycache__ \
    ext plmx tests conftest.py setup.py pyproject.toml README.md LICENSE | tar -x -C "$copy"
cd "$copy"

build=() run=()
case $mode in
sanitize)
    checks="-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    export CC=gcc CFLAGS="$checks -fno-omit-frame-pointer -DPLMX_NO_DISPATCH"
    build=(--debug)
    # Python's own allocator would hide small blocks, and Python frees little at exit.
    run=(env LD_PRELOAD="$(gcc -print-file-name=libasan.so)" PYTHONMALLOC=malloc
        ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1)
    ;;
clang) export CC=${CLANG:-clang} ;;
plain-c) export CFLAGS="-DPLMX_NO_DISPATCH -DPLMX_PLAIN_C" ;;
old-cpu) run=(env OPENBLAS_CORETYPE=Nehalem qemu-x86_64 -cpu Nehalem) ;;
*) echo "There is no mode $mode." >&2 && exit 2 ;;
esac
"$python" setup.py --quiet build_ext --inplace "${build[@]}"

if [ $# = 0 ] && [ "$mode" = old-cpu ]; then
    # Emulation is too slow for more. These call every kernel, and fit every estimator.
    set -- tests/bases tests/kernels
elif [ $# = 0 ]; then
    set -- tests/bases tests/kernels tests/summaries \
        $(grep -rl --include='test_*.py' --exclude-dir={bases,kernels,summaries} 'plmx\._ext' tests)
fi
# A sanitizer writes its report to the file descriptor, and then ends the process.
"${run[@]}" "$python" -m pytest --quiet --capture=sys "$@"
