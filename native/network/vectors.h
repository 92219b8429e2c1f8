// The widest vector of the instruction set that a *_simd.cpp file is being compiled for.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace jaxrl::network::JAXRL_ISA {

#if defined(__AVX512F__)
inline constexpr int kVector = 16;
#elif defined(__AVX2__)
inline constexpr int kVector = 8;
#else
inline constexpr int kVector = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kVector)));
using Words = std::int32_t __attribute__((vector_size(4 * kVector)));

// Floats, unlike memcpy, are known to leave pointers and sizes as they were.
using UnalignedFloats = float __attribute__((vector_size(4 * kVector), aligned(4)));

inline Floats load(const float* from) { return *reinterpret_cast<const UnalignedFloats*>(from); }

inline void store(float* to, Floats floats) { *reinterpret_cast<UnalignedFloats*>(to) = floats; }

template <typename Vector>
Vector load_bytes(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

// Stops the compiler from working out addresses ahead, for which it has no registers to spare.
template <typename T>
T* opaque(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

// Into the second-level cache, or with a `kLevel` of 1 the first.
template <int kLevel = 2>
void prefetch(const void* address) {
  __builtin_prefetch(address, 0, 4 - kLevel);
  asm volatile("");  // Otherwise GCC removes any function that does nothing else.
}

inline Words bits_of(Floats floats) { return std::bit_cast<Words>(floats); }

inline Floats repeat(float value) { return value - Floats{}; }

// x, or NaN where y is. A word with every bit set is a NaN.
inline Floats with_nan_of(Floats x, Floats y) {
  return std::bit_cast<Floats>(bits_of(x) | (y != y));  // NOLINT(misc-redundant-expression)
}

// As in JAX, a NaN on either side gives NaN.
inline Floats max(Floats x, Floats y) { return with_nan_of(x < y ? y : x, y); }
inline Floats min(Floats x, Floats y) { return with_nan_of(x > y ? y : x, y); }

inline Floats relu(Floats x) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return _mm256_max_ps(Floats{}, x);  // GCC would take two instructions.
#else
  return x < 0.0F ? Floats{} : x;
#endif
}

inline Floats as_floats(const float* from) { return load(from); }

inline Floats as_floats(const std::uint8_t* from) {
#if defined(__AVX512F__)
  const auto words =
      std::bit_cast<Words>(_mm512_maskz_cvtepu8_epi32(0xFFFF, load_bytes<__m128i>(from)));
#elif defined(__AVX2__)
  const auto words = std::bit_cast<Words>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
#else
  const Words words{from[0], from[1], from[2], from[3]};
#endif
  return __builtin_convertvector(words, Floats);
}

// a * b + c. It is rounded once where the CPU can, so AVX2 and AVX-512 give the same bits.
inline Floats multiply_add(Floats a, Floats b, Floats c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__) && defined(__FMA__)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  for (int i = 0; i < kVector; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
#else
  return a * b + c;
#endif
}

// Bit i is set if word i is not zero.
inline std::uint32_t nonzero_bits(Words words) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask(std::bit_cast<__m512i>(words), std::bit_cast<__m512i>(words));
#elif defined(__AVX2__)
  return _mm256_movemask_ps(std::bit_cast<Floats>(words != 0));
#else
  const Words bits = (words != 0) & Words{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

}  // namespace jaxrl::network::JAXRL_ISA
