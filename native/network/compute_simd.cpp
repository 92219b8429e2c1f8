// A few sites of a layer, from their patches to their outputs.
#include <algorithm>
#include <array>

#include "network/layer.h"
#include "network/pointwise.h"
#include "network/product.h"
#include "network/vectors.h"

namespace jaxrl::network::JAXRL_ISA {
namespace {

// Copies pieces `first` to `last` of each patch. Each may run over into the place of the next.
template <typename T>
void gather(const Layer& layer, std::span<const Site> sites, std::size_t first, std::size_t last,
            float* patches) {
  const std::int32_t* const columns = layer.columns.data();
  for (const Site site : sites) {
    const auto* const source = reinterpret_cast<const T*>(layer.source[site.lane]);
    const std::int32_t* const starts = layer.pieces[site.index];
    for (std::size_t piece = first; piece < last; ++piece) {
      const T* const from = source + starts[piece];
      float* const to = patches + (columns[piece] & (kChunk - 1));
      for (int i = 0; i < kPiece; i += kVector) store(to + i, as_floats(from + i));
    }
    patches += kPatchStride;
  }
}

void multiply(const Layer& layer, std::span<const Site> sites, Rows<float> sums) {
  alignas(64) std::array<float, std::size_t{kMaxSites} * kPatchStride> buffer;
  const Rows<float> patches{buffer.data(), sites.size(), kPatchStride};
  if (layer.patch_size < kChunk) std::fill_n(patches.data, patches.count * patches.size, 0.0F);
  std::fill_n(sums.data, sums.count * sums.size, 0.0F);

  std::size_t last = 0;
  for (int column = 0; column < layer.patch_size; column += kChunk) {
    const std::size_t first = last;
    while (last < layer.columns.size() && layer.columns[last] < column + kChunk) ++last;
    if (layer.source_is_bytes) {
      gather<std::uint8_t>(layer, sites, first, last, patches.data);
    } else {
      gather<float>(layer, sites, first, last, patches.data);
    }
    const int depth = std::min(kChunk, layer.patch_size - column);
    run(layer, layer.before, sites, patches, column, depth);

    const float* weights = layer.weights + column * sums.size;
    if (layer.panel == 64) {
      multiply_chunk<64>(patches.data, depth, weights, layer.skips_zeros, sums);
    } else if (layer.panel == 32) {
      multiply_chunk<32>(patches.data, depth, weights, layer.skips_zeros, sums);
    } else {
      multiply_chunk<16>(patches.data, depth, weights, layer.skips_zeros, sums);
    }
  }
}

// Here a piece is all the channels of one position in the window.
void pool(const Layer& layer, std::span<const Site> sites, Rows<float> maxima) {
  for (std::size_t row = 0; row < sites.size(); ++row) {
    const auto* const source = reinterpret_cast<const float*>(layer.source[sites[row].lane]);
    const std::span starts(layer.pieces[sites[row].index], layer.pieces.size);
    for (int i = 0; i < layer.width; i += kVector) {
      Floats most = load(source + starts[0] + i);
      for (const std::int32_t start : starts.subspan(1)) most = max(most, load(source + start + i));
      store(maxima[row] + i, most);
    }
  }
}

// A site that comes out as it was, as a maximum often does, causes no work further on.
void keep(const Layer& layer, std::span<const Site> sites, Rows<float> results) {
  for (std::size_t row = 0; row < sites.size(); ++row) {
    const Site site = sites[row];
    float* const output = layer.outputs[site.lane] + site.index * results.size;
    Words difference{};
    for (std::size_t i = 0; i < results.size; i += kVector) {
      const Floats result = load(results[row] + i);
      difference |= bits_of(result) ^ bits_of(load(output + i));
      store(output + i, result);
    }
    std::int32_t* const changes = layer.changes[site.lane];
    changes[changes[0] + 1] = site.index;
    changes[0] += nonzero_bits(difference) != 0 ? 1 : 0;
  }
}

}  // namespace

void compute(const Layer& layer, std::span<const Site> sites, float* sums) {
  const Rows<float> results{sums, sites.size(), static_cast<std::size_t>(layer.width)};
  if (layer.weights != nullptr) {
    multiply(layer, sites, results);
  } else {
    pool(layer, sites, results);
  }
  run(layer, layer.after, sites, results, 0, layer.width);
  keep(layer, sites, results);
}

}  // namespace jaxrl::network::JAXRL_ISA
