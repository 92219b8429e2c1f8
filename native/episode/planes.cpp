#include "episode/planes.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "threads.h"

namespace jaxrl {

size_t place_planes(std::span<const uint8_t> stacks, const Slots& slots, std::span<int32_t> written,
                    std::span<uint8_t> parcel) {
  constexpr int32_t kNowhere = -1;
  const size_t depth = slots.depth, bytes = stacks.size() / slots.sources.size();
  std::atomic<size_t> num_written = 0;
  every_core().for_each(slots.sources.size() / depth, [&](size_t lane) {
    const size_t first = lane * depth;
    const std::span own = slots.sources.subspan(first, depth);
    const auto find = [&](size_t plane, size_t likely) {
      for (size_t tried = 0; tried < depth; ++tried) {
        const size_t slot = first + (likely + tried) % depth;
        if (std::memcmp(&stacks[(first + plane) * bytes], &slots.planes[slot * bytes], bytes) ==
            0) {
          return static_cast<int32_t>(slot);
        }
      }
      return kNowhere;
    };
    // A plane is most likely where the one after it was.
    for (size_t plane = 0; plane < depth; ++plane) {
      own[plane] = find(plane, own[std::min(plane + 1, depth - 1)] % depth);
    }
    auto slot = static_cast<int32_t>(first);
    bool has_written = false;
    for (size_t plane = 0; plane < depth; ++plane) {
      // A new stack is padded with copies of one plane.
      if (own[plane] == kNowhere && has_written) own[plane] = find(plane, slot % depth);
      if (own[plane] != kNowhere) continue;
      while (std::ranges::find(own, slot) != own.end()) ++slot;
      const size_t place = num_written++;
      const uint8_t* pixels = &stacks[(first + plane) * bytes];
      std::memcpy(&slots.planes[slot * bytes], pixels, bytes);
      if (place < parcel.size() / bytes) std::memcpy(&parcel[place * bytes], pixels, bytes);
      written[place] = own[plane] = slot;
      has_written = true;
    }
  });
  return num_written;
}

}  // namespace jaxrl
