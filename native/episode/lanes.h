// Episodes that are stepped in place and keep their action logs: the inside of AtariLanes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "episode/environment.h"
#include "threads.h"

namespace jaxrl {

// One game of a VectorEnv. jaxrl/atari/records.py describes the fields.
struct Record {
  uint64_t seed;
  int32_t points, game_over, terminated, truncated;
  int32_t game_ended, life_ended, lives, steps;
};

// Every method throws std::invalid_argument for a bad argument, before it changes anything.
class Lanes {
 public:
  Lanes(std::shared_ptr<const Environment> environment, int num_lanes, int num_threads);

  void start(int64_t lane, uint64_t seed, std::optional<ActionLog> script);
  // `copies` is empty, or is laid out as `observations` and gets those of the lanes that stepped.
  void step(std::span<const int64_t> lanes, std::span<const int64_t> actions,
            std::span<uint8_t> copies);
  // A VectorEnv's step: each game plays its action, or begins the episode that it was waiting for.
  void advance(std::span<Record> records, std::span<const int64_t> actions, bool episodic_life,
               std::span<uint8_t> copies);
  void restore(int64_t lane, std::span<const uint8_t> state, std::span<const uint8_t> observation,
               ActionLog log);
  // From here on the lane's draws come from `seed`, even if it followed a script.
  void reseed(int64_t lane, uint64_t seed);
  // Gives up the other threads. Later steps use only the caller's.
  void release_threads() { threads_ = std::make_unique<Threads>(1); }

  [[nodiscard]] size_t size() const { return lanes_.size(); }
  [[nodiscard]] Slot started(int64_t lane);
  [[nodiscard]] std::span<uint8_t> observations() { return observations_; }
  [[nodiscard]] const Environment& environment() const { return *environment_; }

 private:
  struct Lane {
    std::vector<uint8_t> state;  // Empty until it is started.
    ActionLog log;
    std::optional<ActionLog> script;
  };

  void check_step(int64_t lane, int64_t action);
  Lane& lane_at(int64_t lane);
  Slot slot(int64_t lane);

  std::shared_ptr<const Environment> environment_;
  std::vector<Lane> lanes_;
  std::vector<uint8_t> room_;
  std::span<uint8_t> observations_;  // The part of `room_` that JAX can use without a copy.
  std::unique_ptr<Threads> threads_;
};

}  // namespace jaxrl
