#include "ops/boxes/nms/cuda/plan.cuh"

#include <algorithm>
#include <bit>

#include "core/limits.h"
#include "core/workspace.h"
#include "cuda/block_select.cuh"

namespace perceptops::nms {
namespace {

constexpr int kMinThreads = cuda::BlockSelect::kMinSamplingThreads;
constexpr std::int64_t kMaxSegments = kMinThreads;  // each needs a thread to read it
constexpr std::int64_t kMaxListed = 1 << 19;

/// Segments of best classes start at multiples of this many anchors, which are whole sectors of a line.
constexpr std::int64_t kAnchorStep = 16;

/// A call that may keep one candidate in this many is likely to look at them all.
constexpr std::int64_t kCandidatesPerKept = 16;

/// Up to here it is quicker to meet every blocker, 1,024 at a time, than to wait for the grid's loads.
constexpr unsigned kFewBlockers = 2048;

/// An image's lists take no more room than its scores. Those of best classes never overflow.
std::int64_t list_size(const Problem& p) {
  if (picks_best_class(p)) {
    return p.anchor_count + (kAnchorStep + 1) * std::min(p.anchor_count / kAnchorStep + 1, kMaxSegments);
  }
  return std::min<std::int64_t>(scores_per_image(p) * size_of(p.scores.dtype) / sizeof(Rank), kMaxListed);
}

template <class T>
PerImage<T> take_per_image(const Problem& p, Workspace& workspace, std::int64_t size) {
  return {size > 0 ? workspace.take<T>(p.batch * size) : nullptr, size};
}

std::int64_t power_of_two_above(std::int64_t size) { return std::bit_ceil(static_cast<std::uint64_t>(size)); }

/// See ClassCounts.
std::int64_t class_counts_size(const Problem& p) {
  if (p.rules.max_per_class == 0 && p.rules.max_candidates_per_class == 0) return 0;
  return 2 * (p.labels.present() ? power_of_two_above(2 * most_candidates(p)) : p.class_count);
}

void take_minimum(const Problem& p, Workspace& workspace, CudaPlan& plan) {
  plan.lists.entries = workspace.take<Rank>(p.batch * list_size(p));
  const bool fit_in_classes = p.rules.greedy && p.out.class_type == DType::kInt32;
  plan.blockers = take_per_image<unsigned>(p, workspace, fit_in_classes ? 0 : most_blockers(p));
  plan.class_counts = take_per_image<unsigned>(p, workspace, class_counts_size(p));
}

/// What keeps the time linear where very many boxes stay.
void take_extra(const Problem& p, Workspace& workspace, CudaPlan& plan) {
  const std::int64_t likely = std::min(most_offered(p), kCandidatesPerKept * p.rules.max_output_boxes);
  const std::int64_t entries = std::min(most_blockers(p), likely);
  plan.sorted = take_per_image<unsigned>(p, workspace, likely + 1);
  plan.cell_heads = take_per_image<std::int32_t>(p, workspace, power_of_two_above(2 * entries));
  plan.cell_entries = take_per_image<CellEntry>(p, workspace, entries);
}

std::size_t bytes_for(const Problem& p, bool extra) {
  Workspace counter;
  CudaPlan plan{{}, cuda::Divisor(1)};
  take_minimum(p, counter, plan);
  if (extra) take_extra(p, counter, plan);
  return counter.size();
}

/// Sorting pays where one block would select several times, and other multiprocessors are idle.
bool wants_sorting(const Problem& p, const CudaPlan& plan, const cuda::Launcher& launch,
                   std::string_view forced) {
  constexpr std::int64_t kOneSelection = cuda::kMaxThreads * cuda::BlockSort::kRanksPerThread;
  if (picks_best_class(p) || plan.sorted.size <= most_offered(p)) return false;
  if (!forced.empty()) return forced == kSorted;
  return most_candidates(p) > kOneSelection && most_blockers(p) > kOneSelection / 2 &&
         4 * p.batch <= launch.multiprocessors();
}

/// Lists cost a launch, which is about the time that one block takes to read this many scores.
bool wants_lists(const Problem& p, std::string_view forced) {
  constexpr int kMaxDirectScores = 1 << 13;
  if (picks_best_class(p)) return true;
  if (forced == kDirect || list_size(p) == 0) return false;
  return forced == kListed || scores_per_image(p) > kMaxDirectScores;
}

/// Enough segments to fill the GPU, while each has a few thousand scores to read.
void cut_lists(const Problem& p, const cuda::Launcher& launch, Lists& lists) {
  std::int64_t segments = 1;
  while (segments < kMaxSegments && p.batch * segments * 2 <= 8 * launch.multiprocessors() &&
         scores_per_image(p) / segments >= 4096 &&
         (!picks_best_class(p) || p.anchor_count / segments >= 2 * kAnchorStep)) {
    segments *= 2;
  }
  lists.segments = static_cast<unsigned>(segments);
  lists.segment_size = static_cast<unsigned>(
      picks_best_class(p) ? ceil_div<std::int64_t>(p.anchor_count, segments * kAnchorStep) * kAnchorStep + 1
                          : list_size(p) / segments);
}

/// For scans of up to `anchors` anchors at a time.
Lines plan_lines(const Problem& p, std::int64_t anchors) {
  const View& scores = p.scores;
  const Layout layout = layout_of(p);
  if (layout == Layout::kDense) return {layout, cuda::Divisor(kMaxIndexed)};
  const std::int64_t last =
      (p.anchor_count - 1) * scores.anchor_step + (p.class_count - 1) * scores.column_step;
  if (layout == Layout::kScattered || last >= kMaxIndexed) return {};

  const bool by_class = layout == Layout::kByClass;
  const auto width = static_cast<std::int64_t>(cuda::kVectorBytes / size_of(scores.dtype));
  const bool aligned = cuda::is_aligned(scores.data) && scores.image_step % width == 0 &&
                       (by_class ? scores.column_step : scores.anchor_step) % width == 0;
  return {layout,
          cuda::Divisor(ceil_div((by_class ? anchors : p.class_count) + (aligned ? 0 : width - 1), width))};
}

}  // namespace

std::size_t cuda_workspace_size(const Problem& p) { return bytes_for(p, false); }
std::size_t preferred_cuda_workspace_size(const Problem& p) { return bytes_for(p, true); }

CudaPlan prepare_candidates(const Problem& p, const Call& call, const cuda::Launcher& launch) {
  const std::string_view forced = call.choice.kernel;
  CudaPlan plan{p.thresholds == nullptr ? thresholds_of(p) : Thresholds{}, cuda::Divisor(p.class_count)};
  Workspace workspace(call.context);
  take_minimum(p, workspace, plan);
  plan.grid_from = forced == kSorted ? 1 : kFewBlockers;
  if (most_blockers(p) > plan.grid_from && call.context.workspace_bytes >= bytes_for(p, true)) {
    take_extra(p, workspace, plan);
  }

  const bool sorts = wants_sorting(p, plan, launch, forced);
  const bool lists = !sorts && wants_lists(p, forced);
  if (!sorts) plan.sorted = {};
  if (lists) cut_lists(p, launch, plan.lists);
  plan.lines = plan_lines(
      p, picks_best_class(p) ? std::min(plan.lists.segment_size - 1, +Lists::kTile) : p.anchor_count);
  if (sorts) sort_candidates(p, plan, launch);
  if (lists) list_candidates(p, plan, launch);
  return plan;
}

void sort_candidates_into(const Problem& p, PerImage<unsigned> order, const cuda::Launcher& launch) {
  CudaPlan plan{thresholds_of(p), cuda::Divisor(p.class_count), plan_lines(p, p.anchor_count)};
  plan.sorted = order;
  sort_candidates(p, plan, launch);
}

/// As many as shared memory allows, but fewer for small images or a small K, and where smaller blocks let all
/// run at once.
int suppress_threads(const Problem& p, const cuda::Launcher& launch, int largest,
                     std::size_t (*shared_bytes)(int)) {
  // Such a K is mostly found among the best few hundred candidates. At a threshold for showing detections,
  // and not for scoring a model, there are seldom more than those.
  constexpr int kFewBoxes = 128;
  constexpr int kShownBoxes = 512;
  constexpr float kShownScore = 0.1F;
  const int few = p.rules.score_threshold >= kShownScore ? kShownBoxes : kFewBoxes;
  const std::int64_t resident = std::int64_t{launch.multiprocessors()} * largest;
  int threads = p.rules.max_output_boxes <= few ? cuda::kMaxThreads / 2 : largest;
  while (threads > kMinThreads && (shared_bytes(threads) > launch.max_shared_bytes() ||
                                   threads >= 2 * most_offered(p) || p.batch * threads > resident)) {
    threads /= 2;
  }
  return threads;
}

}  // namespace perceptops::nms
