/* Reductions on the floating types that Rust lacks. Values are packed, and may be unaligned. */

#include <float.h>
#include <stddef.h>
#include <string.h>

typedef void kernel(const char *left, const char *right, char *out, size_t count);

/* These two mirror `Format` and `Formula` in kernels.rs. */
enum format { HALF, QUAD, LONG_DOUBLE };
enum formula { MAX, MIN, SUM, PROD, COMPLEX_SUM, COMPLEX_PROD, MAXLOC, MINLOC };

_Static_assert(sizeof(long double) == 16, "Weft needs a long double that is stored in 16 bytes");

/* `used` bytes of a value are significant. The rest are cleared, so equal results have equal bits. */
#define ACCESS(name, T, used)                                                                      \
    static T load_##name(const char *from) {                                                       \
        T value;                                                                                   \
        memcpy(&value, from, sizeof value);                                                        \
        return value;                                                                              \
    }                                                                                              \
    static void store_##name(char *to, T value) {                                                  \
        memset(to, 0, sizeof value);                                                               \
        memcpy(to, &value, used);                                                                  \
    }

#define EACH(size) for (; count > 0; count--, left += (size), right += (size), out += (size))

#define REAL(name, T, formula, result)                                                             \
    static void name##_##formula(const char *left, const char *right, char *out, size_t count) {   \
        EACH(sizeof(T)) {                                                                          \
            T a = load_##name(left), b = load_##name(right);                                       \
            store_##name(out, result);                                                             \
        }                                                                                          \
    }

#define COMPLEX(name, T, formula, real, imaginary)                                                 \
    static void name##_##formula(const char *left, const char *right, char *out, size_t count) {   \
        EACH(2 * sizeof(T)) {                                                                      \
            T a = load_##name(left), ai = load_##name(left + sizeof(T));                           \
            T b = load_##name(right), bi = load_##name(right + sizeof(T));                         \
            store_##name(out, real);                                                               \
            store_##name(out + sizeof(T), imaginary);                                              \
        }                                                                                          \
    }

#define ARITHMETIC(name, T, used)                                                                  \
    ACCESS(name, T, used)                                                                          \
    REAL(name, T, max, b > a ? b : a)                                                              \
    REAL(name, T, min, b < a ? b : a)                                                              \
    REAL(name, T, sum, a + b)                                                                      \
    REAL(name, T, prod, a * b)                                                                     \
    COMPLEX(name, T, complex_sum, a + b, ai + bi)                                                  \
    COMPLEX(name, T, complex_prod, a * b - ai * bi, a * bi + ai * b)

#define LOCATION(formula, beats)                                                                   \
    static void extended_##formula(const char *left, const char *right, char *out, size_t count) { \
        EACH(sizeof(long double) + sizeof(int)) {                                                  \
            long double a = load_extended(left), b = load_extended(right);                         \
            int i = load_index(left + sizeof a), j = load_index(right + sizeof b);                 \
            int second = b beats a || (b == a && j < i);                                           \
            store_extended(out, second ? b : a);                                                   \
            store_index(out + sizeof a, second ? j : i);                                           \
        }                                                                                          \
    }

#define ROW(name)                                                                                  \
    name##_max, name##_min, name##_sum, name##_prod, name##_complex_sum, name##_complex_prod

ARITHMETIC(extended, long double, LDBL_MANT_DIG == 64 ? 10 : 16)
ACCESS(index, int, sizeof(int))
LOCATION(maxloc, >)
LOCATION(minloc, <)

#ifdef __FLT16_MANT_DIG__
ARITHMETIC(half, _Float16, 2)
#endif

#if LDBL_MANT_DIG != 113 && defined __SIZEOF_FLOAT128__
ARITHMETIC(quad, __float128, 16)
#endif

/* Null if this compiler lacks the format. */
kernel *weft_foreign_kernel(enum format format, enum formula formula) {
    static kernel *const kernels[LONG_DOUBLE + 1][MINLOC + 1] = {
#ifdef __FLT16_MANT_DIG__
        [HALF] = {ROW(half)},
#endif
#if LDBL_MANT_DIG == 113
        [QUAD] = {ROW(extended)},
#elif defined __SIZEOF_FLOAT128__
        [QUAD] = {ROW(quad)},
#endif
        [LONG_DOUBLE] = {ROW(extended), extended_maxloc, extended_minloc},
    };
    return kernels[format][formula];
}
