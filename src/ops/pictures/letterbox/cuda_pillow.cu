// A first kernel works out the weights, in double precision and once for each picture. Then a block makes a
// square tile. Its first pass resizes lines of the picture (rows, or columns where Pillow starts vertically)
// into shared memory, and its second adds those up in registers. The lines come in chunks, so any scale fits.

#include "cuda/collectives.cuh"
#include "ops/pictures/letterbox/cuda_job.cuh"

namespace perceptops::letterbox {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / cuda::kWarp;
constexpr int kTileSide = cuda::kWarp;
constexpr int kPerThread = kTileSide / kWarps;
constexpr int kChunkLines = 64;
constexpr int kGroupTaps = 4;

/// The weights along one axis of one picture, by the position within its window.
struct AxisTable {
  int2* spans;
  int4* groups;
  int length;

  [[nodiscard]] __device__ int4& group(int i, int number) const { return groups[number * length + i]; }
  [[nodiscard]] __device__ int& weight(int i, unsigned n) const {
    return (&group(i, n / kGroupTaps).x)[n % kGroupTaps];
  }
};

__device__ AxisTable table_of(const WeightTables& tables, const Canvas& canvas, std::int64_t image,
                              const Window& window, bool of_rows) {
  return {tables.spans + image * (canvas.width + canvas.height) + (of_rows ? canvas.width : 0),
          tables.groups + image * tables.all_groups + (of_rows ? tables.column_groups : 0),
          of_rows ? window.height : window.width};
}

__global__ __launch_bounds__(kThreads) void weigh(const __grid_constant__ Job job, const WeightTables tables,
                                                  const cuda::Divisor blocks_per_picture) {
  const auto [number, block] = blocks_per_picture.divide(blockIdx.x);
  const auto [picture, window, scale_across, scale_down] = job.source(number);
  cuda::await_previous_kernel();
  const std::int64_t image = job.first_image + number;
  int i = static_cast<int>(block * kThreads + threadIdx.x);
  if (i == 0) job.windows[image] = window;
  const bool of_rows = i >= window.width;
  if (of_rows) i -= window.width;
  const AxisTable table = table_of(tables, job.canvas, image, window, of_rows);
  if (i >= table.length) return;
  const pillow::Filter filter(of_rows ? picture.height : picture.width, table.length);
  const pillow::Span span = filter.weigh(i, [&](int n, int weight) { table.weight(i, n) = weight; });
  for (int n = span.count; n % kGroupTaps != 0; ++n) table.weight(i, n) = 0;
  table.spans[i] = {span.first, span.count};
}

__device__ int byte_of_sum(int sum) { return min((sum + pillow::kHalf) >> pillow::kWeightBits, 255); }

template <int kChannels>
__device__ unsigned pixel_of_sums(const int (&sums)[kChannels]) {
  unsigned pixel = 0;
#pragma unroll
  for (int c = 0; c < kChannels; ++c) pixel |= static_cast<unsigned>(byte_of_sum(sums[c])) << (8 * c);
  return pixel;
}

__device__ int byte_in(unsigned word, int byte) {
  return static_cast<int>(__byte_perm(word, 0, 0x4440 + byte));
}

/// Output pixel i of the source line that starts at `line`, with a byte for each channel.
template <int kChannels>
__device__ unsigned resize_by_bytes(const std::uint8_t* line, std::int64_t stride,
                                    std::int64_t channel_stride, const AxisTable& table, int i) {
  const int2 span = table.spans[i];
  const std::uint8_t* pixel = line + span.x * stride;
  int sums[kChannels] = {};
  for (int first = 0; first < span.y; first += kGroupTaps) {
    const int4 group = table.group(i, first / kGroupTaps);
    const int weights[kGroupTaps] = {group.x, group.y, group.z, group.w};
#pragma unroll
    for (int n = 0; n < kGroupTaps; ++n, pixel += stride) {
#pragma unroll
      for (int c = 0; c < kChannels; ++c)
        sums[c] += (weights[n] != 0 ? pixel[c * channel_stride] : 0) * weights[n];
    }
  }
  return pixel_of_sums(sums);
}

/// The same for several rows of packed pixels, from aligned words. It reads up to kWordSlack bytes around a
/// span.
constexpr int kWordSlack = 4 * kMaxChannels + 4;

template <int kChannels>
__device__ void resize_by_words(const std::uint8_t* const (&rows)[kPerThread], const AxisTable& table, int i,
                                unsigned (&pixels)[kPerThread]) {
  const int2 span = table.spans[i];
  const unsigned* words[kPerThread];
  unsigned shifts[kPerThread];
  unsigned carried[kPerThread];
  int sums[kPerThread][kChannels] = {};
#pragma unroll
  for (int r = 0; r < kPerThread; ++r) {
    const std::uint8_t* start = rows[r] + span.x * kChannels;
    const unsigned skew = reinterpret_cast<std::uintptr_t>(start) % 4;
    words[r] = reinterpret_cast<const unsigned*>(start - skew);
    shifts[r] = 8 * skew;
    carried[r] = *words[r];
  }
#pragma unroll 1
  for (int number = 0; number * kGroupTaps < span.y; ++number) {
    const int4 group = table.group(i, number);
    const int weights[kGroupTaps] = {group.x, group.y, group.z, group.w};
#pragma unroll
    for (int r = 0; r < kPerThread; ++r) {
#pragma unroll
      for (int w = 0; w < kChannels; ++w) {
        const unsigned next = words[r][w + 1];
        const unsigned word = __funnelshift_r(carried[r], next, shifts[r]);
        carried[r] = next;
#pragma unroll
        for (int b = 0; b < 4; ++b)
          sums[r][(4 * w + b) % kChannels] += byte_in(word, b) * weights[(4 * w + b) / kChannels];
      }
      words[r] += kChannels;
    }
  }
#pragma unroll
  for (int r = 0; r < kPerThread; ++r) pixels[r] = pixel_of_sums(sums[r]);
}

/// By source line and by output pixel along it. The odd pitch serves both orders of the passes.
using Chunk = unsigned[kChunkLines][kTileSide + 1];

/// Lanes take the tile's columns, from `left` in the window, and warps take the lines.
template <int kChannels>
__device__ void resize_rows(const Picture& picture, const AxisTable& table, int left, int first, int count,
                            Chunk& chunk) {
  const int i = left + cuda::lane_index();
  if (i < 0 || i >= table.length) return;
  const bool packed = picture.channel_stride == 1 && picture.column_stride == kChannels;
  const int2 span = table.spans[i];
  const std::int64_t lowest = kWordSlack - span.x * kChannels;
  const std::int64_t highest = picture.extent(kChannels) - kWordSlack - (span.x + span.y) * kChannels;
  for (int line = cuda::warp_index() * kPerThread; line < count; line += kWarps * kPerThread) {
    const std::uint8_t* rows[kPerThread];
#pragma unroll
    for (int r = 0; r < kPerThread; ++r)
      rows[r] = picture.data + (first + min(line + r, count - 1)) * picture.row_stride;
    if (packed && rows[0] - picture.data >= lowest && rows[kPerThread - 1] - picture.data <= highest) {
      unsigned pixels[kPerThread];
      resize_by_words<kChannels>(rows, table, i, pixels);
#pragma unroll
      for (int r = 0; r < kPerThread; ++r) chunk[line + r][cuda::lane_index()] = pixels[r];
    } else {
#pragma unroll
      for (int r = 0; r < kPerThread; ++r) {
        chunk[line + r][cuda::lane_index()] =
            resize_by_bytes<kChannels>(rows[r], picture.column_stride, picture.channel_stride, table, i);
      }
    }
  }
}

/// Lanes take the lines, and warps take the tile's rows, from `top` in the window.
template <int kChannels>
__device__ void resize_columns(const Picture& picture, const AxisTable& table, int top, int first, int count,
                               Chunk& chunk) {
  for (int line = cuda::lane_index(); line < count; line += cuda::kWarp) {
    const std::uint8_t* column = picture.data + (first + line) * picture.column_stride;
#pragma unroll
    for (int r = 0; r < kPerThread; ++r) {
      const int row = cuda::warp_index() * kPerThread + r;
      if (top + row < 0 || top + row >= table.length) continue;
      chunk[line][row] =
          resize_by_bytes<kChannels>(column, picture.row_stride, picture.channel_stride, table, top + row);
    }
  }
}

template <int kChannels>
__global__ __launch_bounds__(kThreads, 3) void resize(const __grid_constant__ Job job,
                                                      const WeightTables tables, const Tiles tiles) {
  __shared__ Palette<kChannels> palette;
  __shared__ Chunk chunk;
  const Canvas& canvas = job.canvas;
  const Tiles::Place tile = tiles.mine();
  const Source source = job.source(tile.picture);
  const Window& window = source.window;
  palette.fill(canvas);
  __syncthreads();
  cuda::await_previous_kernel();

  const std::int64_t image = job.first_image + tile.picture;
  const bool vertical_first = pillow::is_vertical_first(canvas.resample, source.picture, window);
  const AxisTable first_pass = table_of(tables, canvas, image, window, vertical_first);
  const AxisTable second_pass = table_of(tables, canvas, image, window, !vertical_first);
  const int left = tile.left - window.left;
  const int top = tile.top - window.top;
  const int column = cuda::lane_index();
  const int first_row = cuda::warp_index() * kPerThread;
  const auto is_in_window = [&](int row) {
    return left + column >= 0 && left + column < window.width && top + row >= 0 && top + row < window.height;
  };

  int begin = 0;
  int end = 0;
  if (max(left, 0) < min(left + kTileSide, window.width) &&
      max(top, 0) < min(top + kTileSide, window.height)) {
    const int start = vertical_first ? left : top;
    const int2 last = second_pass.spans[min(start + kTileSide, second_pass.length) - 1];
    begin = second_pass.spans[max(start, 0)].x;
    end = last.x + last.y;
  }
  int sums[kPerThread][kChannels] = {};
  for (int first = begin; first < end; first += kChunkLines) {
    const int count = min(end - first, kChunkLines);
    if (first != begin) __syncthreads();
    if (vertical_first) {
      resize_columns<kChannels>(source.picture, first_pass, top, first, count, chunk);
    } else {
      resize_rows<kChannels>(source.picture, first_pass, left, first, count, chunk);
    }
    __syncthreads();
#pragma unroll
    for (int r = 0; r < kPerThread; ++r) {
      if (!is_in_window(first_row + r)) continue;
      const int i = vertical_first ? left + column : top + first_row + r;
      const int place = vertical_first ? first_row + r : column;
      const int2 span = second_pass.spans[i];
      const int offset = span.x - first;
      const int stop = min(span.y, count - offset);
#pragma unroll 1
      for (int number = max(-offset, 0) / kGroupTaps; number * kGroupTaps < stop; ++number) {
        const int4 group = second_pass.group(i, number);
        const int weights[kGroupTaps] = {group.x, group.y, group.z, group.w};
#pragma unroll
        for (int n = 0; n < kGroupTaps; ++n) {
          const unsigned line = offset + number * kGroupTaps + n;
          const unsigned pixel = line < static_cast<unsigned>(count) ? chunk[line][place] : 0;
#pragma unroll
          for (int c = 0; c < kChannels; ++c) sums[r][c] += byte_in(pixel, c) * weights[n];
        }
      }
    }
  }

#pragma unroll
  for (int r = 0; r < kPerThread; ++r) {
#pragma unroll
    for (int& sum : sums[r]) sum = is_in_window(first_row + r) ? byte_of_sum(sum) : canvas.fill;
  }
  if (tile.left + column < canvas.width)
    palette.write(canvas, image, 0, tile.left + column, tile.top + first_row, sums);
}

/// Enough for any window: a span has at most 2 * max(from / to, 1) + 1 taps.
std::int64_t groups_along(std::int64_t from, std::int64_t to) { return std::max(from, to) / 2 + to + 1; }

}  // namespace

WeightTables::WeightTables(const Problem& p, Workspace& workspace) {
  std::int32_t height = 0;
  std::int32_t width = 0;
  for (const Input& images : p.images) {
    const Picture picture = Stack(images).first;
    height = std::max(height, picture.height);
    width = std::max(width, picture.width);
  }
  const std::int64_t batch = p.canvas.resample != Resample::kOpenCv ? p.batch : 0;
  column_groups = groups_along(width, p.canvas.width);
  all_groups = column_groups + groups_along(height, p.canvas.height);
  spans = workspace.take<int2>(batch * (p.canvas.width + p.canvas.height));
  groups = workspace.take<int4>(batch * all_groups);
}

void resize_as_pillow(const Job& job, const WeightTables& tables, const cuda::Launcher& launch) {
  const cuda::Divisor blocks(ceil_div(job.canvas.width + job.canvas.height, kThreads));
  launch(weigh, {job.count * blocks.value(), kThreads}, job, tables, blocks);
  const Tiles tiles(job.canvas, kTileSide, kTileSide);
  constexpr std::array kByChannels{resize<1>, resize<2>, resize<3>, resize<4>};
  launch(kByChannels[job.canvas.channels - 1], {job.count * tiles.per_picture.value(), kThreads}, job, tables,
         tiles);
}

}  // namespace perceptops::letterbox
