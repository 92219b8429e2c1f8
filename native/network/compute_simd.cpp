// A few sites of a layer, from their patches to their outputs.
#include <algorithm>
#include <array>

#include "network/layer.h"
#include "network/pointwise.h"
#include "network/product.h"
#include "network/vectors.h"
#include "network/winograd.h"

namespace jaxrl::network::JAXRL_ISA {
namespace {

// Copies pieces `first` to `last` of each patch. Each may run over into the place of the next.
// None is longer than kSize.
template <typename T, int kSize>
void gather(const Layer& layer, std::span<const Site> sites, std::size_t first, std::size_t last,
            float* patches) {
  const std::int32_t* const columns = layer.columns.data();
  for (const Site site : sites) {
    const auto* const source = reinterpret_cast<const T*>(layer.source[site.lane]);
    const std::int32_t* const starts = layer.pieces[site.index];
    for (std::size_t piece = first; piece < last; ++piece) {
      const T* const from = source + starts[piece];
      float* const to = patches + (columns[piece] & (kChunk - 1));
      for (int i = 0; i < kSize; i += kVector) store(to + i, as_floats(from + i));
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
    int longest = 0;
    for (std::size_t piece = first; piece < last; ++piece) {
      const int end =
          piece + 1 < layer.columns.size() ? layer.columns[piece + 1] : layer.patch_size;
      longest = std::max(longest, end - layer.columns[piece]);
    }
    const auto gather_bytes =
        longest <= kVector ? gather<std::uint8_t, kVector> : gather<std::uint8_t, kPiece>;
    (layer.source_is_bytes ? gather_bytes : gather<float, kPiece>)(layer, sites, first, last,
                                                                   patches.data);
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
  constexpr int kVectors = kPiece / kVector;
  for (std::size_t row = 0; row < sites.size(); ++row) {
    const auto* const source = reinterpret_cast<const float*>(layer.source[sites[row].lane]);
    const std::span starts(layer.pieces[sites[row].index], layer.pieces.size);
    for (int first = 0; first < layer.width; first += kPiece) {
      // NaN is looked for on the side, so that each maximum waits only for the one before.
      std::array<Floats, kVectors> most, broken{};
      for (int v = 0; v < kVectors; ++v) most[v] = load(source + starts[0] + first + v * kVector);
      for (const std::int32_t start : starts.subspan(1)) {
        for (int v = 0; v < kVectors; ++v) {
          const Floats x = load(source + start + first + v * kVector);
          most[v] = x > most[v] ? x : most[v];
          broken[v] = with_nan_of(broken[v], x);
        }
      }
      for (int v = 0; v < kVectors; ++v) {
        store(maxima[row] + first + v * kVector, with_nan_of(most[v], broken[v]));
      }
    }
  }
}

// A site that comes out as it was, as a maximum often does, causes no work further on.
template <bool kBias, bool kResidual, bool kRelu>
void keep(const Layer& layer, std::span<const Site> sites, Rows<float> results) {
  const float* const bias = layer.ending.bias;
  for (std::size_t row = 0; row < sites.size(); ++row) {
    const Site site = sites[row];
    const std::size_t start = site.index * results.size;
    float* const output = layer.outputs[site.lane] + start;
    Words difference{};
    for (std::size_t i = 0; i < results.size; i += kVector) {
      Floats result = load(results[row] + i);
      if constexpr (kBias) result += load(bias + i);
      if constexpr (kResidual) result += load(layer.residual[site.lane] + start + i);
      if constexpr (kRelu) result = relu(result);
      difference |= bits_of(result) ^ bits_of(load(output + i));
      store(output + i, result);
    }
    std::int32_t* const changes = layer.changes[site.lane];
    changes[changes[0] + 1] = site.index;
    changes[0] += nonzero_bits(difference) != 0 ? 1 : 0;
  }
}

void finish(const Layer& layer, std::span<const Site> sites, float* registers) {
  static constexpr auto kByEnding = []<int... kBits>(std::integer_sequence<int, kBits...>) {
    return std::array{&keep<(kBits & 4) != 0, (kBits & 2) != 0, (kBits & 1) != 0>...};
  }(std::make_integer_sequence<int, 8>());
  const Ending ending = layer.ending;
  const int bits =
      (ending.bias != nullptr ? 4 : 0) + (ending.adds_residual ? 2 : 0) + (ending.has_relu ? 1 : 0);
  const Rows<float> sums{registers, sites.size(), static_cast<std::size_t>(layer.width)};
  kByEnding[bits](layer, sites, run(layer, layer.after, sites, sums, 0, layer.width));
}

// What `finish` will read of a site. All the lanes' outputs are too many to stay in the caches.
JAXRL_INLINE void fetch_outputs(const Layer& layer, Site site) {
  const std::size_t start = static_cast<std::size_t>(site.index) * layer.width;
  for (int i = 0; i < layer.width; i += kPiece) {
    prefetch(layer.outputs[site.lane] + start + i);
    if (layer.residual.data != nullptr) prefetch(layer.residual[site.lane] + start + i);
  }
}

// The windows of a pool, which are whole cells.
void fetch_windows(const Layer& layer, std::span<const Site> sites) {
  for (const Site site : sites) {
    const auto* const source = reinterpret_cast<const float*>(layer.source[site.lane]);
    for (const std::int32_t start : std::span(layer.pieces[site.index], layer.pieces.size)) {
      for (int i = 0; i < layer.width; i += kPiece) prefetch(source + start + i);
    }
  }
}

// What these tiles' outputs and the next tiles' cells need from memory, a few rows at a time.
class Fetcher {
 public:
  Fetcher(const Layer& layer, std::span<const Site> tiles, std::span<const Site> next) {
    const std::size_t width = layer.width;
    for (const Site tile : tiles) {
      for (int row = 0; row < kTileSites; row += kTileSide) {
        const std::size_t start = std::max(layer.tiles[tile.index][row], 0) * width;
        add(layer.outputs[tile.lane] + start, width);
        if (layer.residual.data != nullptr) add(layer.residual[tile.lane] + start, width);
      }
    }
    for (const Site tile : next) {
      const auto* const source = reinterpret_cast<const float*>(layer.source[tile.lane]);
      // The tile to its left will mostly have read the first two cells of each row.
      for (int cell = 2; cell < kTileCells; cell += winograd::kSide) {
        add(source + std::max(layer.pieces[tile.index][cell], 0), layer.depth);
      }
    }
    per_turn_ = count_ / (kTileCells * width / kPiece) + 1;
  }

  void take_turn() {
    for (const std::size_t end = std::min(done_ + per_turn_, count_); done_ < end; ++done_) {
      const auto [first, size] = rows_[done_];
      for (std::size_t i = 0; i < size; i += kPiece) {
        for (int cell = 0; cell < kTileSide; ++cell) prefetch(first + cell * size + i);
      }
    }
  }

 private:
  struct Row {
    const float* first;
    std::size_t cell_size;
  };

  void add(const float* first, std::size_t cell_size) { rows_[count_++] = {first, cell_size}; }

  std::array<Row, std::size_t{kMaxTiles} * (2 * kTileSide + winograd::kSide)> rows_;
  std::size_t count_ = 0, done_ = 0, per_turn_;
};

}  // namespace

void compute(const Layer& layer, std::span<const Site> sites, float* registers) {
  const Rows<float> results{registers, sites.size(), static_cast<std::size_t>(layer.width)};
  for (const Site site : sites) fetch_outputs(layer, site);
  if (layer.weights != nullptr) {
    multiply(layer, sites, results);
  } else {
    fetch_windows(layer, sites);
    pool(layer, sites, results);
  }
  finish(layer, sites, registers);
}

void compute_tiles(const Layer& layer, std::span<const Site> tiles, std::span<const Site> next,
                   float* registers, float* room) {
  std::array<Site, std::size_t{kTileSites} * kMaxTiles> sites;
  std::array<float*, sites.size()> rows;
  float* const unread = registers + (sites.size() - 1) * layer.width;  // For sites past an edge.
  std::size_t count = 0;
  for (std::size_t tile = 0; tile < tiles.size(); ++tile) {
    const std::int32_t* const indices = layer.tiles[tiles[tile].index];
    for (std::size_t i = 0; i < kTileSites; ++i) {
      sites[count] = {tiles[tile].lane, indices[i]};
      rows[tile * kTileSites + i] = indices[i] >= 0 ? registers + count * layer.width : unread;
      count += indices[i] >= 0 ? 1 : 0;
    }
  }
  Fetcher fetcher(layer, tiles, next);
  winograd::multiply(layer, tiles, room, rows.data(), [&] { fetcher.take_turn(); });
  finish(layer, {sites.data(), count}, registers);
}

}  // namespace jaxrl::network::JAXRL_ISA
