// Two orders of the queries. Either is a permutation whatever the tensors hold, so it changes only the time.

#include "ops/attention/forward/cuda_order.cuh"

#include <algorithm>

#include "cuda/block_sort.cuh"
#include "cuda/divisor.cuh"
#include "ops/attention/cuda_taps.cuh"

namespace perceptops::attention {
namespace {

constexpr int kRunLength = 4096;
constexpr unsigned kStripRows = 16;
constexpr int kThreads = 256;

/// Moves bit i of a 10-bit number to bit 2i.
__device__ unsigned spread_bits(unsigned bits) {
  bits = (bits | bits << 8) & 0x00FF00FFU;
  bits = (bits | bits << 4) & 0x0F0F0F0FU;
  bits = (bits | bits << 2) & 0x33333333U;
  return (bits | bits << 1) & 0x55555555U;
}

/// Sorts each run of queries along a Z-curve, by their first reference point or the mean of their first few
/// locations.
template <class T>
__global__ __launch_bounds__(cuda::kMaxThreads) void sort_queries(Sampling p, cuda::Divisor runs,
                                                                  std::int32_t* order) {
  cuda::await_previous_kernel();
  const auto [image, run] = runs.divide(blockIdx.x);
  const unsigned first = run * kRunLength;
  const unsigned count = min(p.queries - first, unsigned{kRunLength});
  const std::int64_t first_query = std::int64_t{image} * p.queries + first;
  const std::int64_t pitch = std::int64_t{p.heads} * p.samples * 2;
  const T* locations = static_cast<const T*>(p.locations) + first_query * pitch;
  cuda::BlockSort sorted(cuda::shared_memory());
  sorted.load(cuda::indexed_ranks(count, [&](unsigned i) {
    float place[2] = {};
    if (p.fused) {
      for (const int axis : {0, 1}) place[axis] = anchor_of(p.references, first_query + i, 0, axis).centre;
    } else {
      const auto points = *reinterpret_cast<const cuda::Vector<T>*>(locations + i * pitch);
      constexpr int kPoints = cuda::kPerVector<T> / 2;
#pragma unroll
      for (int j = 0; j < 2 * kPoints; ++j) place[j % 2] += to_float(points.items[j]) / kPoints;
    }
    const auto cell = [](float along) {
      return spread_bits(static_cast<unsigned>(__saturatef(along) * 1023));
    };
    return make_rank(cell(place[0]) | cell(place[1]) << 1, first + i);
  }));
  sorted.sort(count, count);
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
    order[first_query + i] = image * p.queries + position_of(sorted[i]);
}

/// For an encoder, whose queries are the pixels: walks each level in strips, column by column.
__global__ void tile_queries(Sampling p, cuda::Divisor queries, std::int32_t* order) {
  cuda::await_previous_kernel();
  const auto [image, place] = queries.divide(cuda::grid_thread());
  const Level own = cuda::lane_index() < p.levels ? level_of(p, cuda::lane_index()) : Level{};
  unsigned query = place;
  int end = 0;
  for (int i = 0; i < min(p.levels, cuda::kWarp); ++i) {
    const Level level{__shfl_sync(cuda::kAllLanes, own.height, i), __shfl_sync(cuda::kAllLanes, own.width, i),
                      __shfl_sync(cuda::kAllLanes, own.start, i)};
    if (level.start < end) break;
    end = level.start + level.height * level.width;
    if (place < level.start || place >= end) continue;
    const unsigned offset = place - level.start;
    const unsigned top = offset / level.width / kStripRows * kStripRows;
    const unsigned rows = min(kStripRows, level.height - top);
    const unsigned in_strip = offset - top * level.width;
    query = level.start + (top + in_strip % rows) * level.width + in_strip / rows;
  }
  if (image < p.batch) order[cuda::grid_thread()] = image * p.queries + query;
}

std::int64_t order_size(const Sampling& p) {
  const std::int64_t values = std::int64_t{p.pixels} * p.heads * p.channels;
  return values < 1024 ? 0 : p.batch * std::min<std::int64_t>(p.queries, values / 4);
}

}  // namespace

std::size_t order_workspace_size(const Sampling& p) {
  Workspace counter;
  counter.take<std::int32_t>(order_size(p));
  return counter.size();
}

const std::int32_t* order_queries(const Sampling& p, bool forced, const cuda::Launcher& launch,
                                  Workspace workspace) {
  // Below this many gathered bytes, or with so few queries that they hardly overlap, an order gains less than
  // it costs.
  constexpr double kMinGatheredBytes = 1 << 30;
  constexpr int kMinQueries = 2048;
  const std::int64_t query_samples = std::int64_t{p.heads} * p.samples;
  const double gathered = static_cast<double>(p.batch * p.queries * query_samples) * kCorners * p.channels *
                          size_of(p.value_type);
  const bool pays = gathered >= kMinGatheredBytes && p.queries >= kMinQueries;
  if (!(pays || forced) || order_size(p) < p.batch * p.queries) return nullptr;

  auto* order = workspace.take<std::int32_t>(order_size(p));
  if (p.queries == p.pixels) {
    launch(tile_queries, {ceil_div(p.batch * p.queries, kThreads), kThreads}, p, cuda::Divisor(p.queries),
           order);
    return order;
  }
  if (!p.fused && (!cuda::is_aligned(p.locations) ||
                   query_samples * 2 * size_of(p.location_type) % cuda::kVectorBytes != 0))
    return nullptr;
  const int threads = cuda::BlockSort::max_threads(launch.max_shared_bytes());
  const int runs = ceil_div(p.queries, kRunLength);
  with_float_type(p.location_type, [&]<class T>(T) {
    launch(sort_queries<T>, {p.batch * runs, threads, cuda::BlockSort::shared_bytes(threads)}, p,
           cuda::Divisor(runs), order);
  });
  return order;
}

}  // namespace perceptops::attention
