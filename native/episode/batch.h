// The pure functions of jaxrl.atari.make, on whole batches. XLA and the host callback both call
// these.
#pragma once

#include <cstddef>
#include <cstdint>

#include "episode/environment.h"

namespace jaxrl {

// What Python sees of an episode, beside its observation and RAM.
struct Status {
  int32_t reward, terminated, truncated, life_lost, lives;
  int32_t steps, earlier_steps;  // Of the episode, after and before the call.
};

struct Batch {
  size_t size;
  uint8_t* states;
  uint8_t* observations;
  Status* statuses;
  uint8_t* rams;
  uint8_t* final_observations;  // From before any automatic reset.
};

// A seed is two words, the low one first. These throw std::invalid_argument for a damaged state.
void reset_batch(const Environment& environment, const Batch& batch, const uint32_t* seeds);
void step_batch(const Environment& environment, const Batch& batch, const int32_t* actions,
                bool auto_reset);
void reseed_batch(const Environment& environment, size_t size, uint8_t* states,
                  const uint32_t* seeds);
void copy_screens(const Environment& environment, size_t size, uint8_t* states, uint8_t* screens);

}  // namespace jaxrl
