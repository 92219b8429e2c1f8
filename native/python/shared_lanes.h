// Lanes that Python's threads and XLA's can all reach.
#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "episode/lanes.h"
#include "python/arrays.h"

namespace jaxrl {

struct SharedLanes {
  Lanes lanes;
  std::mutex mutex;

  SharedLanes(std::shared_ptr<const Environment> environment, int num_lanes, int num_threads)
      : lanes(std::move(environment), num_lanes, num_threads) {}

  std::unique_lock<std::mutex> hold() {
    std::unique_lock lock(mutex, std::try_to_lock);
    require(lock.owns_lock(), "another thread is using these lanes");
    return lock;
  }
};

void bind_vector(nb::module_& module);

}  // namespace jaxrl
