/* Run-time CPU dispatch, and the bit casts that Cython cannot spell. */
#ifndef PLMX_DISPATCH_H
#define PLMX_DISPATCH_H

#include <stdint.h>
#include <string.h>

/* A function that returns `dispatched` is compiled once for each instruction set, and the loader
   picks one. That needs ifunc, so other platforms get the baseline build. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(PLMX_NO_DISPATCH)
#  if !defined(__clang__) && __GNUC__ >= 12
#    define PLMX_CLONES target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")
#  elif (defined(__clang__) && __clang_major__ >= 14) || (!defined(__clang__) && __GNUC__ >= 6)
#    define PLMX_CLONES target_clones("avx512f", "avx2", "default")
#  endif
#endif

#ifdef PLMX_CLONES
#  define dispatched __attribute__((PLMX_CLONES)) void
#else
#  define dispatched void
#endif

/* A helper gets its caller's instruction set only if it is inlined. */
#if defined(__GNUC__)
#  define inlined __attribute__((always_inline)) void
#  define inlined_double __attribute__((always_inline)) double
#else
#  define inlined void
#  define inlined_double double
#endif

static inline uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
