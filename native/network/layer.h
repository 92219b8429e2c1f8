// A network's layer that keeps its outputs, and redoes only those whose inputs changed.
//
// A site is one position of a layer's output, with all its channels. It is computed from a patch
// of the source. Tables made by jaxrl/rollout/reuse/ say where each patch lies, so this code knows
// nothing of strides, padding or the order of axes, and a dense layer is a layer with one site.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "isa.h"

namespace jaxrl::network {

// Patches are copied in pieces of at most this many numbers, and channels come in multiples of it.
// This many zeros follow each lane's numbers: they are the padding, and room to read too far.
inline constexpr int kPiece = 16;

// Patches are multiplied this many numbers at a time: one bit each of a word.
inline constexpr int kChunk = 64;

// The most sites that are computed together.
inline constexpr int kMaxSites = 96;

// An array with one row for each lane, site or cell.
template <typename T>
struct Rows {
  T* data;
  std::size_t count;
  std::size_t size;

  T* operator[](std::size_t row) const { return data + row * size; }
};

// Each lane's row holds how many of its cells changed, and then which. A layer's cells are its
// sites, and an input's are its words of four bytes.
using Changes = Rows<std::int32_t>;

enum class Code : std::uint8_t { add, subtract, multiply, divide, max, min, elu, add_residual };

// x = code(x, operand), for each number of a patch or of a site.
struct Operation {
  std::int32_t code;
  std::int32_t start;        // Of its operand, in Layer::operands.
  std::int32_t site_stride;  // 0 if every site has the same operand.
};

struct Layer {
  Rows<const std::byte> source;
  bool source_is_bytes;  // Otherwise floats.
  Changes source_changes;
  Rows<const std::int32_t> readers;  // For each cell of the source, the sites that it affects.

  int patch_size;
  Rows<const std::int32_t> pieces;        // For each site, where each piece starts in the source.
  std::span<const std::int32_t> columns;  // Where each piece starts in the patch.

  // [chunks, width / panel, kChunk, panel]. Without weights, the layer is a max-pool.
  const float* weights;
  int width;
  int panel;
  bool skips_zeros;  // False if a weight is NaN or infinite, since zero times that is NaN.

  std::span<const Operation> before;  // On the patch.
  std::span<const Operation> after;   // On the site.
  const float* operands;
  Rows<const float> residual;  // Another layer's outputs, if `after` adds them.
  Changes residual_changes;

  Rows<float> outputs;
  Changes changes;
};

struct Site {
  std::int32_t lane;
  std::int32_t index;
};

// Brings the outputs up to date, and lists the sites that changed. The last number of a lane's
// outputs is 0 until they have been computed once.
void update(const Layer& layer);

// Computes some sites, in `sums`: room for their outputs. No bit of one depends on the others.
JAXRL_DECLARE_PER_ISA(void compute(const Layer& layer, std::span<const Site> sites, float* sums));

// Copies an input of `size` bytes over its last value, and lists the words that changed.
JAXRL_DECLARE_PER_ISA(void watch(const std::byte* input, std::size_t size, std::byte* seen,
                                 std::int32_t* changes));

}  // namespace jaxrl::network
