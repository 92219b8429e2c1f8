// Operations on each number by itself: scaling, biases, activations and residual sums.
#pragma once

#include "network/layer.h"
#include "network/vectors.h"

namespace jaxrl::network::JAXRL_ISA {

// exp(x) - 1 for x <= 0. With x = n ln 2 + r, that is 2^n (exp(r) - 1) + 2^n - 1, and r is small.
inline Floats expm1_of_negative(Floats x) {
  constexpr float kLog2E = 1.44269504F;
  constexpr float kLn2High = 0.693359375F;  // So few bits that n times it is exact.
  constexpr float kLn2Low = -2.12194440e-4F;
  x = x > -20.0F ? x : repeat(-20.0F);  // Below this, the result rounds to -1.
  const Words n = __builtin_convertvector(x * kLog2E - 0.5F, Words);
  const Floats whole = __builtin_convertvector(n, Floats);
  const Floats r = x - whole * kLn2High - whole * kLn2Low;
  Floats series = repeat(1.0F / 5040);
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F}) {
    series = multiply_add(series, r, repeat(term));
  }
  const auto power = std::bit_cast<Floats>((n + 127) << 23);
  return multiply_add(power, series * r, power - 1.0F);
}

// Runs `operations` on `count` numbers of each site's row, which are those from column `first` on.
inline void run(const Layer& layer, std::span<const Operation> operations,
                std::span<const Site> sites, Rows<float> rows, int first, int count) {
  for (const Operation operation : operations) {
    const auto code = static_cast<Code>(operation.code);
    const auto each = [&](auto function) {
      for (std::size_t row = 0; row < sites.size(); ++row) {
        const std::size_t site = sites[row].index;
        const float* operand =
            code == Code::add_residual
                ? layer.residual[sites[row].lane] + site * layer.width
                : layer.operands + operation.start + site * operation.site_stride + first;
        float* x = rows[row];
        for (int i = 0; i < count; i += kVector) {
          store(x + i, function(load(x + i), load(operand + i)));
        }
      }
    };
    switch (code) {
      case Code::add:
      case Code::add_residual:
        each([](Floats x, Floats y) { return x + y; });
        break;
      case Code::subtract:
        each([](Floats x, Floats y) { return x - y; });
        break;
      case Code::multiply:
        each([](Floats x, Floats y) { return x * y; });
        break;
      case Code::divide:
        each([](Floats x, Floats y) { return x / y; });
        break;
      case Code::max:
        each([](Floats x, Floats y) { return max(x, y); });
        break;
      case Code::min:
        each([](Floats x, Floats y) { return min(x, y); });
        break;
      case Code::elu:
        each([](Floats x, Floats alpha) {
          return x < 0.0F ? alpha * expm1_of_negative(min(x, Floats{})) : x;
        });
        break;
    }
  }
}

}  // namespace jaxrl::network::JAXRL_ISA
