// The value's gradient. A block takes one band of a plane. In each round it lists the hits, sorts their
// entries, and sums those.

#include <numeric>

#include "cuda/divisor.cuh"
#include "ops/attention/backward/cuda_round.cuh"

namespace perceptops::attention_backward {
namespace {

using cuda::kWarp;

/// Blocks take so many planes band by band. Fewer would start a fine level's slow bands late, and with more
/// an encoder's float32 gradients no longer fit an H100's L2.
constexpr int kPlanesTogether = 4;

struct Bands {
  Splats splats;
  Cuts cuts;
  float* partial_sums;
  cuda::Divisor heads;
  cuda::Divisor planes_together;
};

struct Memory {
  RoundMemory round;
  Plane plane;
  unsigned bounds[2];
};

template <class T>
__global__ __launch_bounds__(kBandThreads,
                             kBandsPerMultiprocessor) void sum_band(const __grid_constant__ Problem p,
                                                                    const __grid_constant__ Bands bands) {
  auto& memory = *reinterpret_cast<Memory*>(cuda::shared_memory());
  const unsigned count = bands.cuts.bands.narrow();
  const auto [group_band, member] = bands.planes_together.divide(blockIdx.x);
  const auto [group, band] = bands.cuts.bands.divide(group_band);
  // The last planes go first, since their splats are still in L2.
  const unsigned plane = p.batch * p.heads - 1 - (group * bands.planes_together.narrow() + member);
  const auto [image, head] = bands.heads.divide(plane);
  const unsigned padded_queries = Splats::padded_queries(p);

  if (threadIdx.x == kWarp) {
    const std::uint64_t first_splat = std::uint64_t{plane} * (padded_queries * p.samples);
    const auto origin = [&](std::int64_t places) { return (image * places * p.heads + head) * p.channels; };
    memory.plane.splats = {bands.splats.coarse_keys + first_splat, bands.splats.splats + first_splat,
                           bands.splats.key_shift};
    memory.plane.gradients =
        reinterpret_cast<const std::byte*>(static_cast<const T*>(p.grad_output) + origin(p.queries));
    memory.plane.partial_sums = reinterpret_cast<std::byte*>(bands.partial_sums + origin(p.pixels));
    memory.plane.output = reinterpret_cast<std::byte*>(static_cast<T*>(p.grad_value) + origin(p.pixels));
  }
  // The levels are inputs, which the first kernel has awaited. But L1 may hold their earlier contents.
  if (cuda::warp_index() == 0) __threadfence();
  load_levels(p, memory.plane.levels);
  const unsigned side = cuda::warp_index();
  const unsigned even = side < 2 ? even_cut(p, memory.plane.levels, band + side, count) : 0;
  cuda::await_previous_kernel();
  if (side < 2 && cuda::lane_index() == 0) {
    const unsigned* cuts = bands.cuts.pixels;
    const unsigned stated = cuts == nullptr ? kEvenCut : cuts[plane * (count + 1) + band + side];
    memory.bounds[side] = stated != kEvenCut ? stated : even;
  }
  __syncthreads();
  if (memory.bounds[0] >= memory.bounds[1]) return;

  // A wide band goes piece by piece.
  const auto piece_from = [&](unsigned first) {
    return Cursor{{first, min(memory.bounds[1] - first, kMaxBandPixels)}};
  };
  Progress& progress = memory.round.progress;
  Cursor cursor = piece_from(memory.bounds[0]);
  HitFinder::Masks masks{};
  for (bool is_first = true;;) {
    HitFinder finder(memory.plane, p.levels, cursor);
    const unsigned hits = finder.list(memory.round.hits, masks, !is_first);
    __syncthreads();
    if (threadIdx.x == 0) progress = {finder.cursor(), is_first, finder.cursor().level == p.levels};
    EntrySorter::sort(memory.round, memory.plane, cursor.band, hits);
    Round<T>(p, memory.plane, memory.round).sum();

    is_first = progress.last_round;
    const unsigned end = progress.cursor.band.first + progress.cursor.band.size;
    if (is_first && end == memory.bounds[1]) return;
    cursor = is_first ? piece_from(end) : progress.cursor;
  }
}

}  // namespace

void sum_bands(const Problem& p, const Splats& splats, const Cuts& cuts, float* partial_sums,
               const cuda::Launcher& launch) {
  with_float_type(p.value_type, [&]<class T>(T) {
    launch(sum_band<T>, {p.batch * p.heads * cuts.bands.value(), kBandThreads, sizeof(Memory)}, p,
           {splats, cuts, partial_sums, cuda::Divisor(p.heads),
            cuda::Divisor(std::gcd(p.heads, kPlanesTogether))});
  });
}

}  // namespace perceptops::attention_backward
