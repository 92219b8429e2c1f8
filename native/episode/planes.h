// Keeps each distinct plane of a lane's observation in a slot, so that only the slots that change
// need be sent to a device. See jaxrl/planes.py.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace jaxrl {

// `slots` and `stacks` are [lanes, depth, plane bytes], and the others [lanes, depth]. Afterwards
// `sources` has the slot of each plane, counting over all lanes, and `changed` marks those written.
void place_planes(std::span<const uint8_t> stacks, size_t depth, std::span<uint8_t> slots,
                  std::span<int32_t> sources, std::span<bool> changed);

}  // namespace jaxrl
