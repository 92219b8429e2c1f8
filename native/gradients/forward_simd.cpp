// From a layer's inputs to its outputs.
#include "gradients/pieces.h"

namespace jaxrl::gradients::JAXRL_ISA {

void multiply_pairs(const Stage& stage, Piece piece) {
  const Layer& layer = stage.layer;
  alignas(64) float inputs[kTaskSize * kInputStride];
  std::uint64_t terms[kTaskSize];
  gather_inputs(stage, piece, inputs);
  std::uint64_t any_terms = 0;
  for (int row = 0; row < piece.count; ++row) {
    any_terms |= terms[row] = nonzero_terms(inputs + row * kInputStride, layer.depth);
  }

  const std::size_t first_pair = stage.plan.taps[piece.tap].offset + piece.first;
  with_width(layer.panel(), [&](auto constant) {
    constexpr int kPanel = constant;
    alignas(64) float panel[kMaxDepth * kPanel];
    for (int channel = 0; channel < layer.width; channel += kPanel) {
      const float* const weights = layer.weights + piece.tap * layer.tap_size() + channel;
      for (std::uint64_t left = any_terms; left != 0; left &= left - 1) {
        const int term = std::countr_zero(left);
#pragma GCC unroll 16
        for (int i = 0; i < kPanel; i += kVector) {
          store(panel + term * kPanel + i, load(weights + term * layer.width + i));
        }
      }
      float* const products = stage.by_pair + channel * stage.plan.num_pairs + first_pair * kPanel;
      for (int row = 0; row < piece.count; ++row) {
        if (channel + kPanel < layer.width && row < layer.depth) {
          for (int i = 0; i < kPanel; i += kLine)
            prefetch(weights + row * layer.width + kPanel + i);
        }
        multiply_row<kPanel, kSets<kPanel>>(inputs + row * kInputStride, terms[row], panel,
                                            products + row * kPanel, false);
      }
    }
  });
}

void sum_taps(const Stage& stage, int first_channel, std::size_t first_site, bool has_relu,
              float* outputs) {
  const Layer& layer = stage.layer;
  const int count = std::min<std::size_t>(kTaskSize, stage.plan.num_sites - first_site);
  with_width(layer.panel(), [&](auto constant) {
    constexpr int kPanel = constant;
    constexpr int kVectors = kPanel / kVector;
    const float* const products = stage.by_pair + first_channel * stage.plan.num_pairs;
    for (int row = 0; row < count; ++row) {
      const std::size_t site = first_site + row, next = site + (row + 1 < count ? 1 : 0);
      Floats sums[kVectors];
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) sums[v] = load(layer.bias + first_channel + v * kVector);
      for (const Tap& tap : stage.plan.taps) {
        fetch(products + (tap.offset + tap.pairs[next]) * kPanel, kPanel);
        const float* const product = products + (tap.offset + tap.pairs[site]) * kPanel;
#pragma GCC unroll 16
        for (int v = 0; v < kVectors; ++v) sums[v] += load(product + v * kVector);
      }
      float* const output = outputs + site * layer.width + first_channel;
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        store(output + v * kVector, has_relu ? relu(sums[v]) : sums[v]);
      }
    }
  });
}

}  // namespace jaxrl::gradients::JAXRL_ISA
