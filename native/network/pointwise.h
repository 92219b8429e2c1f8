// Operations on each site by itself: scaling, biases, activations, norms and residual sums.
#pragma once

#include <array>
#include <type_traits>

#include "network/functions.h"
#include "network/layer.h"
#include "network/vectors.h"

namespace jaxrl::network::JAXRL_ISA {

// Where an operation finds one of its inputs.
struct Argument {
  const float* data;
  std::size_t row_stride;
  std::size_t site_stride;
  std::size_t step;  // 0 if one vector serves for all the channels.
};

// The sum of `count` numbers, throughout a vector. Every width of vector adds in the same order.
inline Floats sum_of(const float* row, int count) {
  constexpr int kVectors = kPiece / kVector;
  Words index{};
  for (int i = 0; i < kVector; ++i) index[i] = i;
  std::array<Floats, kVectors> sums{};
  for (int first = 0; first < count; first += kPiece) {
    for (int v = 0; v < kVectors; ++v) {
      const int start = first + v * kVector;
      sums[v] += index < count - start ? load(row + start) : Floats{};
    }
  }
  using Four = float __attribute__((vector_size(16)));
  const auto fours = std::bit_cast<std::array<Four, 4>>(sums);
  const Four sum = (fours[0] + fours[2]) + (fours[1] + fours[3]);
  return repeat((sum[0] + sum[2]) + (sum[1] + sum[3]));
}

// Runs `operations` on `count` numbers of each site's row, which are those from column `first` on.
// `rows` is register 0, and the others follow it. Returns the register that holds the results.
inline Rows<float> run(const Layer& layer, std::span<const Operation> operations,
                       std::span<const Site> sites, Rows<float> rows, int first, int count) {
  const auto at = [&](int index) { return rows[index * rows.count]; };
  Rows<float> results = rows;
  for (const Operation& operation : operations) {
    std::array<Argument, 3> arguments{};
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const Operation::Input input = operation.inputs[i];
      const std::size_t step = input.is_narrow != 0 ? 0 : 1;
      if (input.index == kOperand) {
        arguments[i] = {layer.operands + operation.start + step * first, 0,
                        static_cast<std::size_t>(operation.site_stride), step};
      } else {
        arguments[i] = {at(input.index), rows.size, 0, step};
      }
    }
    results.data = at(operation.output.index);
    const std::size_t size = operation.output.is_narrow != 0 ? kVector : count;

    const auto each = [&]<typename Function>(Function function) {
      for (std::size_t row = 0; row < sites.size(); ++row) {
        const auto reader = [&](Argument from) {
          const float* data =
              from.data + row * from.row_stride + sites[row].index * from.site_stride;
          return [data, step = from.step](std::size_t i) { return load(data + i * step); };
        };
        const auto x = reader(arguments[0]), y = reader(arguments[1]), z = reader(arguments[2]);
        float* const to = results[row];
        for (std::size_t i = 0; i < size; i += kVector) {
          if constexpr (std::is_invocable_v<Function, Floats>) {
            store(to + i, function(x(i)));
          } else if constexpr (std::is_invocable_v<Function, Floats, Floats>) {
            store(to + i, function(x(i), y(i)));
          } else {
            store(to + i, function(x(i), y(i), z(i)));
          }
        }
      }
    };
    const auto truth = [](Words mask) { return mask ? repeat(1.0F) : Floats{}; };
    // clang-format off
    switch (static_cast<Code>(operation.code)) {
      case Code::add: each([](Floats x, Floats y) { return x + y; }); break;
      case Code::sub: each([](Floats x, Floats y) { return x - y; }); break;
      case Code::mul: each([](Floats x, Floats y) { return x * y; }); break;
      case Code::div: each([](Floats x, Floats y) { return x / y; }); break;
      case Code::max: each([](Floats x, Floats y) { return max(x, y); }); break;
      case Code::min: each([](Floats x, Floats y) { return min(x, y); }); break;
      case Code::gt: each([&](Floats x, Floats y) { return truth(x > y); }); break;
      case Code::ge: each([&](Floats x, Floats y) { return truth(x >= y); }); break;
      case Code::select_n: each([](Floats x, Floats y, Floats z) { return x == 0 ? y : z; }); break;
      case Code::copy: each([](Floats x) { return x; }); break;
      case Code::neg: each([](Floats x) { return -x; }); break;
      case Code::abs: each([](Floats x) { return abs(x); }); break;
      case Code::sqrt: each([](Floats x) { return sqrt(x); }); break;
      case Code::rsqrt: each([](Floats x) { return 1.0F / sqrt(x); }); break;
      case Code::exp: each([](Floats x) { return exp(x); }); break;
      case Code::elu: each([](Floats x) { return elu(x); }); break;
      case Code::logistic: each([](Floats x) { return logistic(x); }); break;
      case Code::tanh: each([](Floats x) { return tanh(x); }); break;
      case Code::erf: each([](Floats x) { return erf(x); }); break;
      case Code::erfc: each([](Floats x) { return erfc(x); }); break;
      // clang-format on
      case Code::reduce_sum:
        for (std::size_t row = 0; row < sites.size(); ++row) {
          store(results[row], sum_of(arguments[0].data + row * rows.size, layer.num_channels));
        }
        break;
      case Code::add_residual:
        for (std::size_t row = 0; row < sites.size(); ++row) {
          const float* const x = arguments[0].data + row * rows.size;
          const float* const y = layer.residual[sites[row].lane] + sites[row].index * size;
          for (std::size_t i = 0; i < size; i += kVector) {
            store(results[row] + i, load(x + i) + load(y + i));
          }
        }
        break;
    }
  }
  return results;
}

}  // namespace jaxrl::network::JAXRL_ISA
