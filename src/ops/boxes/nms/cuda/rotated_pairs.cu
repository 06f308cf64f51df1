// A rotated box is dear to make ready and to compare, and NMS's general kernel does both in one block. Here
// the whole GPU does: each candidate finds its place by counting the better ones, and then every pair gets a
// bit. The one block is left only to read the bits.

#include "ops/boxes/nms/cuda/rotated_pairs.cuh"

#include <algorithm>

#include "core/ordered_key.h"
#include "core/workspace.h"
#include "cuda/collectives.cuh"
#include "cuda/launch.cuh"
#include "ops/boxes/nms/output.h"

namespace perceptops::rotated_nms {
namespace {

using cuda::kAllLanes;
using cuda::kWarp;
using Rival = nms::Rival<Rotated>;

constexpr int kLeastScores = 512;             // fewer are one window of the general kernel
constexpr int kMostScores = 8192;             // their keys fit shared memory
constexpr std::int64_t kMostPairs = 1 << 26;  // of all images: 8 MB of bits
constexpr std::int64_t kScoresPerKept = 16;   // with a smaller K the general kernel tends to stop early

constexpr int kRankThreads = 512;
constexpr int kTile = 128;
constexpr int kTileThreads = kTile * kTile / kWarp;
constexpr int kWindow = cuda::kMaxThreads;

/// The scores of an image, in whole tiles.
std::int64_t room_for(const nms::Problem& p) {
  return ceil_div(std::min<std::int64_t>(nms::scores_per_image(p), kMostScores), kTile) * kTile;
}

/// Each array has a part for each image, with the candidates in order.
struct Scratch {
  int room;
  int* counts;
  int* positions;
  Rival* rivals;
  unsigned* removers;  ///< [room / 32, room]: which of 32 earlier candidates would remove a later one.

  Scratch(const nms::Problem& p, Workspace& workspace)
      : room(static_cast<int>(room_for(p))),
        counts(workspace.take<int>(p.batch)),
        positions(workspace.take<int>(std::min(p.batch * room, kMostPairs / kLeastScores))),
        rivals(workspace.take<Rival>(std::min(p.batch * room, kMostPairs / kLeastScores))),
        removers(workspace.take<unsigned>(std::min(p.batch * room * room, kMostPairs) / kWarp)) {}

  [[nodiscard]] __device__ unsigned& word(int image, int earlier_word, int later) const {
    return removers[(image * (room / kWarp) + earlier_word) * room + later];
  }
};

__device__ nms::Candidate candidate_at(const nms::Problem& p, int image, int position) {
  return {image, position / p.class_count, position % p.class_count};
}

/// A block takes 32 scores, one for each lane, and its warps share the counting.
__global__ __launch_bounds__(kRankThreads) void rank_candidates(const __grid_constant__ Task task,
                                                                nms::Thresholds thresholds, Scratch scratch) {
  __shared__ alignas(16) unsigned keys[kMostScores];  // 0 for a score that is no candidate
  __shared__ unsigned places[kWarp];
  __shared__ unsigned totals[kWarp];
  const nms::Problem& p = task.p;
  const int image = blockIdx.x / (scratch.room / kWarp);
  const int own = blockIdx.x % (scratch.room / kWarp) * kWarp + cuda::lane_index();
  if (threadIdx.x < kWarp) places[threadIdx.x] = 0;
  cuda::await_previous_kernel();

  const int used = nms::anchors_of(p, image) * p.class_count;
  unsigned offered = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < scratch.room; i += kRankThreads) {
    const nms::Candidate candidate = candidate_at(p, image, i);
    const float score = i < used ? nms::score_of(p, candidate) : nanf("");
    const bool takes_part = score >= thresholds.score && !nms::is_background(p, candidate);
    keys[i] = takes_part ? ordered_key(score) : 0;
    offered += takes_part;
  }
  offered = cuda::Team{kRankThreads}.warps_prefix(cuda::warp_sum(offered), totals).total;
  if (own == 0 && threadIdx.x == 0)
    scratch.counts[image] = min(offered, static_cast<unsigned>(nms::most_candidates(p)));

  const unsigned key = keys[own];
  unsigned better = 0;
#pragma unroll 4
  for (int i = 4 * cuda::warp_index(); i < scratch.room; i += 4 * (kRankThreads / kWarp)) {
    const uint4 four = *reinterpret_cast<const uint4*>(keys + i);  // of equal keys the earlier is the better
    better += (four.x + (i < own) > key) + (four.y + (i + 1 < own) > key) + (four.z + (i + 2 < own) > key) +
              (four.w + (i + 3 < own) > key);
  }
  atomicAdd(&places[cuda::lane_index()], better);
  __syncthreads();
  if (threadIdx.x >= kWarp || key == 0) return;
  const nms::Candidate candidate = candidate_at(p, image, own);
  const int at = image * scratch.room + places[threadIdx.x];
  scratch.positions[at] = own;
  scratch.rivals[at] = {task.geometry.shape(p, candidate, thresholds.iou),
                        p.rules.class_agnostic ? 0 : nms::label_of(p, candidate)};
}

/// A block takes a square tile of pairs, and a thread one word of it.
__global__ __launch_bounds__(kTileThreads) void compare_pairs(Rotated geometry, float iou, Scratch scratch) {
  __shared__ Rival earlier[kTile];
  __shared__ nms::Box hulls[kTile];
  const int tiles = scratch.room / kTile;
  const int image = blockIdx.x / (tiles * tiles);
  const int first_later = blockIdx.x / tiles % tiles * kTile;
  const int first_earlier = blockIdx.x % tiles * kTile;
  cuda::await_previous_kernel();
  const int count = scratch.counts[image];
  if (first_earlier > first_later || first_later >= count) return;

  const Rival* rivals = scratch.rivals + image * scratch.room;
  const int later = first_later + threadIdx.x % kTile;
  const Rival own = rivals[min(later, count - 1)];
  if (threadIdx.x < kTile) {
    earlier[threadIdx.x] = rivals[min(first_earlier + static_cast<int>(threadIdx.x), count - 1)];
    hulls[threadIdx.x] = Rotated::hull(earlier[threadIdx.x].shape);
  }
  __syncthreads();

  const int first = threadIdx.x / kTile * kWarp;
  const nms::Box core = geometry.reach(own.shape, iou).core;
  unsigned near = 0;
#pragma unroll
  for (int i = 0; i < kWarp; ++i) near |= nms::touches(hulls[first + i], core) ? 1U << i : 0;
  unsigned word = 0;
  while (near != 0) {
    const int i = cuda::take_highest_bit(near);
    if (first_earlier + first + i < later && nms::clash(geometry, earlier[first + i], own, iou))
      word |= 1U << i;
  }
  scratch.word(image, (first_earlier + first) / kWarp, later) = word;
}

/// A block takes an image, a window at a time. All that earlier windows spare start as kept, and each in turn
/// is kept if none of its removers is. A warp is final one round after those before it, and mostly much
/// sooner.
__global__ __launch_bounds__(kWindow) void read_pairs(const __grid_constant__ Task task, Scratch scratch) {
  __shared__ unsigned blockers[kMostScores / kWarp];
  __shared__ unsigned totals[kWarp];
  const nms::Problem& p = task.p;
  const int image = blockIdx.x;
  const int warp = cuda::warp_index();
  const int limit = p.rules.max_output_boxes;
  cuda::await_previous_kernel();
  const int count = scratch.counts[image];
  int found = 0;
  for (int first = 0; first < count && found < limit; first += kWindow) {
    const int own = min(first + static_cast<int>(threadIdx.x), count - 1);
    const int position = scratch.positions[image * scratch.room + own];
    const int first_word = first / kWarp;
    unsigned hits = first + threadIdx.x >= count;
#pragma unroll 16
    for (int word = 0; word < first_word; ++word) hits |= scratch.word(image, word, own) & blockers[word];
    unsigned removers[kWarp];  // in earlier warps
#pragma unroll
    for (int i = 0; i < kWarp; ++i)
      removers[i] = hits == 0 && i < warp ? scratch.word(image, first_word + i, own) : 0;
    const unsigned in_warp = hits == 0 ? scratch.word(image, first_word + warp, own) : 0;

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

    const cuda::Prefix place = cuda::Team{kWindow}.warps_prefix(__popc(kept), totals);
    const int slot = found + place.before + cuda::bits_below(kept, cuda::lane_index());
    if ((kept >> cuda::lane_index() & 1) != 0 && slot < limit) {
      const nms::Candidate candidate = candidate_at(p, image, position);
      nms::write_detection(task, slot, candidate, candidate, nms::score_of(p, candidate),
                           nms::shown_label(nms::label_of(p, candidate)));
    }
    found += place.total;
  }
  if (threadIdx.x == 0) nms::write_count(p, image, min(found, limit));
  nms::write_padding(p, image, min(found, limit), threadIdx.x, kWindow);
}

}  // namespace

std::size_t pairs_workspace_size(const nms::Problem& p) { return size_of_scratch<Scratch>(p); }

bool suits_pairs(const nms::Problem& p) {
  const nms::Rules& rules = p.rules;
  const std::int64_t scores = nms::scores_per_image(p);
  return scores > kLeastScores &&
         scores <= std::min<std::int64_t>(kMostScores, kScoresPerKept * rules.max_output_boxes) &&
         p.batch * room_for(p) * room_for(p) <= kMostPairs && !nms::picks_best_class(p) &&
         rules.max_per_class == 0 && rules.max_candidates_per_class == 0;
}

void suppress_by_pairs(const Task& task, const Call& call) {
  const cuda::Launcher launch(call);
  Workspace workspace(call.context);
  const Scratch scratch(task.p, workspace);
  const nms::Thresholds thresholds = nms::thresholds_of(task.p);
  const std::int64_t tiles = scratch.room / kTile;
  launch(rank_candidates, {task.p.batch * scratch.room / kWarp, kRankThreads}, task, thresholds, scratch);
  launch(compare_pairs, {task.p.batch * tiles * tiles, kTileThreads}, task.geometry, thresholds.iou, scratch);
  launch(read_pairs, {task.p.batch, kWindow}, task, scratch);
}

}  // namespace perceptops::rotated_nms
