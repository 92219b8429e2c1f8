// What the tasks of both passes share.
#pragma once

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "gradients/trunk.h"
#include "network/sparse.h"
#include "network/vectors.h"

namespace jaxrl::gradients::JAXRL_ISA {

using namespace network::JAXRL_ISA;

inline constexpr int kLine = 16;  // Floats in a cache line.
inline constexpr int kAhead = 8;  // How many rows early a row is fetched.

// Rows of gathered inputs are this far apart, so that a column spreads over all of the cache.
inline constexpr int kInputStride = kMaxDepth + kLine;

// How many sets of sums keep the multipliers busy.
template <int kWidth>
inline constexpr int kSets = std::clamp(8 * kVector / kWidth, 1, 2);

// Calls `function` with a width of 16, 32 or 64 as a constant.
JAXRL_INLINE void with_width(int width, const auto& function) {
  if (width == 64) {
    function(std::integral_constant<int, 64>());
  } else if (width == 32) {
    function(std::integral_constant<int, 32>());
  } else {
    function(std::integral_constant<int, 16>());
  }
}

JAXRL_INLINE void fetch(const float* row, int size) {
  for (int i = 0; i < size; i += kLine) prefetch<1>(row + i);
}

inline void gather_pixels(const Stage& stage, Piece piece, float* rows) {
  const Pixels& pixels = *stage.pixels;
  const std::int32_t* const inputs = &stage.plan.taps[piece.tap].inputs[piece.first];
  const auto per_plane = static_cast<std::uint32_t>(pixels.windows.count);
  const std::size_t plane_size = pixels.pictures.size / stage.plan.taps.size();
  const std::size_t num_words = pixels.windows.size;

  // First all the bytes, so that many reads from memory are under way at once.
  alignas(64) std::uint8_t bytes[kTaskSize][kMaxDepth];
  for (int row = 0; row < piece.count; ++row) {
    const Place place = stage.plan.inputs[inputs[row]];
    const std::uint8_t* const plane =
        pixels.pictures[place.sample] + place.position / per_plane * plane_size;
    const std::int32_t* const window = pixels.windows[place.position % per_plane];
    for (std::size_t i = 0; i < num_words; ++i)
      std::memcpy(&bytes[row][4 * i], plane + window[i], 4);
  }
  const Floats most = repeat(pixels.limit);
  for (int row = 0; row < piece.count; ++row) {
    // An input may have been first seen in another plane, but it is scaled as this tap's.
    const std::size_t patch =
        pixels.gains.count == 1
            ? 0
            : piece.tap * per_plane + stage.plan.inputs[inputs[row]].position % per_plane;
    for (int i = 0; i < stage.layer.depth; i += kVector) {
      const Floats centred = as_floats(&bytes[row][i]) - load(pixels.centres[patch] + i);
      const Floats x = centred * load(pixels.gains[patch] + i);
      store(rows + row * kInputStride + i, min(max(x, -most), most));
    }
  }
}

// Copies the inputs of a piece's pairs, as rows kInputStride apart.
inline void gather_inputs(const Stage& stage, Piece piece, float* rows) {
  if (stage.pixels != nullptr) return gather_pixels(stage, piece, rows);
  const std::int32_t* const inputs = &stage.plan.taps[piece.tap].inputs[piece.first];
  const std::size_t depth = stage.layer.depth;
  for (int row = 0; row < piece.count; ++row) {
    if (row + kAhead < piece.count) fetch(stage.inputs + inputs[row + kAhead] * depth, depth);
    const float* const input = stage.inputs + inputs[row] * depth;
    for (std::size_t i = 0; i < depth; i += kVector) {
      store(rows + row * kInputStride + i, load(input + i));
    }
  }
}

}  // namespace jaxrl::gradients::JAXRL_ISA
