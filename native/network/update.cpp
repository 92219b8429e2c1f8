// Which sites of a layer must be computed again.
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
    for (const std::int32_t site : std::span(readers[cell], readers.size)) stale[site] = 1;
  }
  stale[num_sites] = 0;  // Rows of `readers` are filled up with this, which is no site.
  if (layer.residual.data == nullptr) return !cells.empty();
  for (const std::int32_t site : changed_cells(layer.residual_changes, lane)) stale[site] = 1;
  return true;
}

// Weights that outgrow the second-level cache are read as seldom as possible. With smaller ones,
// it is better that the patches and sums stay in the first.
std::size_t sites_at_once(const Layer& layer) {
  constexpr std::size_t kLargeWeights = std::size_t{1} << 16;
  const bool large = static_cast<std::size_t>(layer.patch_size) * layer.width > kLargeWeights;
  return large ? kMaxSites : kMaxSites / 4;
}

}  // namespace

void update(const Layer& layer) {
  const auto compute = JAXRL_FOR_CURRENT_ISA(compute);
  const std::size_t num_sites = layer.pieces.count;
  const std::size_t most = sites_at_once(layer);
  Scratch scratch;
  float* const sums = scratch.fit(most * layer.width);
  std::vector<std::uint8_t> stale(num_sites + kFlagsPerWord);
  std::array<Site, kMaxSites + kFlagsPerWord> sites{};
  std::size_t count = 0;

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
      if (count >= most) {
        compute(layer, {sites.data(), most}, sums);
        count -= most;
        std::copy_n(&sites[most], count, sites.data());
      }
    }
  }
  if (count > 0) compute(layer, {sites.data(), count}, sums);
}

}  // namespace jaxrl::network
