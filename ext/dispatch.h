/* Run-time CPU dispatch, a vector type, and the bit casts that Cython cannot spell. */
#ifndef PLMX_DISPATCH_H
#define PLMX_DISPATCH_H

#include <stdint.h>
#include <string.h>

/* A function that returns `dispatched` is compiled once for each instruction set, and the loader
   picks one. That needs ifunc, so other platforms get the baseline build. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(PLMX_NO_DISPATCH)
#  if __clang_major__ >= 19 || (!defined(__clang__) && __GNUC__ >= 12)
#    define PLMX_CLONES target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")
#  elif __clang_major__ >= 14 || (!defined(__clang__) && __GNUC__ >= 6)
/* These can test one feature a clone. "fma" brings AVX with it, whereas "avx2" has no FMA. */
#    define PLMX_CLONES target_clones("avx512f", "fma", "default")
#  endif
#endif

#ifdef PLMX_CLONES
#  define dispatched __attribute__((PLMX_CLONES)) void
#else
#  define dispatched void
#endif

/* A helper gets its caller's instruction set only if it is `inlined`. A `quad` is four doubles,
   for the short loops that compilers vectorise the wrong way round. Only macros may take a quad:
   clang refuses to pass one from a dispatched function to another, even one that is inlined.
   The second branch is MSVC's, and PLMX_PLAIN_C lets other compilers test it. */
#if defined(__GNUC__) && !defined(PLMX_PLAIN_C)
#  define inlined __attribute__((always_inline)) void
#  define prefetch(address) __builtin_prefetch(address, 1)
typedef double quad __attribute__((vector_size(32), aligned(8), may_alias));
#  define plus_times(total, factor, terms) ((total) + (factor) * (terms))
#  define plus_products(total, first, second) ((total) + (first) * (second))
#  define zero_quad() ((quad) {0.0, 0.0, 0.0, 0.0})
#  define sum_of(terms) (((terms)[0] + (terms)[2]) + ((terms)[1] + (terms)[3]))
#else
#  define inlined void
#  define prefetch(address) ((void) 0)
typedef struct { double at[4]; } quad;
static inline quad plus_times(quad total, double factor, quad terms) {
    for (int i = 0; i < 4; i++) total.at[i] += factor * terms.at[i];
    return total;
}
static inline quad plus_products(quad total, quad first, quad second) {
    for (int i = 0; i < 4; i++) total.at[i] += first.at[i] * second.at[i];
    return total;
}
static inline quad zero_quad(void) {
    quad zero = {{0.0, 0.0, 0.0, 0.0}};
    return zero;
}
#  define sum_of(terms) (((terms).at[0] + (terms).at[2]) + ((terms).at[1] + (terms).at[3]))
#endif
#define load_quad(address) (*(const quad*) (address))
#define store_quad(address, value) (*(quad*) (address) = (value))
#define add_quad(at, factor, terms) store_quad(at, plus_times(load_quad(at), factor, terms))

/* Tells AddressSanitizer that some allocated bytes are only padding. */
#ifdef __SANITIZE_ADDRESS__
#  include <sanitizer/asan_interface.h>
#  define mark_padding(address, size) ASAN_POISON_MEMORY_REGION(address, size)
#else
#  define mark_padding(address, size) ((void) 0)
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
