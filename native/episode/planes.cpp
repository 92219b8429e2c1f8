#include "episode/planes.h"

#include <algorithm>
#include <cstring>

#include "threads.h"

namespace jaxrl {

void place_planes(std::span<const uint8_t> stacks, size_t depth, std::span<uint8_t> slots,
                  std::span<int32_t> sources, std::span<bool> changed) {
  constexpr int32_t kNowhere = -1;
  const size_t bytes = stacks.size() / sources.size();
  every_core().for_each(sources.size() / depth, [&](size_t lane) {
    const size_t first = lane * depth;
    const std::span own = sources.subspan(first, depth);
    const auto find = [&](size_t plane, size_t likely) {
      for (size_t tried = 0; tried < depth; ++tried) {
        const size_t slot = first + (likely + tried) % depth;
        if (std::memcmp(&stacks[(first + plane) * bytes], &slots[slot * bytes], bytes) == 0) {
          return static_cast<int32_t>(slot);
        }
      }
      return kNowhere;
    };
    // A plane is most likely where the one after it was.
    for (size_t plane = 0; plane < depth; ++plane) {
      own[plane] = find(plane, own[std::min(plane + 1, depth - 1)] % depth);
    }
    std::fill_n(&changed[first], depth, false);
    auto slot = static_cast<int32_t>(first);
    for (size_t plane = 0; plane < depth; ++plane) {
      if (own[plane] != kNowhere) continue;
      // A new stack is padded with copies of one plane.
      if (changed[slot] && (own[plane] = find(plane, slot % depth)) != kNowhere) continue;
      while (std::ranges::find(own, slot) != own.end()) ++slot;
      std::memcpy(&slots[slot * bytes], &stacks[(first + plane) * bytes], bytes);
      changed[slot] = true;
      own[plane] = slot;
    }
  });
}

}  // namespace jaxrl
