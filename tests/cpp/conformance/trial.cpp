#include "conformance/trial.h"

#include <cstdlib>
#include <iostream>

#include "conformance/checks.h"
#include "core/devices.h"
#include "support/backwards_pool.h"

namespace perceptops::test {
namespace {

// As floats these are a NaN and a large number, which no tolerance hides.
constexpr int kOnes = 0xFF;
constexpr int kStripes = 0x5A;

std::vector<Array> run(const StagedCall& staged, const Call& call, int dirt) {
  staged.soil_outputs(dirt);
  staged.soil_workspace(dirt);
  staged.enqueue(call);
  return staged.results();
}

}  // namespace

Trial::Trial(const Suite& suite, const Case& source, const std::vector<Expected>& expected,
             const Stream& stream, const Stream& other_stream, std::uint64_t seed)
    : suite_(suite),
      source_(source),
      expected_(expected),
      stream_(stream),
      other_stream_(other_stream),
      seed_(seed),
      bound_(find_operator(suite.op).bind(source.attributes)),
      on_gpu_(stream.device() == Device::kCuda) {}

std::string Trial::attempt(const KernelChoice& choice, Steps steps) {
  try {
    check(Call{.choice = choice}, steps);
    return "";
  } catch (const Hang& hang) {
    std::cout << describe(source_) << "\n  " << describe(choice) << ", " << step_ << ": " << hang.what()
              << std::endl;  // NOLINT(performance-avoid-endl): nothing else will flush
    std::_Exit(EXIT_FAILURE);
  } catch (const std::exception& error) {
    return text(step_, ": ", error.what());
  }
}

std::string Trial::describe_launches(const KernelChoice& choice, Placement placement) {
  if (bound_->op().counted) return text(describe(choice), " placed as ", static_cast<int>(placement));
  const StagedCall& call = staged(placement, stream_);
  stream_.wait();
  return stream_.describe_launches([&] { call.enqueue({.choice = choice}); });
}

const StagedCall& Trial::staged(Placement placement, const Stream& stream) {
  return staged_.try_emplace({placement, &stream}, *bound_, source_, stream, placement, Random(seed_))
      .first->second;
}

void Trial::check(const Call& call, Steps steps) {
  if (source_.cpu_refuses && !on_gpu_) {
    check_refusal(call);
    return;
  }
  Results first;
  if (steps.aligned) {
    step_ = "aligned pointers";
    first = run(staged(Placement::kAligned, stream_), call, kOnes);
    expect_right(first);
    if (on_gpu_ && suite_.devices_agree_on_floats) check_against_cpu(first);
  }
  if (steps.by_element) {
    step_ = "pointers aligned to one element";
    expect_right(run(staged(Placement::kByElement, stream_), call, kStripes));
  }
  if (!steps.repeats) return;
  check_repeats(call, first);
  check_two_streams(call);
  step_ = "afterwards";
  if (call.choice.kernel.empty() && call.choice.instruction_set.empty())
    staged(Placement::kAligned, stream_).check_inputs();
  if (on_gpu_ && call.choice.instruction_set != KernelChoice::kPortable && !bound_->op().counted) {
    check_neighbours(call, first);
  }
}

void Trial::check_refusal(const Call& call) {
  step_ = "a value that the CPU must refuse";
  try {
    run(staged(Placement::kAligned, stream_), call, kOnes);
  } catch (const InvalidArgument& error) {
    if (!std::string_view(error.what()).starts_with(suite_.op)) throw;
    return;
  }
  throw std::runtime_error("it was accepted");
}

void Trial::check_repeats(Call call, const Results& first) {
  step_ = on_gpu_ ? "graph replay, on a zeroed workspace" : "a host's threads, on a zeroed workspace";
  const StagedCall& aligned = staged(Placement::kAligned, stream_);
  BackwardsPool pool;
  call.context.threads = &pool;
  const std::function<void()> enqueue = [&] { aligned.enqueue(call); };
  const auto replay = bound_->op().counted ? enqueue : stream_.capture(enqueue);  // a graph cannot wait
  aligned.soil_outputs(kStripes);
  aligned.soil_workspace(0);
  replay();
  expect_same(aligned.results(), first);

  step_ = on_gpu_ ? "second graph replay, on the used workspace" : "one thread, on the used workspace";
  call.context.max_threads = 1;
  aligned.soil_outputs(kOnes);
  replay();
  expect_same(aligned.results(), first);
}

void Trial::check_two_streams(const Call& call) {
  step_ = "mixed alignments without optional outputs, on two streams at once";
  const StagedCall& mixed = staged(Placement::kMixed, stream_);
  const StagedCall& twin = staged(Placement::kMixed, other_stream_);
  for (const StagedCall* each : {&mixed, &twin}) {
    each->soil_outputs(kOnes);
    each->soil_workspace(each == &twin ? 0x01 : 0x80);
  }
  mixed.enqueue(call);
  twin.enqueue(call);
  const Results results = mixed.results();
  expect_right(results);
  expect_same(twin.results(), results);
}

void Trial::check_neighbours([[maybe_unused]] const Call& call, const Results& first) {
  step_ = "between foreign kernels that overlap it";
  const StagedCall& aligned = staged(Placement::kAligned, stream_);
  if constexpr (kBuiltWithCuda) {
    run_between_neighbours(stream_, aligned.footprint(), [&] { aligned.enqueue(call); });
  }
  expect_same(aligned.results(), first);
}

void Trial::check_against_cpu(const Results& results) {
  step_ = "against the CPU's floats";
  if (from_cpu_.empty()) {
    const Stream host(Device::kCpu);
    const StagedCall on_host(*bound_, source_, host, Placement::kAligned, Random(seed_));
    for (const Array& output : run(on_host, {}, kOnes)) {
      if (std::ranges::count(all_float_types(), output.dtype) == 0) {
        from_cpu_.emplace_back(output);
        continue;
      }
      Expected& floats = from_cpu_.emplace_back(output.dtype, output.shape);  // NaNs may differ in bits
      for (Index i = 0, count = output.size(); i < count; ++i) floats.set(i, output[i]);
    }
  }
  for (std::size_t i = 0; i < results.size(); ++i) expect_match(i, from_cpu_[i], results[i], "");
}

void Trial::expect_match(std::size_t output, const Expected& expected, const Array& given,
                         const char* why) const {
  const std::string mismatch = expected.mismatch(given);
  if (mismatch.empty()) return;
  throw std::runtime_error(text(why, bound_->op().signature.outputs[output].name, mismatch));
}

void Trial::expect_right(const Results& results) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (i < known_right_.size() && same_bytes(results[i], known_right_[i])) continue;
    expect_match(i, expected_.at(i), results[i], "");
  }
  if (known_right_.empty()) known_right_ = results;
}

void Trial::expect_same(const Results& results, const Results& before) const {
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (same_bytes(results[i], before[i])) continue;
    expect_match(i, expected_[i], results[i], "");
    if (i == 0 && on_gpu_ && source_.first_output_varies) continue;
    expect_match(i, Expected(before[i]), results[i], "right, but not the bytes of the run before: ");
  }
}

}  // namespace perceptops::test
