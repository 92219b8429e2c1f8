// XLA's buffers as the network code takes them.
#pragma once

#include "network/layer.h"
#include "xla/ffi/api/ffi.h"

namespace jaxrl::network {

// A row for each index of the first axis.
template <typename T, typename Buffer>
Rows<T> rows_of(const Buffer& buffer) {
  const auto count = static_cast<std::size_t>(buffer.dimensions()[0]);
  if (count == 0) return {};
  return {static_cast<T*>(buffer.untyped_data()), count, buffer.size_bytes() / sizeof(T) / count};
}

}  // namespace jaxrl::network
