// Keeps each distinct plane of a lane's observation in a slot, so that only the slots that change
// need be sent to a device. See jaxrl/planes.py.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace jaxrl {

struct Slots {
  std::span<uint8_t> planes;   // [lanes, depth, plane bytes]
  std::span<int32_t> sources;  // [lanes, depth]: the slot of each plane, counting over all lanes.
  size_t depth;
};

// Puts `stacks` in the slots, lists the slots that were written in `written`, and returns how many.
// `parcel` gets a copy of as many of those as it has room for.
size_t place_planes(std::span<const uint8_t> stacks, const Slots& slots, std::span<int32_t> written,
                    std::span<uint8_t> parcel);

}  // namespace jaxrl
