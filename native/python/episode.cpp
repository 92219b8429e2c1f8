// Environments and lanes.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include <mutex>
#include <utility>

#include "episode/lanes.h"
#include "python/arrays.h"
#include "python/shared_lanes.h"

namespace jaxrl {
namespace {

template <typename T>
std::span<const T> span_of(const Array<const T>& array) {
  return {array.data(), array.size()};
}

template <typename T>
T field(nb::handle owner, const char* name) {
  const nb::object value = owner.attr(name);
  return value.is_none() ? T{} : nb::cast<T>(value);
}

template <typename Enum>
Enum choice(nb::handle owner, const char* name, std::initializer_list<std::string_view> words) {
  const auto* word = std::ranges::find(words, field<std::string>(owner, name));
  require(word != words.end(), "a setting has an unknown value");
  return static_cast<Enum>(word - words.begin());
}

Protocol protocol_from(nb::handle rules, const nb::bytes& codes, int score_wrap) {
  return {
      .codes = {bytes_of(codes).begin(), bytes_of(codes).end()},
      .sticky_probability = static_cast<float>(field<double>(rules, "sticky_probability")),
      .min_noops = field<int>(rules, "min_noops"),
      .max_noops = field<int>(rules, "max_noops"),
      .fire = choice<Protocol::Fire>(rules, "fire", {"never", "frame", "pair"}),
      .restart_each_life = field<bool>(rules, "restart_each_life"),
      .frame_skip = field<int>(rules, "frame_skip"),
      .max_frame_skip = field<int>(rules, "max_frame_skip"),
      .inner_frame_skip = field<int>(rules, "inner_frame_skip"),
      .frame_cap = field<int>(rules, "frame_cap"),
      .step_cap = field<int>(rules, "step_cap"),
      .idle_frame_cap = field<int>(rules, "idle_frame_cap"),
      .late_game_over = field<bool>(rules, "late_game_over"),
      .score_wrap = score_wrap,
  };
}

Stack stack_from(nb::handle recipe, const nb::bytes& digits) {
  const nb::object shape = recipe.attr("picture_shape");
  return {
      .channels = nb::cast<int>(shape[0]),
      .height = nb::cast<int>(shape[1]),
      .width = nb::cast<int>(shape[2]),
      .depth = field<int>(recipe, "stack"),
      .newest_first = field<bool>(recipe, "newest_first"),
      .padding = choice<Stack::Padding>(recipe, "padding", {"repeat", "zeros", "zeros_after"}),
      .restack_each_life = field<bool>(recipe, "restack_each_life"),
      .mark_action = field<bool>(recipe, "mark_action"),
      .hide_time = field<bool>(recipe, "hide_time"),
      .black_game_over = field<bool>(recipe, "black_game_over"),
      .time_limit = field<int64_t>(recipe, "time_limit"),
      .digits = {bytes_of(digits).begin(), bytes_of(digits).end()},
  };
}

void for_each_part(auto& log, auto visit) {
  visit("frame_actions", log.frame_actions);
  visit("noop_draws", log.noop_draws);
  visit("step_skips", log.step_skips);
  visit("step_frames", log.step_frames);
  visit("lives", log.lives);
  visit("actions", log.actions);
}

// A part that is missing is empty.
ActionLog log_from(const nb::dict& arrays) {
  ActionLog log;
  for_each_part(log, [&]<typename T>(const char* name, std::vector<T>& part) {
    if (!arrays.contains(name)) return;
    Array<const T> array;
    require(nb::try_cast(arrays[name], array), "the action log is damaged");
    part.assign(array.data(), array.data() + array.size());
  });
  return log;
}

// Python's other threads run meanwhile, and one of them may hold the same lanes.
struct LockedLanes : SharedLanes {
  using SharedLanes::SharedLanes;

  void start(int64_t lane, uint64_t seed, const std::optional<nb::dict>& script) {
    auto log = script ? std::optional(log_from(*script)) : std::nullopt;
    const auto lock = hold();
    const nb::gil_scoped_release released;
    lanes.start(lane, seed, std::move(log));
  }

  // `flags` is [3, B]: life lost, terminated and truncated.
  void step(const Array<const int64_t>& chosen, const Array<const int64_t>& actions,
            const Array<double>& rewards, const Array<bool>& flags,
            const std::optional<Array<uint8_t>>& copies) {
    const std::vector<int64_t> which(chosen.data(), chosen.data() + chosen.size());
    const std::vector<int64_t> what(actions.data(), actions.data() + actions.size());
    const size_t count = which.size();
    require(rewards.size() == count && flags.size() == 3 * count, "the results have no room");
    const auto lock = hold();
    const nb::gil_scoped_release released;
    lanes.step(which, what,
               copies ? std::span(copies->data(), copies->size()) : std::span<uint8_t>());
    for (size_t index = 0; index < count; ++index) {
      const Episode& episode = lanes.started(which[index]).episode();
      rewards.data()[index] = static_cast<double>(episode.reward);
      flags.data()[index] = episode.life_lost;
      flags.data()[count + index] = episode.terminated;
      flags.data()[2 * count + index] = episode.truncated;
    }
  }

  nb::dict log(int64_t lane) {
    const auto lock = hold();
    const Slot slot = lanes.started(lane);
    nb::dict arrays;
    arrays["noops"] = slot.episode().start_noops;
    for_each_part(*slot.log, [&]<typename T>(const char* name, const std::vector<T>& part) {
      arrays[name] = copy_to_array<T>(part).cast();
    });
    return arrays;
  }

  Array<uint8_t> state(int64_t lane) {
    const auto lock = hold();
    return copy_to_array<uint8_t>({lanes.started(lane).state, lanes.environment().state_bytes()});
  }

  Array<uint8_t> ram(int64_t lane) {
    const auto lock = hold();
    return copy_to_array<uint8_t>(lanes.started(lane).episode().game.console.ram);
  }

  Array<uint8_t> screen(int64_t lane) {
    const auto lock = hold();
    const Slot slot = lanes.started(lane);
    const Game& game = lanes.environment().game();
    return copy_to_array<uint8_t>(
        {game.screen(slot.episode().game, slot.screens()), game.screen_bytes()});
  }

  int lives(int64_t lane) {
    const auto lock = hold();
    return lanes.environment().game().lives(lanes.started(lane).episode().game);
  }

  void copy_lives(const Array<int32_t>& counts) {
    const auto lock = hold();
    for (int64_t lane = 0; std::cmp_less(lane, counts.size()); ++lane) {
      counts.data()[lane] = lanes.environment().game().lives(lanes.started(lane).episode().game);
    }
  }

  void restore(int64_t lane, const Array<const uint8_t>& state,
               const Array<const uint8_t>& observation, const nb::dict& log) {
    const auto lock = hold();
    lanes.restore(lane, span_of(state), span_of(observation), log_from(log));
  }

  void reseed(int64_t lane, uint64_t seed) {
    const auto lock = hold();
    lanes.reseed(lane, seed);
  }

  void release_threads() {
    const auto lock = hold();
    lanes.release_threads();
  }
};

}  // namespace
}  // namespace jaxrl

void bind_episode(nanobind::module_& module) {
  using namespace jaxrl;
  using namespace nb::literals;
  module.def("set_cores", set_cores);
  nb::class_<Environment>(module, "Environment")
      .def(
          "__init__",
          [](Environment* place, const Game& game, nb::handle protocol, const nb::bytes& codes,
             int score_wrap, nb::handle recipe, const Camera* camera, const nb::bytes& digits,
             uint64_t setup) {
            // Copies, so that an environment holds no Python object and any thread can free it.
            new (place)
                Environment(std::make_shared<const Game>(game),
                            protocol_from(protocol, codes, score_wrap), stack_from(recipe, digits),
                            camera ? std::make_shared<const Camera>(*camera) : nullptr, setup);
          },
          "game"_a, "protocol"_a, "codes"_a, "score_wrap"_a, "recipe"_a, "camera"_a.none(),
          "digits"_a, "setup"_a)
      .def_prop_ro("state_bytes", &Environment::state_bytes);
  const nb::class_<SharedLanes> shared(module, "SharedLanes");
  bind_vector(module);
  nb::class_<LockedLanes, SharedLanes>(module, "Lanes")
      .def(nb::init<std::shared_ptr<const Environment>, int, int>())
      .def("start", &LockedLanes::start, "lane"_a, "seed"_a, "script"_a.none())
      .def("step", &LockedLanes::step, "lanes"_a, "actions"_a, "rewards"_a.noconvert(),
           "flags"_a.noconvert(), "copies"_a.noconvert() = nb::none())
      .def("log", &LockedLanes::log)
      .def("state", &LockedLanes::state)
      .def("ram", &LockedLanes::ram)
      .def("screen", &LockedLanes::screen)
      .def("lives", &LockedLanes::lives)
      .def("copy_lives", &LockedLanes::copy_lives, "counts"_a.noconvert())
      .def("restore", &LockedLanes::restore)
      .def("reseed", &LockedLanes::reseed)
      .def("release_threads", &LockedLanes::release_threads)
      .def_prop_ro(
          "observations",
          [](LockedLanes& self) {
            const std::span<uint8_t> bytes = self.lanes.observations();
            return Array<uint8_t>(bytes.data(), {bytes.size()});
          },
          nb::rv_policy::reference_internal);
}
