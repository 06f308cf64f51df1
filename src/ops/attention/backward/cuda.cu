// Chooses between the two ways to the gradient: bands (cuda_bands.cuh) wherever they can serve, else atomics.

#include <algorithm>
#include <array>
#include <bit>

#include "cuda/vectors.cuh"
#include "ops/attention/backward/cuda_atomics.cuh"
#include "ops/attention/backward/cuda_cuts.cuh"
#include "ops/attention/backward/fused.h"
#include "ops/attention/forward/cuda_gather.cuh"

namespace perceptops::attention_backward {
namespace {

constexpr std::string_view kOneBand = "one_band";
constexpr std::array kKernels{cuda::kScalar, cuda::kVector, attention::kOrdered, kOneBand};

/// A large batch is taken a few images at a time, within this much workspace.
constexpr double kBatchBytes = 512 << 20;

/// An image that needs more is left to atomics.
constexpr double kMaxImageBytes = 4.0 * (1 << 30);

/// Room to align the workspace and its five arrays.
constexpr std::size_t kAlignmentBytes = 6 * Workspace::kAlignment;

/// The workspace of one image: its splats and cuts, the order of its queries and its partial sums.
double image_bytes(const Problem& p) {
  const double splats = static_cast<double>(Splats::padded_queries(p)) * p.heads * p.samples;
  const double sums =
      p.value_type == DType::kFloat32 ? 0 : static_cast<double>(p.pixels) * p.heads * p.channels;
  return splats * (sizeof(Splat) + sizeof(std::uint16_t)) +
         (static_cast<double>(p.heads * cut_words(p)) + p.queries + sums) * sizeof(float);
}

std::size_t preferred_workspace_size(const Problem& p) {
  const double each = std::min(image_bytes(p), kMaxImageBytes);
  const double bytes = std::min(static_cast<double>(p.batch) * each, std::max(each, kBatchBytes));
  return std::max(static_cast<std::size_t>(bytes) + kAlignmentBytes, atomics_workspace_size(p));
}

bool bands_can_serve(const Problem& p) {
  const std::size_t pair_bytes = 2 * size_of(p.location_type);
  return row_count(p) > 0 && p.samples > 0 && p.pixels > 0 &&
         p.pixels <= (p.deterministic ? kMaxDeterministicBandedPixels : kMaxBandedPixels) &&
         p.queries <= 1 << Label::kQueryBits && p.levels <= kMaxBandedLevels && p.channels > 0 &&
         p.channels <= kMaxBandedChannels && p.channels * size_of(p.value_type) % cuda::kVectorBytes == 0 &&
         std::int64_t{Splats::padded_queries(p)} * p.samples <= 1 << kPlaneSampleBits &&
         cuda::is_aligned(p.value) && cuda::is_aligned(p.grad_value) && cuda::is_aligned(p.grad_output) &&
         cuda::is_aligned(p.locations, pair_bytes) && cuda::is_aligned(p.grad_locations, pair_bytes);
}

/// The problem of at most `count` images from `first` on.
Problem images_of(Problem p, std::int64_t first, std::int64_t count) {
  const auto skip = [&]<class Data>(Data*& data, DType dtype, std::int64_t per_head) {
    using Byte = std::conditional_t<std::is_const_v<Data>, const std::byte, std::byte>;
    data = static_cast<Byte*>(data) + first * p.heads * per_head * size_of(dtype);
  };
  const std::int64_t samples = std::int64_t{p.queries} * p.samples;
  skip(p.value, p.value_type, std::int64_t{p.pixels} * p.channels);
  skip(p.grad_value, p.value_type, std::int64_t{p.pixels} * p.channels);
  skip(p.grad_output, p.value_type, std::int64_t{p.queries} * p.channels);
  skip(p.locations, p.location_type, 2 * samples);
  skip(p.grad_locations, p.location_type, 2 * samples);
  skip(p.weights, p.weight_type, samples);
  skip(p.grad_weights, p.weight_type, samples);
  p.batch = std::min(count, p.batch - first);
  return p;
}

void run_bands(const Problem& p, const Call& call, const cuda::Launcher& launch) {
  Workspace workspace(call.context);
  const std::int64_t count = p.batch * p.heads * Splats::padded_queries(p) * p.samples;
  const Splats splats{workspace.take<std::uint16_t>(count), workspace.take<Splat>(count),
                      static_cast<int>(std::bit_width((p.pixels - 1U) / Splats::kOffMap))};
  float* partial_sums = p.value_type == DType::kFloat32 ? static_cast<float*>(p.grad_value)
                                                        : workspace.take<float>(value_count(p));
  auto* room_for_cuts = workspace.take<unsigned>(p.batch * p.heads * cut_words(p));
  differentiate_samples(p, splats, call.choice.kernel, launch, workspace);
  const Cuts cuts =
      call.choice.kernel == kOneBand ? Cuts{cuda::Divisor(1), nullptr} : cut_planes(p, room_for_cuts, launch);
  sum_bands(p, splats, cuts, partial_sums, launch);
}

void run(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  const std::string_view forced = call.choice.kernel;
  const double room = static_cast<double>(call.context.workspace_bytes) - kAlignmentBytes;
  if (forced == cuda::kScalar || forced == cuda::kVector || !bands_can_serve(p) || room < image_bytes(p))
    return run_atomics(p, call, launch);
  const std::int64_t at_once =
      ceil_div(p.batch, ceil_div(p.batch, static_cast<std::int64_t>(room / image_bytes(p))));
  for (std::int64_t first = 0; first < p.batch; first += at_once)
    run_bands(images_of(p, first, at_once), call, launch);
}

constexpr int kThreads = 256;

template <class Step>
__global__ __launch_bounds__(kThreads) void take_step(const __grid_constant__ Problem p, Unfused unfused,
                                                      std::int64_t count, int lane_bits) {
  cuda::await_previous_kernel();
  const std::int64_t number = cuda::grid_thread() >> lane_bits;
  const int lanes = 1 << lane_bits;
  if (number < count)
    Step{}(p, unfused, static_cast<std::int32_t>(number), {lanes, cuda::lane_index() & (lanes - 1)});
}

void run_fused(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  Workspace workspace(call.context);
  const Unfused unfused(p, workspace);
  const auto for_each = [&]<class Step>(std::int64_t count, unsigned parts, Step) {
    const unsigned lanes = std::min<unsigned>(std::bit_ceil(parts), cuda::kWarp);
    launch(take_step<Step>, {ceil_div(count * lanes, kThreads), kThreads}, p, unfused, count,
           std::countr_zero(lanes));
  };
  for_each(row_count(p), p.samples, WriteSamples{});
  run(unfused.problem(p), with_rest(call, workspace));
  for_each(row_count(p), p.samples, DifferentiateRow{});
  for_each(anchor_count(p), p.heads, DifferentiateAnchor{});
}

}  // namespace

const Backend<Problem> kCudaBackend{kKernels, atomics_workspace_size, run, preferred_workspace_size};
const Backend<Problem> kFusedCudaBackend{kKernels, fused_workspace_size<atomics_workspace_size>, run_fused,
                                         fused_workspace_size<preferred_workspace_size>};

}  // namespace perceptops::attention_backward
