// A 3×3 convolution of stride 1 by Winograd's F(3×3, 3×3) (Lavin and Gray, 2016).
//
// A tile of 3×3 sites reads 5×5 cells. Small multiples of those are added up and multiplied by 25
// matrices, where the sites would take 81, and small multiples of the products add up to the sites.
// That is polynomial interpolation at 0, 1, -1, 2 and infinity. Larger tiles lose more digits.
#pragma once

#include <algorithm>
#include <array>

#include "inline.h"
#include "network/layer.h"
#include "network/vectors.h"

namespace jaxrl::network::JAXRL_ISA::winograd {

// A block holds 16 channels of every tile, for one of the matrices. It is a cache line longer than
// that, so that blocks spread over the cache.
inline constexpr std::size_t kBlock = std::size_t{kMaxTiles + 1} * kPiece;
inline constexpr std::size_t kBlocks = kTileCells * kBlock;

inline constexpr int kSide = kTileSide + 2;
using Line = std::array<Floats, kSide>;

JAXRL_INLINE Line mix_cells(const Line& d) {
  const Floats a = d[3] - d[1], b = d[3] - d[2], two = repeat(2.0F), less_two = repeat(-2.0F);
  return {multiply_add(two, d[0] - d[2], a), multiply_add(less_two, d[1], b),
          multiply_add(two, d[1] - d[2], b), a, multiply_add(less_two, a, d[4] - d[2])};
}

JAXRL_INLINE std::array<Floats, kTileSide> mix_products(const Line& m) {
  const Floats sum = m[1] + m[2];
  return {m[0] + m[3] + sum, multiply_add(repeat(2.0F), m[3], m[1] - m[2]),
          multiply_add(repeat(4.0F), m[3], sum + m[4])};
}

// Mixes each row of the square that `read(row, column)` gives, and then each column.
JAXRL_INLINE void mix_square(const auto& mix, const auto& read, const auto& write) {
  std::array<decltype(mix(Line{})), kSide> rows;
  constexpr std::size_t kMixed = std::tuple_size_v<decltype(mix(Line{}))>;
#pragma GCC unroll 5
  for (int i = 0; i < kSide; ++i) {
    rows[i] = mix(Line{read(i, 0), read(i, 1), read(i, 2), read(i, 3), read(i, 4)});
  }
#pragma GCC unroll 5
  for (std::size_t j = 0; j < kMixed; ++j) {
    const auto column = mix(Line{rows[0][j], rows[1][j], rows[2][j], rows[3][j], rows[4][j]});
#pragma GCC unroll 5
    for (std::size_t i = 0; i < kMixed; ++i) write(i, j, column[i]);
  }
}

template <bool kRelu>
void transform_cells(const Layer& layer, Site tile, const float* zeros, float* to) {
  const auto* const source = reinterpret_cast<const float*>(layer.source[tile.lane]);
  const std::int32_t* const starts = layer.pieces[tile.index];
  std::array<const float*, kTileCells> pointers;
  for (int i = 0; i < kTileCells; ++i) pointers[i] = starts[i] < 0 ? zeros : source + starts[i];

  for (std::size_t channel = 0; channel < layer.depth; channel += kVector) {
    const float* const* const cells = opaque(pointers.data());
    float* const out = to + channel / kPiece * kBlocks + channel % kPiece;
    mix_square(
        [](const Line& line) { return mix_cells(line); },
        [&](int i, int j) {
          const Floats x = load(cells[i * kSide + j] + channel);
          return kRelu ? relu(x) : x;
        },
        [&](std::size_t i, std::size_t j, Floats x) { store(out + (i * kSide + j) * kBlock, x); });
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

// Sixteen channels of a tile's sites, for which `rows` says where they go.
JAXRL_INLINE void transform_products(const float* products, float* const* rows, std::size_t first) {
  for (int channel = 0; channel < kPiece; channel += kVector) {
    mix_square([](const Line& line) { return mix_products(line); },
               [&](int i, int j) { return load(products + (i * kSide + j) * kBlock + channel); },
               [&](std::size_t i, std::size_t j, Floats x) {
                 store(rows[i * kTileSide + j] + first + channel, x);
               });
  }
}

// Fills the `rows` of each tile's sites. `room` starts as zeros: see room_for_tiles. `between` is
// called before each panel of each matrix, where waiting for memory costs nothing.
inline void multiply(const Layer& layer, std::span<const Site> tiles, float* room,
                     float* const* rows, const auto& between) {
  const std::size_t depth = layer.depth, width = layer.width;
  float* const cells = room + depth;
  for (std::size_t tile = 0; tile < tiles.size(); ++tile) {
    const auto transform = layer.before.empty() ? transform_cells<false> : transform_cells<true>;
    transform(layer, tiles[tile], room, cells + tile * kPiece);
  }
  alignas(64) float products[kBlocks];
  const float* weights = layer.weights;
  for (std::size_t panel = 0; panel < width; panel += kPiece) {
    for (std::size_t matrix = 0; matrix < kTileCells; ++matrix, weights += depth * kPiece) {
      between();
      for (std::size_t tile = 0; tile < tiles.size(); tile += kRows) {
        const std::size_t at = matrix * kBlock + tile * kPiece;
        for (int first = 0; first < kPiece; first += kVectors * kVector) {
          multiply_tiles(cells + at, depth, weights + first, products + at + first);
        }
      }
    }
    for (std::size_t tile = 0; tile < tiles.size(); ++tile) {
      transform_products(products + tile * kPiece, rows + tile * kTileSites, panel);
    }
  }
}

}  // namespace jaxrl::network::JAXRL_ISA::winograd
