// A convolutional trunk and its gradients, with each distinct product done once.
//
// A site is one position of a layer's output, with all its channels. It is a sum over taps, the
// positions in its window, of an input times that tap's weights. An input is a site of the layer
// below, after a ReLU, or for the first layer a patch of pixels. A dense layer has one site, whose
// window is everything. Most sites of an Atari minibatch equal others, and so do most pairs of an
// input and a tap. Only the distinct ones are computed, and the gradients of equal ones are added.
//
// Work is cut into tasks by the data alone, and no two add to the same sum, so no bit of a result
// depends on the number of threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "isa.h"
#include "network/layer.h"
#include "network/scratch.h"
#include "threads.h"

namespace jaxrl::gradients {

using network::Rows;
using network::Scratch;

// The most numbers in an input: one bit each of a word. Their count is a multiple of 16.
inline constexpr int kMaxDepth = 64;

// The most pairs, or sites, in one task.
inline constexpr int kTaskSize = 256;

// The first layer's inputs. Tap k reads plane k of a picture.
struct Pixels {
  Rows<const std::uint8_t> pictures;  // One for each sample of the rollout.
  Rows<const std::int32_t> windows;   // As for number_patches.
  // A pixel becomes (byte - centre) * gain, held within the limit. Both tables have a row for each
  // patch of each plane, or one row for all.
  Rows<const float> centres;
  Rows<const float> gains;
  float limit;
};

struct Layer {
  Rows<const std::int32_t> numbers;  // [samples, inputs], from number_patches.
  Rows<const std::int32_t> windows;  // [sites, taps]: which of a sample's inputs each site reads.
  const float* weights;              // [taps, depth, width]
  const float* bias;                 // [width]
  int depth;
  int width;  // A multiple of 16.

  // Outputs are computed this many channels at a time.
  [[nodiscard]] int panel() const { return width % 64 == 0 ? 64 : (width % 32 == 0 ? 32 : 16); }
  [[nodiscard]] std::size_t tap_size() const { return static_cast<std::size_t>(depth) * width; }
};

struct Trunk {
  Pixels pixels;
  std::vector<Layer> layers;
};

struct Gradient {
  float* weights;
  float* bias;
};

// Where a distinct site or input is first seen in a minibatch.
struct Place {
  std::int32_t sample;
  std::int32_t position;
};

// The distinct pairs of one tap, in the order of their inputs.
struct Tap {
  std::vector<std::int32_t> inputs;  // For each pair.
  std::vector<std::int32_t> pairs;   // For each site.
  std::vector<std::int32_t> sites;   // In the order of their pairs.
  std::vector<std::int32_t> starts;  // For each pair and one more, where its sites start.
  std::size_t offset = 0;            // How many pairs the taps before it have.
  std::size_t first_piece = 0;
};

// The pairs of one task.
struct Piece {
  int tap;
  int first;
  int count;
};

// What one layer computes for one minibatch.
struct Plan {
  std::size_t num_sites = 0;
  std::size_t num_pairs = 0;
  std::vector<Place> inputs;
  std::vector<Tap> taps;
  std::vector<Piece> pieces;
};

// One layer at work. Its arrays have a row for each distinct input, pair or site.
struct Stage {
  const Layer& layer;
  const Plan& plan;
  const Pixels* pixels;  // Only for the first layer,
  const float* inputs;   // and only for the others: [inputs, depth].
  // Forwards, [panels, pairs, panel] products. Backwards, [pairs, depth] gradients of inputs.
  float* by_pair;
};

// A minibatch's plans and activations. It keeps its memory from one minibatch to the next.
class Pass {
 public:
  // `features` is [samples, width]: the last layer's outputs, with no ReLU.
  void forward(const Trunk& trunk, std::span<const std::int32_t> samples, const Threads& threads,
               float* features);

  // Follows `forward`, given the gradient of its features.
  void backward(const Trunk& trunk, const float* of_features, const Threads& threads,
                std::span<const Gradient> gradients);

 private:
  void make_plans(const Trunk& trunk, std::span<const std::int32_t> samples,
                  const Threads& threads);
  Stage stage(const Trunk& trunk, std::size_t index, std::size_t floats_per_pair);

  std::vector<Plan> plans_;
  std::vector<Scratch> outputs_, of_outputs_;
  Scratch by_pair_, by_piece_;
  std::vector<std::int32_t> input_of_number_;
};

// The tasks of a forward pass. Each of the second kind takes one panel of kTaskSize sites.
JAXRL_DECLARE_PER_ISA(void multiply_pairs(const Stage& stage, Piece piece));
JAXRL_DECLARE_PER_ISA(void sum_taps(const Stage& stage, int first_channel, std::size_t first_site,
                                    bool has_relu, float* outputs));

// The tasks of a backward pass. `of_weights` gets the piece's part of its tap's gradient.
JAXRL_DECLARE_PER_ISA(void differentiate_pairs(const Stage& stage, Piece piece,
                                               const float* of_outputs, float* of_weights));
JAXRL_DECLARE_PER_ISA(void sum_readers(const Stage& stage, std::size_t first_input,
                                       float* of_inputs));
JAXRL_DECLARE_PER_ISA(void add_rows(Rows<const float> rows, float* sum));

}  // namespace jaxrl::gradients
