#pragma once

#include <array>
#include <string_view>

#include "core/ordered_key.h"
#include "cuda/divisor.cuh"
#include "cuda/launch.cuh"
#include "ops/boxes/nms/cells.h"

// What the host decides for a call, whatever its geometry. One block suppresses each image. Before it, one
// kernel may prepare the candidates with the whole GPU: it lists them (list.cu) or sorts them
// (sort.cu). A candidate is a Rank whose position is anchor * C + column.
namespace perceptops::nms {

inline constexpr std::string_view kDirect = "direct";
inline constexpr std::string_view kListed = "listed";
/// Forcing it also takes the grid from the first box on.
inline constexpr std::string_view kSorted = "sorted";
inline constexpr std::string_view kPairs = "pairs";  ///< See pairs.cuh.
inline constexpr std::array kCudaKernels{kDirect, kListed, kSorted, kPairs};

/// The lines of an image's scores, which are read in whole vectors.
struct Lines {
  Layout layout = Layout::kScattered;
  cuda::Divisor vectors{1};  ///< To a line, with room for one that starts inside a vector.
};

/// Each image's candidates, in segments that one block each fills without waiting for any other.
/// A segment's first entry is its count, which can be more than it had room for.
struct Lists {
  /// A block finds the best classes of this many anchors at a time.
  static constexpr unsigned kTile = 1024;

  Rank* entries = nullptr;
  unsigned segments = 0;  ///< An image's; a power of two, or 0 where there are no lists.
  unsigned segment_size = 0;

  [[nodiscard]] __device__ Rank* segment(std::int64_t image, unsigned index) const {
    return entries + (image * segments + index) * segment_size;
  }
};

/// Some of the workspace for each image. It is null where the call does without.
template <class T>
struct PerImage {
  T* data = nullptr;
  std::int64_t size = 0;

  [[nodiscard]] __device__ T* of(std::int64_t image) const { return data + image * size; }
};

struct CudaPlan {
  Thresholds from_attributes;
  cuda::Divisor classes;
  Lines lines{};
  Lists lists{};

  PerImage<unsigned> blockers{};  ///< Their positions. Without it they wait in the output's classes.
  PerImage<unsigned> class_counts{};
  PerImage<unsigned> sorted{};  ///< The number of candidates, then their positions in order.
  PerImage<std::int32_t> cell_heads{};
  PerImage<CellEntry> cell_entries{};
  unsigned grid_from = 0;  ///< The number of blockers from which the grid is used.

  [[nodiscard]] __device__ Candidate candidate_at(std::int64_t image, unsigned position) const {
    const auto [anchor, column] = classes.divide(position);
    return {image, static_cast<std::int32_t>(anchor), static_cast<std::int32_t>(column)};
  }
};

/// Awaits the previous kernel only where thresholds or counts of boxes are tensors. Otherwise a kernel sets
/// itself up while that one runs.
__device__ inline Thresholds await_thresholds(const Problem& p, const CudaPlan& plan) {
  if (p.thresholds == nullptr && !p.num_boxes.present()) [[likely]] {
    return plan.from_attributes;
  }
  cuda::await_previous_kernel();
  return p.thresholds != nullptr ? thresholds_of(p) : plan.from_attributes;
}

std::size_t cuda_workspace_size(const Problem& p);
std::size_t preferred_cuda_workspace_size(const Problem& p);

/// Also enqueues the kernel that prepares the candidates, if the plan has one.
CudaPlan prepare_candidates(const Problem& p, const Call& call, const cuda::Launcher& launch);

/// Only sorts them. `order` has room for the number of candidates and for every score's position.
void sort_candidates_into(const Problem& p, PerImage<unsigned> order, const cuda::Launcher& launch);

void list_candidates(const Problem& p, const CudaPlan& plan, const cuda::Launcher& launch);
void sort_candidates(const Problem& p, const CudaPlan& plan, const cuda::Launcher& launch);

/// For the block that suppresses an image. `shared_bytes` tells what a block of so many threads needs.
int suppress_threads(const Problem& p, const cuda::Launcher& launch, int largest,
                     std::size_t (*shared_bytes)(int));

}  // namespace perceptops::nms
