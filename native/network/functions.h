// Functions of a vector, within a few units in the last place. Each gives NaN for NaN.
#pragma once

#include <cmath>

#include "network/vectors.h"

namespace jaxrl::network::JAXRL_ISA {

inline Floats abs(Floats x) { return std::bit_cast<Floats>(bits_of(x) & INT32_MAX); }

inline Floats sqrt(Floats x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xFFFF, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#else
  for (int i = 0; i < kVector; ++i) x[i] = std::sqrt(x[i]);
  return x;
#endif
}

// The highest power comes first.
template <typename... Terms>
Floats polynomial(Floats x, float first, Terms... others) {
  Floats sum = repeat(first);
  ((sum = multiply_add(sum, x, repeat(others))), ...);
  return sum;
}

inline Floats power_of_two(Words n) { return std::bit_cast<Floats>((n + 127) << 23); }

// exp(r) - 1, for the small r that leaves x = n ln 2 + r.
inline Floats expm1_of_rest(Floats x, Words n) {
  constexpr float kLn2High = 0.693359375F;  // So few bits that n times it is exact.
  constexpr float kLn2Low = -2.12194440e-4F;
  const Floats whole = __builtin_convertvector(n, Floats);
  const Floats r = x - whole * kLn2High - whole * kLn2Low;
  return r * polynomial(r, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F);
}

inline constexpr float kLog2E = 1.44269504F;

// exp(x) - 1 for x <= 0, which is 2^n (exp(r) - 1) + 2^n - 1. Alone here, it drops a NaN.
inline Floats expm1_of_negative(Floats x) {
  x = x > -20.0F ? x : repeat(-20.0F);  // Below this, the result rounds to -1.
  const Words n = __builtin_convertvector(x * kLog2E - 0.5F, Words);
  const Floats power = power_of_two(n);
  return multiply_add(power, expm1_of_rest(x, n), power - 1.0F);
}

// As in XLA, a result below the least normal float is 0. A CPU is very slow on such numbers.
inline Floats exp(Floats x) {
  constexpr float kLeast = -87.3F, kMost = 89.0F;
  const Floats held = x > kLeast ? (x < kMost ? x : repeat(kMost)) : repeat(kLeast);
  const Words n = __builtin_convertvector(held * kLog2E + 128.5F, Words) - 128;
  // In two factors, since 2^128 is not a float.
  const Floats result =
      (expm1_of_rest(held, n) + 1.0F) * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
  return with_nan_of(x > kLeast ? result : Floats{}, x);
}

inline Floats elu(Floats x) { return x < 0.0F ? expm1_of_negative(x < 0.0F ? x : Floats{}) : x; }

inline Floats logistic(Floats x) { return 1.0F / (1.0F + exp(-x)); }

inline Floats tanh(Floats x) {
  const Floats m = expm1_of_negative(-2.0F * abs(x));
  const Floats size = m / (-2.0F - m);
  return with_nan_of(x < 0.0F ? -size : size, x);
}

// With the Chebyshev fit of Numerical Recipes (Press et al. 1992, section 6.2). Far out, where the
// result is tiny, the rounding of x squared costs a few more digits.
inline Floats erfc(Floats x) {
  const Floats t = 1.0F / (1.0F + 0.5F * abs(x));
  const Floats fit =
      polynomial(t, 0.17087277F, -0.82215223F, 1.48851587F, -1.13520398F, 0.27886807F, -0.18628806F,
                 0.09678418F, 0.37409196F, 1.00002368F, -1.26551223F);
  const Floats tail = t * exp(multiply_add(x, -x, fit));
  return x < 0.0F ? 2.0F - tail : tail;
}

// Near 0, where 1 - erfc(x) would lose its digits, this is Taylor's series.
inline Floats erf(Floats x) {
  constexpr float kTwoOverRootPi = 1.12837917F;
  const Floats series = polynomial(x * x, 1.0F / 9360, -1.0F / 1320, 1.0F / 216, -1.0F / 42,
                                   1.0F / 10, -1.0F / 3, 1.0F);
  return abs(x) < 0.6F ? kTwoOverRootPi * x * series : 1.0F - erfc(x);
}

}  // namespace jaxrl::network::JAXRL_ISA
