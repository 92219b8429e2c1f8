// Scratch memory for vector code.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>

namespace jaxrl::network {

// Floats that start on a cache line. They are not cleared, and not kept when the room grows.
class Scratch {
 public:
  // Makes room for `count`.
  float* fit(std::size_t count) {
    if (count * sizeof(float) > size_) grow((count + count / 4) * sizeof(float));
    return data();
  }

  [[nodiscard]] float* data() const { return floats_.get(); }

 private:
  static constexpr std::size_t kCacheLine = 64, kHugePage = std::size_t{2} << 20;

  struct Free {
    void operator()(float* floats) const { std::free(floats); }
  };

  // Rows are read in no order, so with small pages most would miss the table of addresses.
  void grow(std::size_t size) {
    const std::size_t unit = size < kHugePage / 2 ? kCacheLine : kHugePage;
    size = (size + unit - 1) / unit * unit;
    size_ = 0;
    floats_.reset();
    floats_.reset(static_cast<float*>(std::aligned_alloc(unit, size)));
    if (floats_ == nullptr) throw std::bad_alloc();
    size_ = size;
#ifdef MADV_HUGEPAGE
    if (unit == kHugePage) madvise(floats_.get(), size, MADV_HUGEPAGE);
#endif
  }

  std::unique_ptr<float, Free> floats_;
  std::size_t size_ = 0;  // In bytes.
};

}  // namespace jaxrl::network
