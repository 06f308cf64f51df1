#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "conformance/checks.h"
#include "conformance/staged_call.h"

namespace perceptops::test {
namespace {

/// Calls that are long enough for the library's threads, and what one thread makes of them.
class Workload {
 public:
  explicit Workload(const Suite& suite) : op_(find_operator(suite.op)) {
    Random random(1);
    for (const HugeCase& huge : suite.huge_cases(random)) {
      cases_.push_back(huge.unit);
      alone_.push_back(run(huge.unit, 1));
    }
  }

  [[nodiscard]] bool gives_the_same_bytes() const {
    for (std::size_t i = 0; i < cases_.size(); ++i) {
      if (!std::ranges::equal(run(cases_[i], 0), alone_[i], same_bytes)) return false;
    }
    return true;
  }

 private:
  [[nodiscard]] std::vector<Array> run(const Case& source, int max_threads) const {
    const auto bound = op_.bind(source.attributes);
    const Stream stream(Device::kCpu);
    const StagedCall staged(*bound, source, stream, Placement::kAligned, Random(0));
    staged.enqueue({.context = {.max_threads = max_threads}});
    return staged.results();
  }

  const Operator& op_;
  Cases cases_;
  std::vector<std::vector<Array>> alone_;
};

}  // namespace

void check_many_callers(const Suite& suite) {
  const Workload workload(suite);
  std::vector<std::jthread> callers(6);
  for (std::jthread& caller : callers)
    caller = std::jthread([&] { EXPECT_TRUE(workload.gives_the_same_bytes()); });
}

void check_fork(const Suite& suite) {
  const Workload workload(suite);
  ASSERT_TRUE(workload.gives_the_same_bytes());  // the parent's threads are running now
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(120);  // ends a child that waits for threads it does not have
    _exit(workload.gives_the_same_bytes() ? 0 : 1);
  }
  EXPECT_TRUE(workload.gives_the_same_bytes());
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace perceptops::test
