// A 3×3 convolution of stride 1 by Winograd's F(2×2, 3×3) (Lavin and Gray, 2016).
//
// A tile of 2×2 sites reads 4×4 cells. Sums and differences of those are multiplied by 16 matrices,
// where the sites would take 36, and sums and differences of the products are the sites. No cell
// outside a site's own window enters its sums, so a site still changes only when its window does.
#pragma once

#include <algorithm>
#include <array>

#include "inline.h"
#include "network/layer.h"
#include "network/vectors.h"

namespace jaxrl::network::JAXRL_ISA::winograd {

// A block holds 16 channels of every tile, for one of the 16 matrices. It is a cache line longer
// than that, so that blocks spread over the cache.
inline constexpr std::size_t kBlock = (kMaxTiles + 1) * kPiece;
inline constexpr std::size_t kBlocks = 16 * kBlock;

template <bool kRelu>
void transform_cells(const Layer& layer, Site tile, const float* zeros, float* to) {
  const auto* const source = reinterpret_cast<const float*>(layer.source[tile.lane]);
  const std::int32_t* const starts = layer.pieces[tile.index];
  std::array<const float*, 16> cells;
  for (int i = 0; i < 16; ++i) cells[i] = starts[i] < 0 ? zeros : source + starts[i];

  for (std::size_t channel = 0; channel < layer.depth; channel += kVector) {
    const auto row = [&](int i) {
      std::array<Floats, 4> d;
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) {
        d[j] = load(opaque(cells.data())[4 * i + j] + channel);
        if constexpr (kRelu) d[j] = relu(d[j]);
      }
      return std::array{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
    };
    float* const out = to + channel / kPiece * kBlocks + channel % kPiece;
    const auto second = row(1), third = row(2), first = row(0);
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      store(out + j * kBlock, first[j] - third[j]);
      store(out + (4 + j) * kBlock, second[j] + third[j]);
      store(out + (8 + j) * kBlock, third[j] - second[j]);
    }
    const auto fourth = row(3);
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) store(out + (12 + j) * kBlock, second[j] - fourth[j]);
  }
}

// AVX-512 has 32 registers, and the others 16.
inline constexpr int kVectors = kVector == 16 ? 1 : 2;
inline constexpr int kRows = kVector == 16 ? 12 : 6;

// kRows tiles times kVectors of one matrix, whose rows are kPiece long.
JAXRL_INLINE void multiply_tiles(const float* cells, std::size_t depth, const float* weights,
                                 float* products) {
  Floats sums[kRows][kVectors]{};
  for (std::size_t first = 0; first < depth; first += kPiece, cells += kBlocks) {
#pragma GCC unroll 16
    for (int term = 0; term < kPiece; ++term) {
      Floats factors[kVectors];
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        factors[v] = load(weights + (first + term) * kPiece + v * kVector);
      }
#pragma GCC unroll 12
      for (int row = 0; row < kRows; ++row) {
        const Floats x = repeat(cells[row * kPiece + term]);
#pragma GCC unroll 2
        for (int v = 0; v < kVectors; ++v) sums[row][v] = multiply_add(x, factors[v], sums[row][v]);
      }
    }
  }
#pragma GCC unroll 12
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) store(products + row * kPiece + v * kVector, sums[row][v]);
  }
}

// Sixteen channels of a tile's four sites, whose rows are `width` apart.
JAXRL_INLINE void transform_products(const float* products, std::size_t width, float* sums) {
  for (int channel = 0; channel < kPiece; channel += kVector) {
    Floats rows[4][2];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const auto m = [&](int j) { return load(products + (4 * i + j) * kBlock + channel); };
      rows[i][0] = m(0) + m(1) + m(2);
      rows[i][1] = m(1) - m(2) - m(3);
    }
#pragma GCC unroll 2
    for (int j = 0; j < 2; ++j) {
      store(sums + j * width + channel, rows[0][j] + rows[1][j] + rows[2][j]);
      store(sums + (2 + j) * width + channel, rows[1][j] - rows[2][j] - rows[3][j]);
    }
  }
}

// Fills four rows of `sums` for each tile. `room` starts as zeros: see room_for_tiles. `between` is
// called with each number below the width, amid the products, where waiting for memory costs
// nothing.
inline void multiply(const Layer& layer, std::span<const Site> tiles, float* room, float* sums,
                     const auto& between) {
  const std::size_t depth = layer.depth, width = layer.width;
  float* const cells = room + depth;
  for (std::size_t tile = 0; tile < tiles.size(); ++tile) {
    const auto transform = layer.before.empty() ? transform_cells<false> : transform_cells<true>;
    transform(layer, tiles[tile], room, cells + tile * kPiece);
  }
  alignas(64) float products[kBlocks];
  const float* weights = layer.weights;
  for (std::size_t panel = 0; panel < width; panel += kPiece) {
    for (std::size_t matrix = 0; matrix < 16; ++matrix, weights += depth * kPiece) {
      between(panel + matrix);
      for (std::size_t tile = 0; tile < tiles.size(); tile += kRows) {
        const std::size_t at = matrix * kBlock + tile * kPiece;
        for (int first = 0; first < kPiece; first += kVectors * kVector) {
          multiply_tiles(cells + at, depth, weights + first, products + at + first);
        }
      }
    }
    for (std::size_t tile = 0; tile < tiles.size(); ++tile) {
      transform_products(products + tile * kPiece, width, sums + 4 * tile * width + panel);
    }
  }
}

}  // namespace jaxrl::network::JAXRL_ISA::winograd
