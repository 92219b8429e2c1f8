// The step of jaxrl.atari.VectorEnv, for Python and for XLA on a CPU, and what it sends to others.
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <shared_mutex>
#include <unordered_map>

#include "episode/planes.h"
#include "python/shared_lanes.h"
#include "xla/ffi/api/ffi.h"

namespace jaxrl {
namespace {

namespace ffi = xla::ffi;

// Compiled code names its games by a number, and can outlive them.
class Vector {
 public:
  Vector(SharedLanes& shared, const Array<uint8_t>& records, bool episodic_life)
      : shared_(shared), memory_(records), episodic_life_(episodic_life) {
    require(records.size() == shared.lanes.size() * sizeof(Record) &&
                reinterpret_cast<uintptr_t>(records.data()) % alignof(Record) == 0,
            "there must be one record for each lane");
    const std::scoped_lock lock(all().mutex);
    key_ = all().next_key++;
    all().vectors[key_] = this;
  }
  Vector(const Vector&) = delete;
  Vector& operator=(const Vector&) = delete;
  ~Vector() {
    const std::scoped_lock lock(all().mutex);
    all().vectors.erase(key_);
  }

  [[nodiscard]] int64_t key() const { return key_; }

  void step(const Array<const int64_t>& actions, const std::optional<Array<uint8_t>>& copies) {
    const std::vector<int64_t> chosen(actions.data(), actions.data() + actions.size());
    const auto lock = shared_.hold();
    const nb::gil_scoped_release released;
    shared_.lanes.advance(
        records(), chosen, episodic_life_,
        copies ? std::span(copies->data(), copies->size()) : std::span<uint8_t>());
  }

  // The last number of a request only orders the calls.
  static ffi::Error step_for_xla(ffi::Buffer<ffi::S32> request, ffi::ResultBuffer<ffi::U8> stacks,
                                 ffi::ResultBuffer<ffi::S32> records, int64_t key) {
    try {
      const std::shared_lock registry(all().mutex);
      const auto found = all().vectors.find(key);
      require(found != all().vectors.end(), "these environments are closed");
      Vector& self = *found->second;
      require(request.element_count() && records->size_bytes() == self.memory_.size(),
              "an array has the wrong shape for these games");
      const std::vector<int64_t> actions(request.typed_data(),
                                         request.typed_data() + request.element_count() - 1);
      const auto lock = self.shared_.hold();
      self.shared_.lanes.advance(self.records(), actions, self.episodic_life_,
                                 {stacks->typed_data(), stacks->element_count()});
      std::memcpy(records->typed_data(), self.memory_.data(), self.memory_.size());
    } catch (const std::exception& error) {
      return ffi::Error::InvalidArgument(error.what());
    }
    return ffi::Error::Success();
  }

 private:
  struct Registry {
    std::shared_mutex mutex;
    std::unordered_map<int64_t, Vector*> vectors;
    int64_t next_key = 0;
  };

  static Registry& all() {
    static auto& registry = *new Registry;  // Never freed: XLA's threads can outlive statics.
    return registry;
  }

  std::span<Record> records() {
    return {reinterpret_cast<Record*>(memory_.data()), shared_.lanes.size()};
  }

  SharedLanes& shared_;
  Array<uint8_t> memory_;
  bool episodic_life_;
  int64_t key_;
};

XLA_FFI_DEFINE_HANDLER(kVectorHandler, Vector::step_for_xla,
                       ffi::Ffi::Bind()
                           .Arg<ffi::Buffer<ffi::S32>>()
                           .Ret<ffi::Buffer<ffi::U8>>()
                           .Ret<ffi::Buffer<ffi::S32>>()
                           .Attr<int64_t>("key"));

size_t place(const Array<const uint8_t>& stacks, const Array<uint8_t>& slots,
             const Array<int32_t, nb::ndim<2>>& sources, const Array<int32_t>& written,
             const Array<uint8_t>& parcel) {
  require(stacks.size() && stacks.size() == slots.size() && sources.size() &&
              stacks.size() % sources.size() == 0 && written.size() >= sources.size(),
          "the stacks have the wrong shape");
  const nb::gil_scoped_release released;
  return place_planes(
      {stacks.data(), stacks.size()},
      {{slots.data(), slots.size()}, {sources.data(), sources.size()}, sources.shape(1)},
      {written.data(), written.size()}, {parcel.data(), parcel.size()});
}

}  // namespace

void bind_vector(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Vector>(module, "Vector")
      .def(nb::init<SharedLanes&, const Array<uint8_t>&, bool>(), "lanes"_a,
           "records"_a.noconvert(), "episodic_life"_a, nb::keep_alive<1, 2>())
      .def("step", &Vector::step, "actions"_a, "copies"_a.noconvert() = nb::none())
      .def_prop_ro("key", &Vector::key);
  module.def("vector_handler", [] { return nb::capsule(reinterpret_cast<void*>(kVectorHandler)); });
  module.def("place_planes", place, "stacks"_a, "slots"_a.noconvert(), "sources"_a.noconvert(),
             "written"_a.noconvert(), "parcel"_a.noconvert());
}

}  // namespace jaxrl
