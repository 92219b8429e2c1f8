// From the gradient of a layer's outputs to those of its weights and inputs.
#include "gradients/pieces.h"

namespace jaxrl::gradients::JAXRL_ISA {
namespace {

// Pairs are multiplied this many at a time: one bit each of a word.
constexpr int kBlock = 64;

// Bit r of `columns[i]` is set if row r has something other than zero in column i.
void find_nonzero_rows(const float* rows, int count, int depth, std::uint64_t* columns) {
  for (int i = 0; i < depth; i += kVector) {
    Words halves[2]{};
    for (int half = 0; half < 2; ++half) {
      for (int row = std::min(count, 32 * half + 32); row-- > 32 * half;) {
        const Words is_set = bits_of(load(rows + row * kInputStride + i)) != 0;  // -1 or 0.
        halves[half] = halves[half] << 1 | (is_set & 1);
      }
    }
    for (int lane = 0; lane < kVector; ++lane) {
      const auto low = static_cast<std::uint32_t>(halves[0][lane]);
      columns[i + lane] = std::uint64_t{static_cast<std::uint32_t>(halves[1][lane])} << 32 | low;
    }
  }
}

// [depth, columns], with rows `stride` apart, to [columns, depth].
void transpose(const float* from, std::size_t stride, int depth, int columns, float* to) {
  using Four = float __attribute__((vector_size(16)));
  const auto low = [](Four a, Four b) { return Four{a[0], b[0], a[1], b[1]}; };
  const auto high = [](Four a, Four b) { return Four{a[2], b[2], a[3], b[3]}; };
  for (int i = 0; i < depth; i += 4) {
    for (int j = 0; j < columns; j += 4) {
      const auto row = [&](int r) { return load_bytes<Four>(from + (i + r) * stride + j); };
      const Four a = low(row(0), row(2)), b = low(row(1), row(3));
      const Four c = high(row(0), row(2)), d = high(row(1), row(3));
      const Four turned[]{low(a, b), high(a, b), low(c, d), high(c, d)};
#pragma GCC unroll 4
      for (int r = 0; r < 4; ++r) std::memcpy(to + (j + r) * depth + i, &turned[r], sizeof(Four));
    }
  }
}

// The gradient of a pair's product is the sum over the sites that use it.
template <int kPanel>
void sum_sites(const Tap& tap, int first, int count, const float* of_outputs, std::size_t stride,
               float* of_products) {
  const int last = static_cast<int>(tap.sites.size()) - 1;
  // How many sites a pair has cannot be foreseen, so this loop does not branch on it.
  Floats sums[kPanel / kVector]{};
  for (int at = tap.starts[first], end = tap.starts[first + count], before = -1; at < end; ++at) {
    fetch(of_outputs + tap.sites[std::min(at + kAhead, last)] * stride, kPanel);
    const std::int32_t site = tap.sites[at], pair = tap.pairs[site];
    const Words goes_on = Words{} - static_cast<int>(pair == before);
    const float* const from = of_outputs + site * stride;
    float* const to = of_products + (pair - first) * kPanel;
#pragma GCC unroll 16
    for (int v = 0; v < kPanel / kVector; ++v) {
      sums[v] = std::bit_cast<Floats>(bits_of(sums[v]) & goes_on) + load(from + v * kVector);
      store(to + v * kVector, sums[v]);
    }
    before = pair;
  }
}

}  // namespace

void differentiate_pairs(const Stage& stage, Piece piece, const float* of_outputs,
                         float* of_weights) {
  const Layer& layer = stage.layer;
  const Tap& tap = stage.plan.taps[piece.tap];
  const int depth = layer.depth, width = layer.width;
  alignas(64) float inputs[kTaskSize * kInputStride];
  std::uint64_t nonzero_rows[kTaskSize / kBlock][kMaxDepth];
  gather_inputs(stage, piece, inputs);
  for (int first = 0; first < piece.count; first += kBlock) {
    find_nonzero_rows(inputs + first * kInputStride, std::min(kBlock, piece.count - first), depth,
                      nonzero_rows[first / kBlock]);
  }

  with_width(layer.panel(), [&](auto constant) {
    constexpr int kPanel = constant;
    alignas(64) float transposed[kPanel * kMaxDepth], of_products[kBlock * kPanel];
    for (int channel = 0; channel < width; channel += kPanel) {
      const float* const weights = layer.weights + piece.tap * layer.tap_size() + channel;
      if (stage.inputs != nullptr) transpose(weights, width, depth, kPanel, transposed);
      for (int first = 0; first < piece.count; first += kBlock) {
        const int count = std::min(kBlock, piece.count - first);
        sum_sites<kPanel>(tap, piece.first + first, count, of_outputs + channel, width,
                          of_products);
        for (int i = 0; i < depth; ++i) {
          if (first == 0 && channel + kPanel < width) {
            for (int j = kPanel; j < 2 * kPanel; j += kLine) {
              prefetch(weights + i * width + j);
              prefetch(of_weights + i * width + channel + j);
            }
          }
          multiply_row<kPanel, kSets<kPanel>, kInputStride>(
              inputs + first * kInputStride + i, nonzero_rows[first / kBlock][i], of_products,
              of_weights + i * width + channel, first > 0);
        }
        if (stage.inputs == nullptr) continue;
        std::uint64_t terms[kBlock];
        for (int row = 0; row < count; ++row) {
          terms[row] = nonzero_terms(of_products + row * kPanel, kPanel);
        }
        float* const of_inputs = stage.by_pair + (tap.offset + piece.first + first) * depth;
        with_width(depth, [&](auto other) {
          constexpr int kDepth = other;
          for (int row = 0; row < count; ++row) {
            multiply_row<kDepth, kSets<kDepth>>(of_products + row * kPanel, terms[row], transposed,
                                                of_inputs + row * kDepth, channel > 0);
          }
        });
      }
    }
  });
}

// An input's gradient is the sum over the taps that read it, where its ReLU let it through.
void sum_readers(const Stage& stage, std::size_t first_input, float* of_inputs) {
  const std::size_t depth = stage.layer.depth;
  const std::size_t end = std::min(first_input + kTaskSize, stage.plan.inputs.size());
  std::fill(of_inputs + first_input * depth, of_inputs + end * depth, 0.0F);
  for (const Tap& tap : stage.plan.taps) {
    const auto pair_at = [&](std::size_t input) -> std::size_t {
      return std::ranges::lower_bound(tap.inputs, static_cast<int>(input)) - tap.inputs.begin();
    };
    for (std::size_t pair = pair_at(first_input), last = pair_at(end); pair < last; ++pair) {
      const float* const from = stage.by_pair + (tap.offset + pair) * depth;
      float* const to = of_inputs + tap.inputs[pair] * depth;
      for (std::size_t i = 0; i < depth; i += kVector) store(to + i, load(to + i) + load(from + i));
    }
  }
  for (std::size_t i = first_input * depth; i < end * depth; i += kVector) {
    store(of_inputs + i, load(stage.inputs + i) > 0.0F ? load(of_inputs + i) : Floats{});
  }
}

void add_rows(Rows<const float> rows, float* sum) {
  for (std::size_t row = 0; row < rows.count; ++row) {
    for (std::size_t i = 0; i < rows.size; i += kVector) {
      store(sum + i, load(sum + i) + load(rows[row] + i));
    }
  }
}

}  // namespace jaxrl::gradients::JAXRL_ISA
