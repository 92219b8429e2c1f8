// Finds a minibatch's distinct sites and pairs, from the last layer down.
#include <algorithm>

#include "gradients/trunk.h"

namespace jaxrl::gradients {
namespace {

constexpr std::int32_t kUnseen = -1;

// Lists the distinct inputs of `sites`, and leaves in each tap's `pairs` the input of each site.
// `input_of_number` holds kUnseen throughout, before and after.
void find_inputs(const Layer& layer, std::span<const Place> sites,
                 std::vector<std::int32_t>& input_of_number, Plan& plan) {
  plan.inputs.clear();
  for (Tap& tap : plan.taps) tap.pairs.resize(sites.size());
  for (std::size_t site = 0; site < sites.size(); ++site) {
    const std::int32_t* const numbers = layer.numbers[sites[site].sample];
    const std::int32_t* position = layer.windows[sites[site].position];
    if (site + 8 < sites.size()) {
      const Place ahead = sites[site + 8];
      for (const std::size_t tap : {std::size_t{0}, plan.taps.size() / 2, plan.taps.size() - 1}) {
        __builtin_prefetch(layer.numbers[ahead.sample] + layer.windows[ahead.position][tap]);
      }
    }
    for (Tap& tap : plan.taps) {
      const std::size_t number = numbers[*position];
      if (number >= input_of_number.size()) input_of_number.resize(2 * number + 1, kUnseen);
      std::int32_t& input = input_of_number[number];
      if (input == kUnseen) {
        plan.inputs.push_back({sites[site].sample, *position});
        input = static_cast<std::int32_t>(plan.inputs.size()) - 1;
      }
      tap.pairs[site] = input;
      ++position;
    }
  }
  for (const Place input : plan.inputs) {
    input_of_number[layer.numbers[input.sample][input.position]] = kUnseen;
  }
}

// A counting sort of the sites by their inputs.
void find_pairs(std::size_t num_inputs, Tap& tap) {
  const std::size_t num_sites = tap.pairs.size();
  std::vector<std::int32_t> by_input(num_inputs);  // How many sites read it, and later its pair.
  for (const std::int32_t input : tap.pairs) ++by_input[input];

  tap.inputs.resize(num_sites + 1);
  tap.starts.resize(num_sites + 1);
  std::int32_t num_pairs = 0, end = 0;
  for (std::size_t input = 0; input < num_inputs; ++input) {
    const std::int32_t count = by_input[input];
    end += count;
    by_input[input] = num_pairs;
    tap.inputs[num_pairs] = static_cast<std::int32_t>(input);
    tap.starts[num_pairs] = end;  // It falls to the start as the sites are placed.
    num_pairs += count > 0 ? 1 : 0;
  }
  tap.inputs.resize(num_pairs);
  tap.starts.resize(num_pairs + 1);
  tap.starts.back() = end;

  tap.sites.resize(num_sites);
  for (std::size_t site = num_sites; site-- > 0;) {
    const std::int32_t pair = tap.pairs[site] = by_input[tap.pairs[site]];
    tap.sites[--tap.starts[pair]] = static_cast<std::int32_t>(site);
  }
}

void cut_into_pieces(Plan& plan) {
  plan.pieces.clear();
  plan.num_pairs = 0;
  for (int index = 0; index < std::ssize(plan.taps); ++index) {
    Tap& tap = plan.taps[index];
    const int count = static_cast<int>(tap.inputs.size());
    tap.offset = plan.num_pairs;
    tap.first_piece = plan.pieces.size();
    plan.num_pairs += count;
    for (int first = 0; first < count; first += kTaskSize) {
      plan.pieces.push_back({index, first, std::min(kTaskSize, count - first)});
    }
  }
}

}  // namespace

void Pass::make_plans(const Trunk& trunk, std::span<const std::int32_t> samples,
                      const Threads& threads) {
  std::vector<Place> top;
  for (const std::int32_t sample : samples) top.push_back({sample, 0});
  std::span<const Place> sites = top;
  std::vector<std::pair<Plan*, Tap*>> taps;
  plans_.resize(trunk.layers.size());
  // If memory runs out halfway, the table is lost, and not left with marks in it.
  std::vector<std::int32_t> input_of_number = std::move(input_of_number_);
  for (std::size_t index = plans_.size(); index-- > 0;) {
    Plan& plan = plans_[index];
    plan.num_sites = sites.size();
    plan.taps.resize(trunk.layers[index].windows.size);
    find_inputs(trunk.layers[index], sites, input_of_number, plan);
    sites = plan.inputs;
    for (Tap& tap : plan.taps) taps.emplace_back(&plan, &tap);
  }
  input_of_number_ = std::move(input_of_number);
  threads.for_each(taps.size(), [&](std::size_t task) {
    const auto [plan, tap] = taps[taps.size() - 1 - task];  // The largest first.
    find_pairs(plan->inputs.size(), *tap);
  });
  for (Plan& plan : plans_) cut_into_pieces(plan);
}

}  // namespace jaxrl::gradients
