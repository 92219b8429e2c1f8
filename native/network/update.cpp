// Which sites of a layer must be computed again. Here a tile counts as one site.
#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "network/layer.h"
#include "network/scratch.h"

namespace jaxrl::network {
namespace {

constexpr std::size_t kFlagsPerWord = sizeof(std::uint64_t);

std::span<const std::int32_t> changed_cells(const Changes& changes, std::size_t lane) {
  return {changes[lane] + 1, static_cast<std::size_t>(changes[lane][0])};
}

// Sets a flag for each site that reads a changed cell. Returns false if there are none.
bool mark_stale(const Layer& layer, std::size_t lane, std::uint8_t* stale) {
  const std::size_t num_sites = layer.pieces.count;
  const Rows<const std::int32_t> readers = layer.readers;
  const auto cells = changed_cells(layer.source_changes, lane);
  const bool is_new = std::exchange(layer.outputs[lane][layer.outputs.size - 1], 1.0F) == 0;
  // When most of a large input changed, finding the few sites that did not costs more than it
  // saves.
  if (is_new || cells.size() > std::max(readers.count / 2, 8 * num_sites)) {
    std::fill_n(stale, num_sites, 1);
    return true;
  }
  for (const std::int32_t cell : cells) {
    for (std::size_t first = 0; first < readers.size; first += kReadersAtOnce) {
      std::array<std::int32_t, kReadersAtOnce> sites;
      std::copy_n(readers[cell] + first, sites.size(), sites.begin());
      for (const std::int32_t site : sites) stale[site] = 1;
    }
  }
  stale[num_sites] = 0;  // Rows of `readers` are filled up with this, which is no site.
  if (layer.residual.data == nullptr) return !cells.empty();
  for (const std::int32_t site : changed_cells(layer.residual_changes, lane)) {
    stale[layer.tiles.count > 0 ? layer.tile_of_site[site] : site] = 1;
  }
  return true;
}

// Weights that outgrow the second-level cache are read as seldom as possible. With smaller ones,
// it is better that the patches and sums stay in the first.
std::size_t sites_at_once(const Layer& layer) {
  if (layer.tiles.count > 0) return kMaxTiles;
  constexpr std::size_t kLargeWeights = std::size_t{1} << 16;
  const bool large = static_cast<std::size_t>(layer.patch_size) * layer.width > kLargeWeights;
  return large ? kMaxSites : kMaxSites / 4;
}

}  // namespace

void update(const Layer& layer) {
  const std::size_t num_sites = layer.pieces.count;
  std::vector<std::uint8_t> stale(num_sites + kFlagsPerWord);
  const std::size_t most = sites_at_once(layer);
  const bool has_tiles = layer.tiles.count > 0;
  Scratch registers, room;
  registers.fit(layer.num_registers * (has_tiles ? kTileSites : 1) * most * layer.width);
  if (has_tiles) {
    const std::size_t size = room_for_tiles(layer.depth);
    std::fill_n(room.fit(size), size, 0.0F);
  }

  // Sites wait here until those after them are known too.
  std::array<Site, 2 * kMaxSites + kFlagsPerWord> sites{};
  std::size_t count = 0;
  const auto compute_sites = JAXRL_FOR_CURRENT_ISA(compute);
  const auto compute_some_tiles = JAXRL_FOR_CURRENT_ISA(compute_tiles);
  const auto compute_first = [&] {
    const std::span now(sites.data(), std::min(most, count));
    const std::span rest(sites.data() + now.size(), count - now.size());
    if (has_tiles) {
      compute_some_tiles(layer, now, rest.first(std::min(most, rest.size())), registers.data(),
                         room.data());
    } else {
      compute_sites(layer, now, registers.data());
    }
    std::ranges::copy(rest, sites.data());
    count = rest.size();
  };

  for (std::size_t lane = 0; lane < layer.outputs.count; ++lane) {
    layer.changes[lane][0] = 0;
    if (!mark_stale(layer, lane, stale.data())) continue;
    for (std::size_t first = 0; first < num_sites; first += kFlagsPerWord) {
      std::uint64_t flags = 0;
      std::memcpy(&flags, &stale[first], sizeof flags);
      if (flags == 0) continue;
      for (std::size_t index = first; index < first + kFlagsPerWord; ++index) {
        sites[count] = {static_cast<std::int32_t>(lane), static_cast<std::int32_t>(index)};
        count += stale[index];
        stale[index] = 0;
      }
      if (count >= 2 * most) compute_first();
    }
  }
  while (count > 0) compute_first();
}

}  // namespace jaxrl::network
