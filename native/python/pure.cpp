// The calls behind jaxrl.atari.make: for XLA on a CPU, and for a host callback from any other
// device.
#include <cstring>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "episode/batch.h"
#include "python/arrays.h"
#include "xla/ffi/api/ffi.h"

namespace jaxrl {
namespace {

namespace ffi = xla::ffi;

// Compiled code names an environment by a hash of its settings, and may be run at any later time.
// So an environment that has been registered is kept.
class Registry {
 public:
  void add(int64_t key, const Environment& environment) {
    const std::scoped_lock lock(mutex_);
    environments_.try_emplace(key, environment);
  }

  const Environment& at(int64_t key) {
    const std::scoped_lock lock(mutex_);
    const auto found = environments_.find(key);
    require(found != environments_.end(), "this process has not made the Atari environment");
    return found->second;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<int64_t, Environment> environments_;
};

Registry& registry() {
  static auto& all = *new Registry;  // Never freed: XLA's threads can outlive static objects.
  return all;
}

using Buffer = std::span<uint8_t>;
using Buffers = std::vector<Buffer>;

// Checks that a buffer holds `size` items of `count` Ts each.
template <typename T>
T* items(Buffer buffer, size_t size, size_t count, size_t alignment = alignof(T)) {
  require(buffer.size() == size * count * sizeof(T), "an array has the wrong shape for this game");
  require(reinterpret_cast<uintptr_t>(buffer.data()) % alignment == 0, "an array is not aligned");
  return reinterpret_cast<T*>(buffer.data());
}

// XLA gives the same buffer as input and output when it can.
void carry_over(Buffer from, Buffer to) {
  require(from.size() == to.size(), "an array has the wrong shape for this game");
  if (from.data() != to.data() && !to.empty()) std::memcpy(to.data(), from.data(), to.size());
}

void run(int64_t key, std::string_view name, const Buffers& in, const Buffers& out) {
  const Environment& environment = registry().at(key);
  const auto is = [&](std::string_view wanted, size_t inputs, size_t outputs) {
    return name == wanted && in.size() == inputs && out.size() == outputs;
  };
  require(!in.empty() && !out.empty(), "unknown call");
  const Buffer state_buffer = name == "screen" ? in[0] : out[0];
  const size_t size = state_buffer.size() / environment.state_bytes();
  auto* states = items<uint8_t>(state_buffer, size, environment.state_bytes(), alignof(Episode));
  const auto batch = [&] {
    const size_t observation_bytes = environment.stack().observation_bytes();
    return Batch{size,
                 states,
                 items<uint8_t>(out[1], size, observation_bytes),
                 items<Status>(out[2], size, 1),
                 items<uint8_t>(out[3], size, kRamBytes),
                 items<uint8_t>(out[4], size, observation_bytes)};
  };
  if (is("reset", 1, 5)) {
    reset_batch(environment, batch(), items<uint32_t>(in[0], size, 2));
  } else if (is("step", 3, 5) || is("step_and_reset", 3, 5)) {
    carry_over(in[0], out[0]);
    carry_over(in[1], out[1]);
    step_batch(environment, batch(), items<int32_t>(in[2], size, 1), name != "step");
  } else if (is("reseed", 2, 1)) {
    carry_over(in[0], out[0]);
    reseed_batch(environment, size, states, items<uint32_t>(in[1], size, 2));
  } else {
    require(is("screen", 1, 1), "unknown call");
    const size_t screen_bytes = environment.game().screen_bytes();
    copy_screens(environment, size, states, items<uint8_t>(out[0], size, screen_bytes));
  }
}

ffi::Error run_for_xla(ffi::RemainingArgs arguments, ffi::RemainingRets results, int64_t key,
                       std::string_view name) {
  const auto bytes = [](const ffi::AnyBuffer& buffer) {
    return Buffer(static_cast<uint8_t*>(buffer.untyped_data()), buffer.size_bytes());
  };
  try {
    Buffers in, out;
    for (size_t index = 0; index < arguments.size(); ++index) {
      in.push_back(bytes(*arguments.get<ffi::AnyBuffer>(index)));
    }
    for (size_t index = 0; index < results.size(); ++index) {
      out.push_back(bytes(**results.get<ffi::AnyBuffer>(index)));
    }
    run(key, name, in, out);
  } catch (const std::exception& error) {
    return ffi::Error::InvalidArgument(error.what());
  }
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER(
    kAtariHandler, run_for_xla,
    ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attr<int64_t>("key").Attr<std::string_view>(
        "name"));

// The lists keep the arrays alive.
void run_for_python(int64_t key, const nb::str& name, const nb::list& inputs,
                    const nb::list& outputs) {
  Buffers in, out;
  for (const nb::handle input : inputs) {
    const auto array = nb::cast<nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>(input, false);
    in.emplace_back(static_cast<uint8_t*>(const_cast<void*>(array.data())), array.nbytes());
  }
  for (const nb::handle output : outputs) {
    const auto array = nb::cast<nb::ndarray<nb::c_contig, nb::device::cpu>>(output, false);
    out.emplace_back(static_cast<uint8_t*>(array.data()), array.nbytes());
  }
  const std::string call = name.c_str();
  const nb::gil_scoped_release released;
  run(key, call, in, out);
}

}  // namespace
}  // namespace jaxrl

void bind_pure(nanobind::module_& module) {
  using namespace jaxrl;
  module.def("register_environment",
             [](int64_t key, const Environment& environment) { registry().add(key, environment); });
  module.def("atari_handler", [] { return nb::capsule(reinterpret_cast<void*>(kAtariHandler)); });
  module.def("run_atari", run_for_python);
}
