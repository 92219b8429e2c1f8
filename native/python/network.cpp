// The network kernel as XLA custom calls. Their one caller is jaxrl/rollout/reuse/kernel.py.
#include <nanobind/nanobind.h>

#include <algorithm>

#include "network/layer.h"
#include "python/buffers.h"

namespace nb = nanobind;
namespace ffi = xla::ffi;

namespace jaxrl::network {
namespace {

using Integers = ffi::Span<const std::int32_t>;
using Table = ffi::BufferR2<ffi::S32>;
using Activations = ffi::BufferR2<ffi::F32>;

std::span<const Operation> operations_of(Integers numbers) {
  return {reinterpret_cast<const Operation*>(numbers.begin()),
          numbers.size() * sizeof(std::int32_t) / sizeof(Operation)};
}

// Both calls take the result of the call before them, unread, so that XLA runs them in turn.
ffi::Error watch_call(ffi::AnyBuffer before, ffi::AnyBuffer /*previous*/, ffi::AnyBuffer input,
                      ffi::BufferR1<ffi::PRED> active, ffi::Result<ffi::AnyBuffer> after,
                      ffi::Result<Table> changed) {
  if (before.untyped_data() != after->untyped_data()) return ffi::Error::Internal("not aliased");
  const auto inputs = rows_of<const std::byte>(input);
  const auto seen = rows_of<std::byte>(*after);
  const Changes changes = rows_of<std::int32_t>(*changed);
  for (std::size_t lane = 0; lane < inputs.count; ++lane) {
    changes[lane][0] = 0;
    if (active.typed_data()[lane]) {
      JAXRL_FOR_CURRENT_ISA(watch)(inputs[lane], inputs.size, seen[lane], changes[lane]);
    }
  }
  return ffi::Error::Success();
}

// `bias` is where the ending's starts among the operands, or -1.
ffi::Error layer_call(Activations kept, Table /*previous*/, ffi::AnyBuffer source,
                      Table source_changes, ffi::AnyBuffer residual, Table residual_changes,
                      Table readers, Table pieces, Table tiles, Table tile_of_site,
                      ffi::BufferR4<ffi::F32> weights, ffi::BufferR0<ffi::PRED> finite,
                      ffi::BufferR1<ffi::F32> operands, ffi::Result<Activations> outputs,
                      ffi::Result<Table> changes, std::int32_t patch_size,
                      std::int32_t num_channels, Integers columns, Integers before, Integers after,
                      std::int32_t num_registers, std::int32_t bias, bool adds_residual,
                      bool has_relu) {
  if (kept.untyped_data() != outputs->untyped_data()) return ffi::Error::Internal("not aliased");
  const bool has_residual =
      adds_residual || std::ranges::any_of(operations_of(after), [](const Operation& operation) {
        return static_cast<Code>(operation.code) == Code::add_residual;
      });
  const Layer layer{
      .source = rows_of<const std::byte>(source),
      .source_is_bytes = source.element_type() == ffi::U8,
      .source_changes = rows_of<std::int32_t>(source_changes),
      .readers = rows_of<const std::int32_t>(readers),
      .patch_size = patch_size,
      .pieces = rows_of<const std::int32_t>(pieces),
      .columns = {columns.begin(), columns.size()},
      .tiles = rows_of<const std::int32_t>(tiles),
      .tile_of_site = tile_of_site.typed_data(),
      .depth = static_cast<std::size_t>(weights.dimensions()[2]),
      .weights = weights.element_count() > 0 ? weights.typed_data() : nullptr,
      .num_channels = num_channels,
      .width = (num_channels + kPiece - 1) / kPiece * kPiece,
      .panel = static_cast<int>(weights.dimensions()[3]),
      .skips_zeros = *finite.typed_data(),
      .before = operations_of(before),
      .after = operations_of(after),
      .ending = {bias < 0 ? nullptr : operands.typed_data() + bias, adds_residual, has_relu},
      .num_registers = num_registers,
      .operands = operands.typed_data(),
      .residual = has_residual ? rows_of<const float>(residual) : Rows<const float>{},
      .residual_changes = rows_of<std::int32_t>(residual_changes),
      .outputs = rows_of<float>(*outputs),
      .changes = rows_of<std::int32_t>(*changes),
  };
  update(layer);
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER(watch_handler, watch_call,
                       ffi::Ffi::Bind()
                           .Arg<ffi::AnyBuffer>()
                           .Arg<ffi::AnyBuffer>()
                           .Arg<ffi::AnyBuffer>()
                           .Arg<ffi::BufferR1<ffi::PRED>>()
                           .Ret<ffi::AnyBuffer>()
                           .Ret<Table>());

XLA_FFI_DEFINE_HANDLER(layer_handler, layer_call,
                       ffi::Ffi::Bind()
                           .Arg<Activations>()
                           .Arg<Table>()
                           .Arg<ffi::AnyBuffer>()
                           .Arg<Table>()
                           .Arg<ffi::AnyBuffer>()
                           .Arg<Table>()
                           .Arg<Table>()
                           .Arg<Table>()
                           .Arg<Table>()
                           .Arg<Table>()
                           .Arg<ffi::BufferR4<ffi::F32>>()
                           .Arg<ffi::BufferR0<ffi::PRED>>()
                           .Arg<ffi::BufferR1<ffi::F32>>()
                           .Ret<Activations>()
                           .Ret<Table>()
                           .Attr<std::int32_t>("patch_size")
                           .Attr<std::int32_t>("num_channels")
                           .Attr<Integers>("columns")
                           .Attr<Integers>("before")
                           .Attr<Integers>("after")
                           .Attr<std::int32_t>("num_registers")
                           .Attr<std::int32_t>("bias")
                           .Attr<bool>("adds_residual")
                           .Attr<bool>("has_relu"));

}  // namespace
}  // namespace jaxrl::network

void bind_network(nb::module_& module) {
  module.attr("network_watch") =
      nb::capsule(reinterpret_cast<void*>(jaxrl::network::watch_handler));
  module.attr("network_layer") =
      nb::capsule(reinterpret_cast<void*>(jaxrl::network::layer_handler));
}
