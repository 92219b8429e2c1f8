// Shares the tasks of each layer among threads.
#include <algorithm>

#include "gradients/trunk.h"

namespace jaxrl::gradients {
namespace {

std::size_t num_tasks(std::size_t rows) { return (rows + kTaskSize - 1) / kTaskSize; }

// In two stages, since a layer can have too many sites to add one after another in float32.
void sum_bias(Rows<const float> of_outputs, float* of_bias) {
  const auto add = JAXRL_FOR_CURRENT_ISA(add_rows);
  std::vector<float> part(of_outputs.size);
  std::fill_n(of_bias, part.size(), 0.0F);
  for (std::size_t first = 0; first < of_outputs.count; first += kTaskSize) {
    const std::size_t count = std::min<std::size_t>(kTaskSize, of_outputs.count - first);
    std::ranges::fill(part, 0.0F);
    add({of_outputs[first], count, part.size()}, part.data());
    add({part.data(), 1, part.size()}, of_bias);
  }
}

}  // namespace

Stage Pass::stage(const Trunk& trunk, std::size_t index, std::size_t floats_per_pair) {
  return {.layer = trunk.layers[index],
          .plan = plans_[index],
          .pixels = index == 0 ? &trunk.pixels : nullptr,
          .inputs = index == 0 ? nullptr : outputs_[index - 1].data(),
          .by_pair = by_pair_.fit(plans_[index].num_pairs * floats_per_pair)};
}

void Pass::forward(const Trunk& trunk, std::span<const std::int32_t> samples,
                   const Threads& threads, float* features) {
  const auto multiply = JAXRL_FOR_CURRENT_ISA(multiply_pairs);
  const auto sum = JAXRL_FOR_CURRENT_ISA(sum_taps);
  make_plans(trunk, samples, threads);
  outputs_.resize(plans_.size());
  for (std::size_t index = 0; index < plans_.size(); ++index) {
    const Layer& layer = trunk.layers[index];
    const Plan& plan = plans_[index];
    const Stage work = stage(trunk, index, layer.width);
    threads.for_each(plan.pieces.size(),
                     [&](std::size_t task) { multiply(work, plan.pieces[task]); });

    const bool is_last = index + 1 == plans_.size();
    float* const outputs = is_last ? features : outputs_[index].fit(plan.num_sites * layer.width);
    const std::size_t per_panel = num_tasks(plan.num_sites);
    threads.for_each(per_panel * (layer.width / layer.panel()), [&](std::size_t task) {
      const int first_channel = static_cast<int>(task / per_panel) * layer.panel();
      sum(work, first_channel, task % per_panel * kTaskSize, !is_last, outputs);
    });
  }
}

void Pass::backward(const Trunk& trunk, const float* of_features, const Threads& threads,
                    std::span<const Gradient> gradients) {
  const auto differentiate = JAXRL_FOR_CURRENT_ISA(differentiate_pairs);
  const auto sum = JAXRL_FOR_CURRENT_ISA(sum_readers);
  const auto add = JAXRL_FOR_CURRENT_ISA(add_rows);
  of_outputs_.resize(plans_.size());
  const float* of_outputs = of_features;
  for (std::size_t index = plans_.size(); index-- > 0;) {
    const Layer& layer = trunk.layers[index];
    const Plan& plan = plans_[index];
    const Stage work = stage(trunk, index, index == 0 ? 0 : layer.depth);
    const std::size_t num_taps = plan.taps.size(), size = layer.tap_size();

    // A tap's first piece writes its gradient, and the others write parts to be added to that.
    float* const of_weights = gradients[index].weights;
    const Rows<float> parts{by_piece_.fit((plan.pieces.size() - num_taps) * size), 0, size};
    threads.for_each(1 + plan.pieces.size(), [&](std::size_t task) {
      if (task == 0) {
        const auto width = static_cast<std::size_t>(layer.width);
        sum_bias({of_outputs, plan.num_sites, width}, gradients[index].bias);
        return;
      }
      const Piece piece = plan.pieces[task - 1];
      float* const part =
          piece.first == 0 ? of_weights + piece.tap * size : parts[task - 2 - piece.tap];
      differentiate(work, piece, of_outputs, part);
    });

    const std::size_t num_inputs = index == 0 ? 0 : plan.inputs.size();  // Pixels need no gradient.
    float* const of_inputs = of_outputs_[index].fit(num_inputs * layer.depth);
    threads.for_each(num_taps + num_tasks(num_inputs), [&](std::size_t task) {
      if (task < num_taps) {
        const Tap& tap = plan.taps[task];
        const std::size_t num_parts = num_tasks(tap.inputs.size()) - 1;
        add({parts[tap.first_piece - task], num_parts, size}, of_weights + task * size);
      } else {
        sum(work, (task - num_taps) * kTaskSize, of_inputs);
      }
    });
    of_outputs = of_inputs;
  }
}

}  // namespace jaxrl::gradients
