// The process's one pool of threads, which games and networks share.
#pragma once

#include <cstddef>
#include <functional>

namespace jaxrl {

// A claim on the pool. The pool starts threads as they are first needed, up to what all claims ask
// for and no more than fill the cores. It ends them when the claims go.
class Threads {
 public:
  explicit Threads(int count);  // Counting the caller's.
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads();

  // The most threads that work on one call.
  [[nodiscard]] int size() const { return helpers_ + 1; }

  // Calls `work` once for each index below `count`, then throws the first exception, if any. The
  // caller works too, and waits only for items that others have begun. So calls may be nested, or
  // come from several threads at once.
  void for_each(size_t count, const std::function<void(size_t)>& work) const;

 private:
  int helpers_;
};

// A claim on all the cores. It is never given up, since XLA's threads can outlive static objects.
const Threads& every_core();

// Python counts the cores, in jaxrl/cores.py, and says so before any claim is made.
void set_cores(int cores);

}  // namespace jaxrl
