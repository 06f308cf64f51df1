#pragma once

#include "ops/boxes/nms/cuda/pairs_order.cuh"
#include "ops/boxes/nms/cuda/window.cuh"
#include "ops/boxes/nms/output.h"

// Suppression by the whole GPU, for a few images in which many boxes may stay. The general kernel would spend
// its time comparing boxes in one block.
//
// The candidates are put in order and cut into chunks, and every pair within a chunk gets a bit. Then, chunk
// by chunk, the whole GPU screens the candidates against the boxes that have stayed so far, and one block
// follows the bits of those that are left.
namespace perceptops::nms::pairs {

inline constexpr int kScreenThreads = 256;
inline constexpr int kFollowThreads = cuda::kMaxThreads;

/// A block takes a tile of pairs, and a thread one word of it. `columns` is the tiles along a chunk.
template <class Geometry>
__global__ __launch_bounds__(kTileWords) void compare_pairs(const __grid_constant__ Geometry geometry,
                                                            float iou,
                                                            const __grid_constant__ Scratch<Geometry> scratch,
                                                            int columns) {
  using cuda::kWarp;
  __shared__ Rival<Geometry> earlier[kTile];
  __shared__ Box hulls[kTile];
  const int rows = scratch.room / kTile;
  const int image = blockIdx.x / (rows * columns);
  const int first_later = blockIdx.x / columns % rows * kTile;
  const int first = first_later / scratch.chunk * scratch.chunk;
  const int first_earlier = first + blockIdx.x % columns * kTile;
  cuda::await_previous_kernel();
  if (first_earlier > first_later) return;
  const int count = scratch.count(image);
  if (first_later >= count) return;

  const Rival<Geometry>* rivals = scratch.rivals.of(image);
  const int later = first_later + threadIdx.x % kTile;
  const Rival<Geometry> own = rivals[min(later, count - 1)];
  if (threadIdx.x < kTile) {
    earlier[threadIdx.x] = rivals[min(first_earlier + static_cast<int>(threadIdx.x), count - 1)];
    hulls[threadIdx.x] = geometry.hull(earlier[threadIdx.x].shape);
  }
  __syncthreads();

  const int start = threadIdx.x / kTile * kWarp;
  const Box core = geometry.reach(own.shape, iou).core;
  unsigned near = 0;
#pragma unroll
  for (int i = 0; i < kWarp; ++i) near |= touches(hulls[start + i], core) ? 1U << i : 0;
  near &= first_lanes(max(later - first_earlier - start, 0));
  unsigned word = 0;
  while (near != 0) {
    const int i = cuda::take_highest_bit(near);
    if (clash(geometry, earlier[start + i], own, iou)) word |= 1U << i;
  }
  scratch.removers_of(image, first, later)[(first_earlier - first + start) / kWarp * kTile] = word;
}

/// Marks the candidates of the chunk from `first` on that an earlier chunk removes. A block takes a window of
/// them, and one of `slices` shares of the blockers.
template <class Geometry>
__global__ __launch_bounds__(kScreenThreads) void screen_chunk(
    const __grid_constant__ Task<Geometry> task, float iou, const __grid_constant__ Scratch<Geometry> scratch,
    int first, int windows, int slices) {
  const Rules& rules = task.p.rules;
  const int image = blockIdx.x % static_cast<int>(task.p.batch);
  const int block = blockIdx.x / static_cast<int>(task.p.batch);
  const int window_start = first + block % windows * kScreenThreads;
  const int slice_start = block / windows * kScreenThreads;
  cuda::await_previous_kernel();
  const int count = scratch.count(image);
  const int* kept = scratch.kept.of(image);
  const int blockers = rules.greedy ? kept[0] : first;
  if (window_start >= count || slice_start >= blockers || kept[0] >= rules.max_output_boxes) return;

  const Rival<Geometry>* rivals = scratch.rivals.of(image);
  const auto blocker_from = [&](int start) {
    const int i = min(start + static_cast<int>(threadIdx.x), blockers - 1);
    return rivals[rules.greedy ? kept[1 + i] : i];
  };
  const int place = window_start + threadIdx.x;
  const Rival<Geometry> own = rivals[min(place, count - 1)];
  Rival<Geometry> blocker = blocker_from(slice_start);
  auto& shared = *reinterpret_cast<WindowMemory<Geometry>*>(cuda::shared_memory());
  const Window<Geometry> window(task.geometry, iou, shared, own, place < count);
  bool alive = place < count;
  for (int start = slice_start; start < blockers; start += slices * kScreenThreads) {
    window.publish(blocker, start + threadIdx.x < blockers);
    blocker = blocker_from(start + slices * kScreenThreads);  // loads while the others are compared
    __syncthreads();
    if (alive && window.removed_by_groups(min(blockers - start, kScreenThreads))) {
      alive = false;
      scratch.removed.of(image)[place] = true;
    }
    __syncthreads();
  }
}

/// A block takes an image's chunk, a window at a time. All that earlier windows spare start as kept, and each
/// in turn is kept if none of its removers is. A warp is final one round after those before it, and mostly
/// much sooner.
template <class Geometry>
__global__ __launch_bounds__(kFollowThreads) void follow_pairs(
    const __grid_constant__ Task<Geometry> task, const __grid_constant__ Scratch<Geometry> scratch,
    int first) {
  using cuda::kAllLanes;
  using cuda::kWarp;
  __shared__ unsigned blockers[kChunk / kWarp];
  __shared__ unsigned totals[kWarp];
  const Problem& p = task.p;
  const int image = blockIdx.x;
  const int warp = cuda::warp_index();
  const int limit = p.rules.max_output_boxes;
  const bool is_last = first + scratch.chunk >= scratch.room;
  int* kept_places = scratch.kept.of(image);
  cuda::await_previous_kernel();
  const int end = min(scratch.count(image), first + scratch.chunk);
  int found = first == 0 ? 0 : kept_places[0];
  for (int start = first; start < end && found < limit; start += kFollowThreads) {
    const int own = min(start + static_cast<int>(threadIdx.x), end - 1);
    const int position = scratch.order.of(image)[1 + own];
    const unsigned* words = scratch.removers_of(image, first, own);
    const int first_word = (start - first) / kWarp;
    unsigned hits = start + threadIdx.x >= end || (first > 0 && scratch.removed.of(image)[own]);
    if (hits == 0) {
#pragma unroll 32
      for (int word = 0; word < first_word; ++word) hits |= words[word * kTile] & blockers[word];
    }
    unsigned removers[kWarp];  // in earlier warps
#pragma unroll
    for (int i = 0; i < kWarp; ++i) removers[i] = hits == 0 && i < warp ? words[(first_word + i) * kTile] : 0;
    const unsigned in_warp = hits == 0 ? words[(first_word + warp) * kTile] : 0;

    unsigned kept = __ballot_sync(kAllLanes, hits == 0);
    for (bool changed = true; changed;) {
      if (cuda::lane_index() == 0) blockers[first_word + warp] = p.rules.greedy ? kept : kAllLanes;
      __syncthreads();
      unsigned blocked = hits;
#pragma unroll
      for (int i = 0; i < kWarp; ++i) blocked |= removers[i] & blockers[first_word + i];
      const unsigned published = kept;
      for (unsigned before = ~kept; kept != before;) {
        before = kept;
        kept = __ballot_sync(kAllLanes, (blocked | (in_warp & (p.rules.greedy ? before : kAllLanes))) == 0);
      }
      changed = __syncthreads_or(p.rules.greedy && kept != published);
    }

    const cuda::Prefix place = cuda::Team{kFollowThreads}.warps_prefix(__popc(kept), totals);
    const int slot = found + place.before + cuda::bits_below(kept, cuda::lane_index());
    if ((kept >> cuda::lane_index() & 1) != 0 && slot < limit) {
      const Candidate candidate = candidate_at(p, image, position);
      const float score = p.out.scores != nullptr || p.out.score_ends_row ? score_of(p, candidate) : 0;
      const std::int64_t label = p.out.class_type != DType::kNone ? label_of(p, candidate) : 0;
      write_detection(task, slot, candidate, read_box(task, candidate), score, shown_label(label));
      kept_places[1 + slot] = own;
    }
    found += place.total;
  }
  if (!is_last) {
    __syncthreads();  // every thread has read the old count
    if (threadIdx.x == 0) kept_places[0] = found;
    return;
  }
  if (threadIdx.x == 0) write_count(p, image, min(found, limit));
  write_padding(p, image, min(found, limit), threadIdx.x, kFollowThreads);
}

template <class Geometry>
bool can_serve(const Problem& p, const Scratch<Geometry>& scratch) {
  return scratch.holds_batch && scores_per_image(p) > 0 && scores_per_image(p) <= scratch.room &&
         p.thresholds == nullptr && !picks_best_class(p) && p.rules.max_per_class == 0 &&
         p.rules.max_candidates_per_class == 0;
}

/// Every chunk costs its launches, whether it has candidates or not. So many or cheap boxes come here only
/// where no threshold is likely to leave few of them.
template <class Geometry>
bool suits(const Problem& p) {
  constexpr int kFewScores = 512;  // the general kernel is done with these in one window
  const bool takes_all =
      p.rules.score_threshold <= 0 && !p.num_boxes.present() && p.rules.max_candidates == 0;
  return scores_per_image(p) > kFewScores &&
         (takes_all || (kIsDear<Geometry> && scores_per_image(p) <= kMostCounted));
}

/// Gives false, and does nothing, where the call is left to the general kernel.
template <class Geometry>
bool try_to_run(const Task<Geometry>& task, const Call& call, const cuda::Launcher& launch) {
  const Problem& p = task.p;
  const bool forced = call.choice.kernel == kPairs;
  if (!forced && !(call.choice.kernel.empty() && suits<Geometry>(p))) return false;
  Workspace workspace(call.context);
  Scratch<Geometry> scratch(p, workspace);
  if (!can_serve(p, scratch) || workspace.size() > call.context.workspace_bytes) return false;
  if (forced) scratch.chunk = kTile;  // so that small cases take every path

  const Thresholds thresholds = thresholds_of(p);
  order_candidates(task, thresholds, scratch, forced ? 2 * kTile : kMostCounted, launch);
  const int columns = std::min(scratch.room, scratch.chunk) / kTile;
  launch(compare_pairs<Geometry>, {p.batch * (scratch.room / kTile) * columns, kTileWords}, task.geometry,
         thresholds.iou, scratch, columns);
  for (int first = 0; first < scratch.room; first += scratch.chunk) {
    constexpr int kResidentBlocks = 4;
    const int windows = ceil_div(std::min(scratch.chunk, scratch.room - first), kScreenThreads);
    const auto to_fill = static_cast<int>(
        ceil_div<std::int64_t>(kResidentBlocks * launch.multiprocessors(), p.batch * windows));
    const int slices = std::min(ceil_div(first, kScreenThreads), to_fill);
    launch(screen_chunk<Geometry>,
           {p.batch * windows * slices, kScreenThreads, window_bytes<Geometry>(kScreenThreads)}, task,
           thresholds.iou, scratch, first, windows, slices);
    launch(follow_pairs<Geometry>, {p.batch, kFollowThreads}, task, scratch, first);
  }
  return true;
}

}  // namespace perceptops::nms::pairs
