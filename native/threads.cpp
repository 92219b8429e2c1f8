#include "threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace jaxrl {
namespace {

std::atomic<int> usable_cores = 1;

// Waking a thread takes about as long as a game's step, so one stays awake between quick calls.
void wait_briefly(const auto& is_ready) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::microseconds(100);
  while (!is_ready() && Clock::now() < deadline) std::this_thread::yield();
}

struct Job {
  Job(size_t size, const std::function<void(size_t)>& each, int helpers)
      : count(size), work(each), places(helpers) {}

  size_t count;
  const std::function<void(size_t)>& work;  // Valid only while an item is unfinished.
  int places;                               // For more helpers. The pool's mutex guards it.
  std::atomic<size_t> next = 0, finished = 0;
  std::atomic_flag failed, done;
  std::exception_ptr error;

  void help() {
    for (size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (...) {
        if (!failed.test_and_set()) error = std::current_exception();
      }
      if (++finished == count) {
        done.test_and_set();
        done.notify_one();
      }
    }
  }
};

class Pool {
 public:
  // Never freed, and its threads are not joined at exit.
  static Pool& instance() {
    static Pool* pool = [] {
      // A forked child has none of the threads, so it starts again with only the claims.
      pthread_atfork([] { pool->mutex_.lock(); }, [] { pool->mutex_.unlock(); },
                     [] { pool = new Pool(pool->claimed_); });
      return new Pool(0);
    }();
    return *pool;
  }

  void claim(int helpers) {
    const std::scoped_lock lock(mutex_);
    claimed_ += helpers;
  }

  void release(int helpers) {
    std::vector<std::unique_ptr<Helper>> leaving;
    {
      const std::scoped_lock lock(mutex_);
      claimed_ -= helpers;
      while (std::ssize(helpers_) > claimed_) {
        helpers_.back()->dismissed = true;
        leaving.push_back(std::move(helpers_.back()));
        helpers_.pop_back();
      }
    }
    posted_.notify_all();
    for (const auto& helper : leaving) helper->thread.join();
  }

  void run(const std::shared_ptr<Job>& job) {
    {
      const std::scoped_lock lock(mutex_);
      start_helpers();
      jobs_.push_back(job);
      ++num_posted_;
    }
    posted_.notify_all();
    job->help();
    {
      const std::scoped_lock lock(mutex_);
      std::erase(jobs_, job);
    }
    wait_briefly([&] { return job->done.test(); });
    job->done.wait(false);
  }

 private:
  struct Helper {
    std::thread thread;
    bool dismissed = false;
  };

  explicit Pool(int claimed) : claimed_(claimed) {}

  void start_helpers() {
    while (std::ssize(helpers_) < std::min(claimed_, usable_cores - 1)) {
      auto helper = std::make_unique<Helper>();
      try {
        helper->thread = std::thread(&Pool::serve, this, helper.get());
      } catch (const std::system_error&) {
        return;  // The system allows no more, and those that there are can do the work.
      }
      helpers_.push_back(std::move(helper));
    }
  }

  std::shared_ptr<Job> join_a_job() {
    for (const auto& job : jobs_) {
      if (job->places > 0 && job->next < job->count) {
        --job->places;
        return job;
      }
    }
    return nullptr;
  }

  void serve(const Helper* self) {
    std::unique_lock lock(mutex_);
    while (!self->dismissed) {
      const size_t seen = num_posted_;
      if (const auto job = join_a_job()) {
        lock.unlock();
        job->help();
        wait_briefly([&] { return num_posted_ != seen; });
        lock.lock();
      } else {
        posted_.wait(lock);
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::atomic<size_t> num_posted_ = 0;
  std::vector<std::shared_ptr<Job>> jobs_;
  std::vector<std::unique_ptr<Helper>> helpers_;
  int claimed_;
};

}  // namespace

Threads::Threads(int count) : helpers_(std::clamp(count, 1, usable_cores.load()) - 1) {
  Pool::instance().claim(helpers_);
}

Threads::~Threads() { Pool::instance().release(helpers_); }

void Threads::for_each(size_t count, const std::function<void(size_t)>& work) const {
  const auto job = std::make_shared<Job>(count, work, helpers_);
  if (helpers_ > 0 && count > 1) {
    Pool::instance().run(job);
  } else {
    job->help();
  }
  if (job->error) std::rethrow_exception(job->error);
}

const Threads& every_core() {
  static const auto& threads = *new Threads(usable_cores);
  return threads;
}

void set_cores(int cores) { usable_cores = std::max(cores, 1); }

}  // namespace jaxrl
