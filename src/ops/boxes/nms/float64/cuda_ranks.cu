// The candidates' scores are listed in any order, and then sorted by merges of ever longer runs, in which
// each score finds its place by bisection. Merges past an image's candidates end at once.

#include <algorithm>

#include "cuda/launch.cuh"
#include "ops/boxes/nms/float64/ranks.h"

namespace perceptops::nms {
namespace {

constexpr int kThreads = 256;
constexpr std::int64_t kMostBlocks = 4096;

/// Calls visit(image, i) for each i below `count` of each image.
template <class Visit>
__device__ void for_each_item(const Ranks& ranks, std::int32_t count, const Visit& visit) {
  for (std::int64_t i = cuda::grid_thread(); i < ranks.p.batch * count; i += cuda::grid_threads()) {
    visit(i / count, static_cast<std::int32_t>(i % count));
  }
}

__device__ Candidate candidate_at(const Ranks& ranks, std::int64_t image, std::int32_t position) {
  return {image, position / ranks.p.class_count, position % ranks.p.class_count};
}

/// Where an image's scores stand after so many merges.
__device__ double* after_merges(const Ranks& ranks, std::int64_t image, int merges) {
  return (merges % 2 == 0 ? ranks.sorted : ranks.spare) + image * ranks.size;
}

__device__ const double* sorted_scores(const Ranks& ranks, std::int64_t image) {
  return after_merges(ranks, image, 32 - __clz(max(ranks.counts[image], 1) - 1));
}

__global__ void clear_counts(const __grid_constant__ Ranks ranks) {
  cuda::await_previous_kernel();
  if (cuda::grid_thread() == 0) ranks.write_thresholds();
  for_each_item(ranks, 1, [&](std::int64_t image, std::int32_t) { ranks.counts[image] = 0; });
}

__global__ void list_scores(const __grid_constant__ Ranks ranks) {
  cuda::await_previous_kernel();
  const float least = ranks.least_score();
  for_each_item(ranks, ranks.size, [&](std::int64_t image, std::int32_t position) {
    if (double score = 0; ranks.offers(candidate_at(ranks, image, position), least, score)) {
      after_merges(ranks, image, 0)[atomicAdd(ranks.counts + image, 1)] = score;
    }
  });
}

__global__ void merge_runs(const __grid_constant__ Ranks ranks, int merges) {
  cuda::await_previous_kernel();
  const std::int32_t length = 1 << merges;
  for_each_item(ranks, ranks.size, [&](std::int64_t image, std::int32_t i) {
    const std::int32_t count = ranks.counts[image];
    if (i >= count || length >= count) return;
    const double* from = after_merges(ranks, image, merges);
    const std::int32_t other = (i ^ length) & -length;
    const std::int32_t before = count_below(from + other, min(count - other, length), from[i], other < i);
    after_merges(ranks, image, merges + 1)[(i & ~length) + before] = from[i];
  });
}

__global__ void write_ranks(const __grid_constant__ Ranks ranks) {
  cuda::await_previous_kernel();
  const float least = ranks.least_score();
  for_each_item(ranks, ranks.size, [&](std::int64_t image, std::int32_t position) {
    ranks.write_rank(candidate_at(ranks, image, position), least, sorted_scores(ranks, image));
  });
}

__global__ void write_scores(const __grid_constant__ Ranks ranks) {
  cuda::await_previous_kernel();
  for_each_item(ranks, ranks.p.rules.max_output_boxes, [&](std::int64_t image, std::int32_t slot) {
    ranks.write_score(output_row(ranks.p, image, slot), sorted_scores(ranks, image));
  });
}

cuda::Grid grid_for(const Ranks& ranks, std::int32_t count) {
  return {std::clamp<std::int64_t>(ceil_div(ranks.p.batch * count, kThreads), 1, kMostBlocks), kThreads};
}

void rank(const Ranks& ranks, const Call& call) {
  const cuda::Launcher launch(call);
  const cuda::Grid grid = grid_for(ranks, ranks.size);
  launch(clear_counts, grid_for(ranks, 1), ranks);
  launch(list_scores, grid, ranks);
  for (int merges = 0; 1 << merges < ranks.size; ++merges) launch(merge_runs, grid, ranks, merges);
  launch(write_ranks, grid, ranks);
}

void restore_scores(const Ranks& ranks, const Call& call) {
  const cuda::Launcher launch(call);
  launch(write_scores, grid_for(ranks, ranks.p.rules.max_output_boxes), ranks);
}

}  // namespace

const Ranking kCudaRanking{rank, restore_scores};

}  // namespace perceptops::nms
