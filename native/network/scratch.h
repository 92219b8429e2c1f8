// Scratch memory for vector code.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace jaxrl::network {

// Floats that start on a cache line. They are not cleared, and not kept when the room grows.
class Scratch {
 public:
  // Makes room for `count`.
  float* fit(std::size_t count) {
    if (count > capacity_) {
      const std::size_t capacity = count + count / 4;
      floats_.reset();
      capacity_ = 0;
      floats_.reset(static_cast<float*>(::operator new(capacity * sizeof(float), kCacheLine)));
      capacity_ = capacity;
    }
    return data();
  }

  [[nodiscard]] float* data() const { return floats_.get(); }

 private:
  static constexpr std::align_val_t kCacheLine{64};

  struct Delete {
    void operator()(float* floats) const { ::operator delete(floats, kCacheLine); }
  };

  std::unique_ptr<float, Delete> floats_;
  std::size_t capacity_ = 0;
};

}  // namespace jaxrl::network
