#include "gradients/numbering.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <vector>

namespace jaxrl::gradients {
namespace {

// Until a patch is numbered, its place holds its hash, which is not negative, or this.
constexpr std::int32_t kUnchanged = -1;
constexpr std::size_t kPlanesPerTask = 64;

struct Patch {
  const std::byte* plane;
  std::span<const std::int32_t> window;

  [[nodiscard]] std::uint32_t word(std::size_t index) const {
    std::uint32_t word = 0;
    std::memcpy(&word, plane + window[index], sizeof word);
    return word;
  }

  bool operator==(const Patch& other) const {
    std::uint32_t difference = 0;
    for (std::size_t i = 0; i < window.size(); ++i) difference |= word(i) ^ other.word(i);
    return difference == 0;
  }

  [[nodiscard]] std::int32_t hash(std::uint64_t seed) const {
    constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15;
    std::uint64_t hash = seed * kOdd;
    for (std::size_t i = 0; i < window.size(); ++i) hash = (std::rotl(hash, 23) ^ word(i)) * kOdd;
    return static_cast<std::int32_t>(hash >> 33);
  }
};

// Most patches are as they were a step ago, and are neither hashed nor looked up.
class Numbering {
 public:
  Numbering(const Planes& planes, Rows<const std::int32_t> windows, bool by_position,
            std::int32_t* numbers)
      : planes_(planes),
        windows_(windows),
        by_position_(by_position),
        numbers_{numbers, planes.bytes.count, windows.count},
        pasts_(planes.bytes.count) {}

  // Planes can be hashed in any order, and at once.
  void hash(std::size_t plane) {
    Past& past = pasts_[plane];
    const bool has_past = plane >= planes_.per_step;
    if (has_past) {
      past.plane = plane - planes_.per_step;
      // In a stack of frames, all but the newest were there a step ago, in another place.
      const std::size_t first = past.plane - past.plane % planes_.per_sample;
      for (std::size_t other = first; other < first + planes_.per_sample; ++other) {
        if (std::memcmp(planes_.bytes[plane], planes_.bytes[other], planes_.bytes.size) == 0) {
          past.plane = other;
          return;
        }
      }
    }
    for (std::size_t position = 0; position < windows_.count; ++position) {
      const Patch now = patch(plane, position);
      const bool changed = !has_past || now != patch(past.plane, position);
      numbers_[plane][position] = changed ? now.hash(by_position_ ? position : 0) : kUnchanged;
      past.num_changed += changed ? 1 : 0;
    }
  }

  void number() {
    std::size_t num_changed = 0;
    for (const Past& past : pasts_) num_changed += past.num_changed;
    slots_.resize(std::bit_ceil(num_changed + num_changed / 2 + 1));
    for (std::size_t plane = 0; plane < pasts_.size(); ++plane) {
      const std::int32_t* const before = numbers_[pasts_[plane].plane];
      const std::span numbers(numbers_[plane], numbers_.size);
      if (pasts_[plane].num_changed == 0) {
        std::copy_n(before, numbers.size(), numbers.data());
        continue;
      }
      for (const std::int32_t hash : numbers)
        __builtin_prefetch(&slots_[hash & (slots_.size() - 1)]);
      for (std::size_t position = 0; position < numbers.size(); ++position) {
        const std::int32_t hash = numbers[position];
        numbers[position] = hash == kUnchanged ? before[position] : look_up(hash, plane, position);
      }
    }
  }

 private:
  struct Past {
    std::size_t plane = 0;  // Of the step before, with which this one was compared.
    std::size_t num_changed = 0;
  };

  // Where a patch was first seen. Slots hold no copy of it, so they take little memory.
  struct Slot {
    std::int32_t hash = kUnchanged;  // While the slot is empty.
    std::uint32_t place = 0;
  };

  [[nodiscard]] Patch patch(std::size_t plane, std::size_t position) const {
    return {planes_.bytes[plane], {windows_[position], windows_.size}};
  }

  std::int32_t look_up(std::int32_t hash, std::size_t plane, std::size_t position) {
    const auto per_plane = static_cast<std::uint32_t>(windows_.count);
    for (std::size_t index = hash;; ++index) {
      Slot& slot = slots_[index & (slots_.size() - 1)];
      if (slot.hash == kUnchanged) {
        slot = {hash, static_cast<std::uint32_t>(plane * per_plane + position)};
        return count_++;
      }
      if (slot.hash != hash || (by_position_ && slot.place % per_plane != position)) continue;
      if (patch(plane, position) == patch(slot.place / per_plane, slot.place % per_plane)) {
        return numbers_.data[slot.place];
      }
    }
  }

  Planes planes_;
  Rows<const std::int32_t> windows_;
  bool by_position_;
  Rows<std::int32_t> numbers_;
  std::vector<Past> pasts_;
  std::vector<Slot> slots_;
  std::int32_t count_ = 0;
};

}  // namespace

void number_patches(const Planes& planes, Rows<const std::int32_t> windows, bool by_position,
                    const Threads& threads, std::int32_t* numbers) {
  Numbering numbering(planes, windows, by_position, numbers);
  const std::size_t count = planes.bytes.count;
  threads.for_each((count + kPlanesPerTask - 1) / kPlanesPerTask, [&](std::size_t task) {
    const std::size_t end = std::min(count, (task + 1) * kPlanesPerTask);
    for (std::size_t plane = task * kPlanesPerTask; plane < end; ++plane) numbering.hash(plane);
  });
  numbering.number();
}

}  // namespace jaxrl::gradients
