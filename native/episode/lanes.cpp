#include "episode/lanes.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

namespace jaxrl {
namespace {

using std::to_string;

constexpr size_t kJaxAlignment = 64;

[[noreturn]] void refuse(const std::string& message) { throw std::invalid_argument(message); }

size_t positive(int count) {
  if (count < 1) refuse("there must be at least one lane, got " + to_string(count));
  return count;
}

}  // namespace

Lanes::Lanes(std::shared_ptr<const Environment> environment, int num_lanes, int num_threads)
    : environment_(std::move(environment)),
      lanes_(positive(num_lanes)),
      room_(num_lanes * environment_->stack().observation_bytes() + kJaxAlignment),
      observations_(&room_[-reinterpret_cast<uintptr_t>(room_.data()) % kJaxAlignment],
                    room_.size() - kJaxAlignment),
      threads_(std::make_unique<Threads>(std::min(num_threads, num_lanes))) {}

Lanes::Lane& Lanes::lane_at(int64_t lane) {
  if (lane < 0 || lane >= std::ssize(lanes_)) {
    refuse("there is no lane " + to_string(lane) + "; there are " + to_string(lanes_.size()));
  }
  return lanes_[lane];
}

Slot Lanes::slot(int64_t lane) {
  Lane& its = lanes_[lane];
  return {its.state.data(), &observations_[lane * environment_->stack().observation_bytes()],
          &its.log, its.script ? &*its.script : nullptr};
}

Slot Lanes::started(int64_t lane) {
  if (lane < 0 || lane >= std::ssize(lanes_) || lanes_[lane].state.empty()) {
    refuse("lane " + to_string(lane) + " has not been started");
  }
  return slot(lane);
}

void Lanes::start(int64_t lane, uint64_t seed, std::optional<ActionLog> script) {
  Lane& its = lane_at(lane);
  its.state.resize(environment_->state_bytes());
  its.log = {};
  its.script = std::move(script);
  try {
    environment_->reset(slot(lane), seed);
  } catch (...) {
    its.state.clear();
    throw;
  }
}

void Lanes::check_step(int64_t lane, int64_t action) {
  if (started(lane).episode().has_ended()) {
    refuse("the episode in lane " + to_string(lane) + " has ended");
  }
  if (action < 0 || action >= environment_->num_actions()) {
    refuse("actions are 0 to " + to_string(environment_->num_actions() - 1) + ", got " +
           to_string(action));
  }
}

void Lanes::step(std::span<const int64_t> lanes, std::span<const int64_t> actions,
                 std::span<uint8_t> copies) {
  if (!copies.empty() && copies.size() != observations_.size()) refuse("the copies have no room");
  if (lanes.size() != actions.size()) refuse("give one action per lane");
  std::vector<bool> listed(lanes_.size());
  for (size_t index = 0; index < lanes.size(); ++index) {
    check_step(lanes[index], actions[index]);
    if (listed[lanes[index]]) refuse("a lane is listed twice");
    listed[lanes[index]] = true;
  }
  const size_t bytes = environment_->stack().observation_bytes();
  threads_->for_each(lanes.size(), [&](size_t index) {
    const Slot its = slot(lanes[index]);
    environment_->step(its, static_cast<int>(actions[index]));
    if (!copies.empty()) std::copy_n(its.observation, bytes, &copies[lanes[index] * bytes]);
  });
}

void Lanes::advance(std::span<Record> records, std::span<const int64_t> actions, bool episodic_life,
                    std::span<uint8_t> copies) {
  if (!copies.empty() && copies.size() != observations_.size()) refuse("the copies have no room");
  if (records.size() != size() || actions.size() != size()) refuse("give one action per lane");
  for (int64_t lane = 0; lane < std::ssize(lanes_); ++lane) {
    if (records[lane].game_ended) continue;
    if (lanes_[lane].state.empty()) refuse("call reset before step");
    if (!records[lane].life_ended) check_step(lane, actions[lane]);
  }
  const size_t bytes = environment_->stack().observation_bytes();
  threads_->for_each(size(), [&](size_t index) {
    const auto lane = static_cast<int64_t>(index);
    const Record before = records[lane];
    Record& record = records[lane] = {};
    record.seed = before.seed + (before.game_ended ? size() : 0);
    if (before.game_ended) start(lane, record.seed, std::nullopt);
    const Slot its = slot(lane);
    const Episode& episode = its.episode();
    if (!before.game_ended && !before.life_ended) {
      environment_->step(its, static_cast<int>(actions[lane]));
      record.points = static_cast<int32_t>(episode.reward);
      record.game_over = episode.terminated;
      record.truncated = episode.truncated;
      record.game_ended = episode.has_ended();
      record.life_ended = episode.life_lost && episodic_life;
      record.terminated = record.game_over || record.life_ended;
    }
    record.lives = environment_->game().lives(episode.game);
    record.steps = episode.steps;
    if (!copies.empty()) std::copy_n(its.observation, bytes, &copies[lane * bytes]);
  });
}

void Lanes::restore(int64_t lane, std::span<const uint8_t> state,
                    std::span<const uint8_t> observation, ActionLog log) {
  Lane& its = lane_at(lane);
  std::vector<uint8_t> aligned(state.begin(), state.end());
  if (state.size() != environment_->state_bytes() ||
      observation.size() != environment_->stack().observation_bytes() ||
      !environment_->is_valid({aligned.data(), nullptr})) {
    refuse("the snapshot is of another game, protocol or recipe, or is damaged");
  }
  its = {std::move(aligned), std::move(log), std::nullopt};
  std::ranges::copy(observation, slot(lane).observation);
}

void Lanes::reseed(int64_t lane, uint64_t seed) {
  environment_->reseed(started(lane), seed);
  lanes_[lane].script.reset();
}

}  // namespace jaxrl
