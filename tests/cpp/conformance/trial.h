#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "conformance/staged_call.h"
#include "support/expected.h"

namespace perceptops::test {

/// Which of a case's calls to make.
struct Steps {
  bool aligned = true;
  bool by_element = true;
  bool repeats = true;  ///< Replays, two streams at once, and foreign kernels. They need `aligned`.
};

/// One case on one device. It takes the device's memory when a step first needs it, and keeps it.
class Trial {
 public:
  Trial(const Suite& suite, const Case& source, const std::vector<Expected>& expected, const Stream& stream,
        const Stream& other_stream, std::uint64_t seed);

  /// Gives what went wrong, and in which step; empty if nothing did.
  std::string attempt(const KernelChoice& choice, Steps steps);

  /// See Stream::describe_launches().
  std::string describe_launches(const KernelChoice& choice, Placement placement);

 private:
  using Results = std::vector<Array>;

  const StagedCall& staged(Placement placement, const Stream& stream);

  // These throw.
  void check(const Call& call, Steps steps);
  void check_refusal(const Call& call);
  void check_repeats(Call call, const Results& first);
  void check_two_streams(const Call& call);
  void check_neighbours(const Call& call, const Results& first);
  void check_against_cpu(const Results& results);
  void expect_match(std::size_t output, const Expected& expected, const Array& given, const char* why) const;
  void expect_right(const Results& results);
  void expect_same(const Results& results, const Results& before) const;

  const Suite& suite_;
  const Case& source_;
  const std::vector<Expected>& expected_;
  const Stream& stream_;
  const Stream& other_stream_;
  std::uint64_t seed_;
  std::shared_ptr<const BoundOperator> bound_;
  bool on_gpu_;
  std::map<std::pair<Placement, const Stream*>, StagedCall> staged_;
  Results known_right_;
  std::vector<Expected> from_cpu_;
  std::string_view step_;
};

}  // namespace perceptops::test
