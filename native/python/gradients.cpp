// Gradients on distinct patches as XLA custom calls. Their one caller is jaxrl/training/patches.py.
#include <nanobind/nanobind.h>

#include <algorithm>
#include <exception>
#include <mutex>
#include <stdexcept>

#include "gradients/numbering.h"
#include "gradients/trunk.h"
#include "python/buffers.h"

namespace nb = nanobind;
namespace ffi = xla::ffi;

namespace jaxrl::gradients {
namespace {

using network::rows_of;
using Table = ffi::BufferR2<ffi::S32>;
using Matrix = ffi::BufferR2<ffi::F32>;
using Samples = ffi::BufferR1<ffi::S32>;
using Ticket = ffi::BufferR0<ffi::U32>;

// The size of a pass depends on the pictures, so it cannot be one of XLA's results. The latest is
// kept here, and its forward call gives a ticket. A backward call whose ticket is out of date goes
// forward again, so both calls are pure functions of their other arguments.
struct Latest {
  std::mutex mutex;
  Pass pass;
  std::uint32_t ticket = 0;

  static Latest& instance() {
    static Latest& latest = *new Latest;  // XLA's threads can outlive static objects.
    return latest;
  }
};

// No exception may reach XLA.
ffi::Error on_threads(std::int32_t count, const auto& work) {
  try {
    every_core();  // Its claim keeps the pool's threads between calls.
    work(Threads(count));
    return ffi::Error::Success();
  } catch (const std::exception& error) {
    return ffi::Error::Internal(error.what());
  }
}

// The pictures, their windows, centres and gains, and then for each layer its numbers, windows,
// weights and bias.
Trunk trunk_of(const ffi::RemainingArgs& arrays, float limit) {
  std::size_t index = 0;
  const auto next = [&] { return arrays.get<ffi::AnyBuffer>(index++).value(); };
  Trunk trunk{.pixels = {.pictures = rows_of<const std::uint8_t>(next()),
                         .windows = rows_of<const std::int32_t>(next()),
                         .centres = rows_of<const float>(next()),
                         .gains = rows_of<const float>(next()),
                         .limit = limit},
              .layers = {}};
  while (index < arrays.size()) {
    const ffi::AnyBuffer numbers = next(), windows = next(), weights = next(), bias = next();
    trunk.layers.push_back({.numbers = rows_of<const std::int32_t>(numbers),
                            .windows = rows_of<const std::int32_t>(windows),
                            .weights = weights.typed_data<float>(),
                            .bias = bias.typed_data<float>(),
                            .depth = static_cast<int>(weights.dimensions()[1]),
                            .width = static_cast<int>(weights.dimensions()[2])});
  }
  return trunk;
}

std::span<const std::int32_t> checked(const Samples& samples, const Trunk& trunk) {
  const std::span all(samples.typed_data(), samples.element_count());
  const auto is_known = [&](std::size_t sample) { return sample < trunk.pixels.pictures.count; };
  if (!std::ranges::all_of(all, is_known)) throw std::out_of_range("no such sample in the rollout");
  return all;
}

// `source` is [steps, games, planes, ...].
ffi::Error number_call(ffi::AnyBuffer source, Table windows, ffi::Result<Table> numbers,
                       bool by_position, std::int32_t num_threads) {
  return on_threads(num_threads, [&](const Threads& threads) {
    const auto shape = source.dimensions();
    const std::size_t per_sample = shape[2], per_step = shape[1] * per_sample;
    const std::size_t count = shape[0] * per_step;
    const auto* const bytes = static_cast<const std::byte*>(source.untyped_data());
    const Planes planes{{bytes, count, source.size_bytes() / count}, per_sample, per_step};
    number_patches(planes, rows_of<const std::int32_t>(windows), by_position, threads,
                   numbers->typed_data());
  });
}

ffi::Error forward_call(Samples samples, ffi::RemainingArgs arrays, ffi::Result<Matrix> features,
                        ffi::Result<Ticket> ticket, float limit, std::int32_t num_threads) {
  return on_threads(num_threads, [&](const Threads& threads) {
    const Trunk trunk = trunk_of(arrays, limit);
    Latest& latest = Latest::instance();
    const std::scoped_lock lock(latest.mutex);
    *ticket->typed_data() = ++latest.ticket;
    latest.pass.forward(trunk, checked(samples, trunk), threads, features->typed_data());
  });
}

// Its results are the gradients of each layer's weights and bias.
ffi::Error backward_call(Ticket ticket, Matrix of_features, Samples samples,
                         ffi::RemainingArgs arrays, ffi::RemainingRets results, float limit,
                         std::int32_t num_threads) {
  return on_threads(num_threads, [&](const Threads& threads) {
    const Trunk trunk = trunk_of(arrays, limit);
    const auto result = [&](std::size_t index) {
      return results.get<ffi::AnyBuffer>(index).value()->typed_data<float>();
    };
    std::vector<Gradient> gradients;
    for (std::size_t i = 0; i < results.size(); i += 2)
      gradients.push_back({result(i), result(i + 1)});

    Latest& latest = Latest::instance();
    const std::scoped_lock lock(latest.mutex);
    if (*ticket.typed_data() != latest.ticket) {
      ++latest.ticket;
      std::vector<float> features(of_features.element_count());
      latest.pass.forward(trunk, checked(samples, trunk), threads, features.data());
    }
    latest.pass.backward(trunk, of_features.typed_data(), threads, gradients);
  });
}

XLA_FFI_DEFINE_HANDLER(number_handler, number_call,
                       ffi::Ffi::Bind()
                           .Arg<ffi::AnyBuffer>()
                           .Arg<Table>()
                           .Ret<Table>()
                           .Attr<bool>("by_position")
                           .Attr<std::int32_t>("threads"));

XLA_FFI_DEFINE_HANDLER(forward_handler, forward_call,
                       ffi::Ffi::Bind()
                           .Arg<Samples>()
                           .RemainingArgs()
                           .Ret<Matrix>()
                           .Ret<Ticket>()
                           .Attr<float>("limit")
                           .Attr<std::int32_t>("threads"));

XLA_FFI_DEFINE_HANDLER(backward_handler, backward_call,
                       ffi::Ffi::Bind()
                           .Arg<Ticket>()
                           .Arg<Matrix>()
                           .Arg<Samples>()
                           .RemainingArgs()
                           .RemainingRets()
                           .Attr<float>("limit")
                           .Attr<std::int32_t>("threads"));

}  // namespace
}  // namespace jaxrl::gradients

void bind_gradients(nb::module_& module) {
  using namespace jaxrl::gradients;
  module.attr("patches_number") = nb::capsule(reinterpret_cast<void*>(number_handler));
  module.attr("patches_forward") = nb::capsule(reinterpret_cast<void*>(forward_handler));
  module.attr("patches_backward") = nb::capsule(reinterpret_cast<void*>(backward_handler));
}
