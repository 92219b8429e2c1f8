#include "episode/batch.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "threads.h"

namespace jaxrl {
namespace {

uint64_t seed_at(const uint32_t* seeds, size_t index) {
  return seeds[2 * index] | uint64_t{seeds[2 * index + 1]} << 32;
}

Slot slot_at(const Environment& environment, const Batch& batch, size_t index) {
  return {batch.states + index * environment.state_bytes(),
          batch.observations + index * environment.stack().observation_bytes()};
}

void describe_game(const Environment& environment, const Batch& batch, size_t index) {
  const GameState& game = slot_at(environment, batch, index).episode().game;
  batch.statuses[index].lives = environment.game().lives(game);
  std::ranges::copy(game.console.ram, batch.rams + index * kRamBytes);
}

void keep_observation(const Environment& environment, const Batch& batch, size_t index) {
  const size_t bytes = environment.stack().observation_bytes();
  std::memcpy(batch.final_observations + index * bytes, batch.observations + index * bytes, bytes);
}

void check(const Environment& environment, const Slot& slot) {
  if (environment.is_valid(slot)) return;
  throw std::invalid_argument("the state is damaged, or is of another game, protocol or recipe");
}

}  // namespace

void reset_batch(const Environment& environment, const Batch& batch, const uint32_t* seeds) {
  every_core().for_each(batch.size, [&](size_t index) {
    environment.reset(slot_at(environment, batch, index), seed_at(seeds, index));
    batch.statuses[index] = {};
    keep_observation(environment, batch, index);
    describe_game(environment, batch, index);
  });
}

void step_batch(const Environment& environment, const Batch& batch, const int32_t* actions,
                bool auto_reset) {
  every_core().for_each(batch.size, [&](size_t index) {
    const Slot slot = slot_at(environment, batch, index);
    const Episode& episode = slot.episode();
    Status& status = batch.statuses[index] = {};
    check(environment, slot);
    status.earlier_steps = episode.steps;
    if (!episode.has_ended()) {
      const int action = actions[index];
      environment.step(slot, action >= 0 && action < environment.num_actions() ? action : 0);
      status.reward = episode.reward;
      status.life_lost = episode.life_lost;
    }
    status.terminated = episode.terminated;
    status.truncated = episode.truncated;
    status.steps = episode.steps;
    keep_observation(environment, batch, index);
    if (auto_reset && episode.has_ended()) environment.reset(slot, episode.randomness.next_seed());
    describe_game(environment, batch, index);
  });
}

void reseed_batch(const Environment& environment, size_t size, uint8_t* states,
                  const uint32_t* seeds) {
  every_core().for_each(size, [&](size_t index) {
    const Slot slot = {states + index * environment.state_bytes(), nullptr};
    check(environment, slot);
    environment.reseed(slot, seed_at(seeds, index));
  });
}

void copy_screens(const Environment& environment, size_t size, uint8_t* states, uint8_t* screens) {
  const Game& game = environment.game();
  for (size_t index = 0; index < size; ++index) {
    const Slot slot = {states + index * environment.state_bytes(), nullptr};
    check(environment, slot);
    std::memcpy(screens + index * game.screen_bytes(),
                game.screen(slot.episode().game, slot.screens()), game.screen_bytes());
  }
}

}  // namespace jaxrl
