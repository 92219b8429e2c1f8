// A network's layer that keeps its outputs, and redoes only those whose inputs changed.
//
// A site is one position of a layer's output, with all its channels. It is computed from a patch
// of the source. Tables made by jaxrl/rollout/reuse/ say where each patch lies, so this code knows
// nothing of strides, padding or the order of axes, and a dense layer is a layer with one site.
#pragma once

#include <array>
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

// Rows of Layer::readers are filled up to a multiple of this.
inline constexpr int kReadersAtOnce = 4;

// One of Winograd's tiles is a square of sites, and reads a square of cells two wider.
inline constexpr int kTileSide = 3, kTileSites = 9, kTileCells = 25;

// The most sites, or tiles, that are computed together.
inline constexpr int kMaxSites = 96;
inline constexpr int kMaxTiles = 12;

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

// Named as JAX's primitives are. A truth is 1 or 0.
// clang-format off
enum class Code : std::uint8_t {
  add, sub, mul, div, max, min, gt, ge, select_n, copy, neg, abs, sqrt, rsqrt, exp, elu, logistic,
  tanh, erf, erfc, reduce_sum, add_residual
};
// clang-format on

// In place of a register's index, the operation's own operand.
inline constexpr std::int32_t kOperand = -1;

// output = code(inputs), for each number of a patch or of a site. Those start in register 0.
struct Operation {
  struct Input {
    std::int32_t index;
    std::int32_t is_narrow;  // It has one number for the whole site, repeated through a vector.
  };

  std::int32_t code;
  Input output;
  std::array<Input, 3> inputs;
  std::int32_t start;        // Of its operand, in Layer::operands.
  std::int32_t site_stride;  // 0 if every site has the same operand.
};

// What most layers end with, in this order. It is done as the outputs are stored.
struct Ending {
  const float* bias;  // Or null.
  bool adds_residual;
  bool has_relu;
};

struct Layer {
  Rows<const std::byte> source;
  bool source_is_bytes;  // Otherwise floats.
  Changes source_changes;
  Rows<const std::int32_t> readers;  // For each cell of the source, the sites that it affects.

  int patch_size;
  Rows<const std::int32_t> pieces;        // For each site, where each piece starts in the source.
  std::span<const std::int32_t> columns;  // Where each piece starts in the patch.

  // With Winograd's method, `readers` and `pieces` are of tiles. A piece is a whole cell, of
  // `depth` channels, and padding starts at -1. `before` is a ReLU or nothing.
  Rows<const std::int32_t> tiles;  // Each tile's sites, with -1 past an edge. Otherwise empty.
  const std::int32_t* tile_of_site;
  std::size_t depth;

  // [chunks, width / panel, kChunk, panel], or for tiles [width / kPiece, kTileCells, depth,
  // kPiece]. Without weights, the layer is a max-pool.
  const float* weights;
  int num_channels;
  int width;  // The channels, rounded up.
  int panel;
  bool skips_zeros;  // False if a weight is NaN or infinite, since zero times that is NaN.

  std::span<const Operation> before;  // On the patch.
  std::span<const Operation> after;   // On the site.
  Ending ending;
  int num_registers;
  const float* operands;
  Rows<const float> residual;  // Another layer's outputs, if they are added.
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

// Floats for the cells of kMaxTiles tiles: a cell of zeros, and winograd.h's blocks.
inline std::size_t room_for_tiles(std::size_t depth) {
  return depth * (1 + kTileCells * (kMaxTiles + 1));
}

// Computes some sites, with room in each of the `registers` for their outputs. No bit of one
// depends on the others.
JAXRL_DECLARE_PER_ISA(void compute(const Layer& layer, std::span<const Site> sites,
                                   float* registers));

// The same for tiles. Those that come `next` are only fetched from memory.
JAXRL_DECLARE_PER_ISA(void compute_tiles(const Layer& layer, std::span<const Site> tiles,
                                         std::span<const Site> next, float* registers,
                                         float* room));

// Copies an input of `size` bytes over its last value, and lists the words that changed.
JAXRL_DECLARE_PER_ISA(void watch(const std::byte* input, std::size_t size, std::byte* seen,
                                 std::int32_t* changes));

}  // namespace jaxrl::network
