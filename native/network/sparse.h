// One row times a matrix, leaving out the row's zeros. After a ReLU, half or more of it is zero.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "inline.h"
#include "network/vectors.h"

namespace jaxrl::network::JAXRL_ISA {

// Bit i is set if number i is not zero. `size` is at most 64, and a multiple of the vector's.
JAXRL_INLINE std::uint64_t nonzero_terms(const float* row, int size) {
  std::uint64_t terms = 0;
  for (int i = 0; i < size; i += kVector) {
    terms |= std::uint64_t{nonzero_bits(bits_of(load(row + i)))} << i;
  }
  return terms;
}

// result = the sum of row[i * kStride] * matrix[i], over each bit i of `terms`, and of the old
// result if `adds`. The rows of the matrix are kWidth long.
//
// A narrow result has too few sums to keep the multipliers busy, so with kSets above 1 the terms
// are dealt in turn to that many sets of sums. With 1 they are added in order.
template <int kWidth, int kSets = 1, int kStride = 1>
JAXRL_INLINE void multiply_row(const float* row, std::uint64_t terms, const float* matrix,
                               float* result, bool adds) {
  constexpr int kVectors = std::min(kWidth / kVector, 8 / kSets);
  for (int first = 0; first < kWidth; first += kVectors * kVector) {
    Floats sums[kSets][kVectors]{};
    if (adds) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[0][v] = load(result + first + v * kVector);
    }
    for (std::uint64_t left = terms; left != 0;) {
#pragma GCC unroll 4
      for (int set = 0; set < kSets; ++set) {
        if (left == 0) break;
        const std::size_t term = std::countr_zero(left);
        left &= left - 1;
        const Floats x = repeat(row[term * kStride]);
        const float* const factors = opaque(matrix + term * kWidth + first);
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) {
          sums[set][v] = multiply_add(x, load(factors + v * kVector), sums[set][v]);
        }
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
#pragma GCC unroll 4
      for (int set = 1; set < kSets; ++set) sums[0][v] += sums[set][v];
      store(result + first + v * kVector, sums[0][v]);
    }
  }
}

}  // namespace jaxrl::network::JAXRL_ISA
