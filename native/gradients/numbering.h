// Numbers the patches of a rollout, so that equal patches, and only those, have equal numbers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "network/layer.h"
#include "threads.h"

namespace jaxrl::gradients {

using network::Rows;

// A plane is some channels of a picture, or the numbers of the patches one layer down.
struct Planes {
  Rows<const std::byte> bytes;  // In the order [steps, games, planes of a sample].
  std::size_t per_sample;
  std::size_t per_step;
};

// Row p of `windows` says at which bytes of a plane the words of patch p start. A word is four
// bytes. If `by_position`, patches at different positions count as different. `numbers` is
// [planes, patches], and they count up from 0 in the order in which patches are first seen.
void number_patches(const Planes& planes, Rows<const std::int32_t> windows, bool by_position,
                    const Threads& threads, std::int32_t* numbers);

}  // namespace jaxrl::gradients
