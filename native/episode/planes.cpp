#include "episode/planes.h"

#include <atomic>
#include <cstring>

#include "threads.h"

namespace jaxrl {

size_t pack_planes(std::span<uint8_t> held, std::span<const uint8_t> current, size_t planes,
                   size_t plane_bytes, std::span<uint8_t> sent, std::span<int32_t> sources) {
  std::atomic<size_t> num_sent = 0;
  const size_t room = sent.size() / plane_bytes;
  const auto pack_lane = [&](size_t lane) {
    const size_t first = lane * planes;
    size_t shift = 1;  // A stack moves as a whole, so the last shift that fitted is tried first.
    const auto source_of = [&](size_t plane) -> size_t {
      const uint8_t* wanted = &current[plane * plane_bytes];
      for (size_t tried = 0; tried < planes; ++tried, ++shift) {
        const size_t old = first + (plane + shift) % planes;
        if (std::memcmp(wanted, &held[old * plane_bytes], plane_bytes) == 0) return old;
      }
      for (size_t twin = first; twin < plane; ++twin) {  // A new stack is padded with copies.
        if (std::memcmp(wanted, &current[twin * plane_bytes], plane_bytes) == 0) {
          return sources[twin];
        }
      }
      const size_t place = num_sent++;
      if (place < room) std::memcpy(&sent[place * plane_bytes], wanted, plane_bytes);
      return sources.size() + place;
    };
    for (size_t plane = first; plane < first + planes; ++plane) {
      sources[plane] = static_cast<int32_t>(source_of(plane));
    }
    std::memcpy(&held[first * plane_bytes], &current[first * plane_bytes], planes * plane_bytes);
  };
  every_core().for_each(sources.size() / planes, pack_lane);
  return num_sent;
}

}  // namespace jaxrl
