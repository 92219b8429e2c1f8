// Patches times weights, a chunk at a time, in tiles that fit the registers.
//
// Every sum takes its terms in the order of the patch. A term is left out where all of a tile's
// patches hold zero, which changes no sum, and after a ReLU saves much of the work. Where that is
// quicker, a tile is one patch.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "network/layer.h"
#include "network/sparse.h"
#include "network/vectors.h"

namespace jaxrl::network::JAXRL_ISA {

// A chunk of a patch, and room for its last piece to run over.
inline constexpr int kPatchStride = kChunk + kPiece;

// There must be at least one term. The weights that lie `ahead` of those in use are prefetched.
template <int kRows, int kVectors, int kPanel>
void multiply_tile(const float* patches, std::uint64_t terms, const float* weights,
                   std::size_t ahead, float* results, std::size_t stride) {
  Floats sums[kRows][kVectors];
  float* at = results;
#pragma GCC unroll 16
  for (int row = 0; row < kRows; ++row, at = opaque(at + stride)) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[row][v] = load(at + v * kVector);
  }
  do {
    const std::size_t term = std::countr_zero(terms);
    const float* const row_of_weights = opaque(weights + term * kPanel);
    if constexpr (kPanel == kChunk) prefetch(row_of_weights + ahead);
    Floats factors[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) factors[v] = load(row_of_weights + v * kVector);
    const float* const column = opaque(patches + term);
#pragma GCC unroll 16
    for (int row = 0; row < kRows; ++row) {
      const Floats x = repeat(column[row * kPatchStride]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[row][v] = multiply_add(x, factors[v], sums[row][v]);
    }
    terms &= terms - 1;
  } while (terms != 0);
  at = opaque(results);
#pragma GCC unroll 16
  for (int row = 0; row < kRows; ++row, at = opaque(at + stride)) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) store(at + v * kVector, sums[row][v]);
  }
}

// Bit i is set if any of the patches has something other than zero in column i.
inline std::uint64_t nonzero_columns(const float* patches, int num_rows) {
  std::array<Words, kChunk / kVector> any{};
  for (int row = 0; row < num_rows; ++row) {
    for (std::size_t v = 0; v < any.size(); ++v) {
      any[v] |= bits_of(load(patches + row * kPatchStride + v * kVector));
    }
  }
  std::uint64_t columns = 0;
  for (std::size_t v = 0; v < any.size(); ++v) {
    columns |= std::uint64_t{nonzero_bits(any[v])} << (v * kVector);
  }
  return columns;
}

// Multiplies each patch by itself, unless it counts more than `most_terms` that are not zero.
inline bool multiply_singly(const float* patches, std::uint64_t columns, int most_terms,
                            const float* weights, Rows<float> sums) {
  std::array<std::uint64_t, kMaxSites> terms;
  int num_terms = 0;
  for (std::size_t row = 0; row < sums.count; ++row) {
    terms[row] = nonzero_terms(patches + row * kPatchStride, kChunk) & columns;
    num_terms += std::popcount(terms[row]);
  }
  if (num_terms > most_terms) return false;

  const int share = std::popcount(columns) / static_cast<int>(sums.count) + 1;
  for (std::size_t panel = 0; panel < sums.size; panel += kChunk, weights += kChunk * kChunk) {
    // Patches take turns to fetch the next panel. The next chunk may need other columns.
    std::uint64_t ahead = sums.size > kChunk ? columns : 0;
    for (std::size_t row = 0; row < sums.count; ++row) {
      for (int turn = 0; turn < share && ahead != 0; ++turn, ahead &= ahead - 1) {
        const float* const next = weights + (kChunk + std::countr_zero(ahead)) * kChunk;
        for (int i = 0; i < kChunk; i += kPiece) prefetch(next + i);
      }
      multiply_row<kChunk>(patches + row * kPatchStride, terms[row], weights, sums[row] + panel,
                           true);
    }
  }
  return true;
}

// Adds to `sums` the product of one chunk, of `depth` columns, with its `weights`.
template <int kPanel>
void multiply_chunk(const float* patches, int depth, const float* weights, bool skips_zeros,
                    Rows<float> sums) {
  // AVX-512 has 32 registers, and the others 16.
  constexpr int kVectors = kVector == 16 ? kPanel / kVector : 2;
  constexpr int kRows = kVector == 16 && kVectors <= 2 ? 12 : 6;
  static constexpr auto kByRows = []<int... kFewer>(std::integer_sequence<int, kFewer...>) {
    return std::array{&multiply_tile<kFewer + 1, kVectors, kPanel>...};
  }(std::make_integer_sequence<int, kRows>());

  // Tiles are of nearly equal size, since a small one waits on its own sums.
  const int num_rows = static_cast<int>(sums.count);
  const int num_tiles = (num_rows + kRows - 1) / kRows;
  const int size = (num_rows + num_tiles - 1) / num_tiles;
  std::array<std::uint64_t, kMaxSites / kRows> terms;
  std::uint64_t columns = 0;
  int num_terms = 0;
  for (int t = 0; t < num_tiles; ++t) {
    const int rows = std::min(size, num_rows - t * size);
    terms[t] = ~std::uint64_t{0} >> (kChunk - depth);
    if (skips_zeros) terms[t] &= nonzero_columns(patches + t * size * kPatchStride, rows);
    columns |= terms[t];
    num_terms += rows * std::popcount(terms[t]);
  }
  // What a term costs in a tile, as a share of its cost alone, where it waits for the one before.
  constexpr int kPercent = kVector == 16 ? 45 : 75;
  if (kPanel == kChunk && skips_zeros &&
      multiply_singly(patches, columns, num_terms * kPercent / 100, weights, sums)) {
    return;
  }

  for (std::size_t panel = 0; panel < sums.size; panel += kPanel, weights += kChunk * kPanel) {
    int turn = 0;
    for (int t = 0; t < num_tiles; ++t) {
      const int rows = std::min(size, num_rows - t * size);
      if (terms[t] == 0) continue;
      const auto multiply = kByRows[rows - 1];
      for (int first = 0; first < kPanel; first += kVectors * kVector) {
        // Tiles take turns to fetch the cache lines of the next panel.
        const std::size_t ahead = kChunk * kPanel + turn++ * kPiece % kPanel - first;
        multiply(patches + t * size * kPatchStride, terms[t], weights + first, ahead,
                 sums[t * size] + panel + first, sums.size);
      }
    }
  }
}

}  // namespace jaxrl::network::JAXRL_ISA
