// Describes new observations by the planes of the old ones, so that only what is new need be sent
// to a device. See jaxrl/planes.py.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace jaxrl {

// `held` and `current` are [lanes, planes, plane_bytes]. Each current plane gets a source: its
// index among the held planes, or the number of those plus its index in `sent`. `held` becomes
// `current`. Returns how many planes there were to send, which may be more than `sent` could take.
size_t pack_planes(std::span<uint8_t> held, std::span<const uint8_t> current, size_t planes,
                   size_t plane_bytes, std::span<uint8_t> sent, std::span<int32_t> sources);

}  // namespace jaxrl
