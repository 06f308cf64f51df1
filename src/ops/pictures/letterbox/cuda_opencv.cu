// A thread makes pixels down one column of the canvas, four at a time so that their loads overlap. Source
// pixels without weight are not read, and a picture that keeps its size is only copied.

#include "ops/pictures/letterbox/cuda_job.cuh"

namespace perceptops::letterbox {
namespace {

constexpr int kThreads = 256;
constexpr int kTileWidth = 128;
constexpr int kRowsAtOnce = 4;
constexpr int kRowsPerStep = kThreads / kTileWidth * kRowsAtOnce;
constexpr int kLongTileHeight = 4 * kRowsPerStep;

/// Long tiles share their set-up among more pixels, but there must be enough of them to fill the GPU.
constexpr int kMinLongTilesPerMultiprocessor = 6;

/// A tap with offsets in bytes. Outside the window both weights are zero.
struct alignas(8) Reach {
  std::int64_t first, second;
  int first_weight, second_weight;

  [[nodiscard]] __device__ bool is_inside() const { return (first_weight | second_weight) != 0; }
};

__device__ Reach reach_of(int i, int length, double scale, int side, std::int64_t stride, bool is_column) {
  if (i < 0 || i >= length) return {};
  const opencv::Tap tap = opencv::tap_of(i, scale, side, is_column);
  return {tap.first * stride, tap.second * stride, tap.first_weight, tap.second_weight};
}

/// One pixel, for channels that lie side by side.
template <int kCount>
__device__ void blend(const std::uint8_t* data, const Reach row, const Reach& column, bool to_even, int fill,
                      int (&bytes)[kCount]) {
  const bool inside = row.is_inside() && column.is_inside();
#pragma unroll
  for (int c = 0; c < kCount; ++c) {
    const auto across = [&](std::int64_t offset, bool counts) {
      const int left = counts ? (data + column.first + offset)[c] : 0;
      const int right = counts && column.second_weight != 0 ? (data + column.second + offset)[c] : 0;
      return (left * column.first_weight + right * column.second_weight) >> opencv::kRowShift;
    };
    const int upper = across(row.first, inside);
    const int lower = across(row.second, inside && row.second_weight != 0);
    const int quarters = (upper * row.first_weight >> opencv::kProductShift) +
                         (lower * row.second_weight >> opencv::kProductShift);
    bytes[c] = inside ? (quarters + (to_even ? 1 + (quarters >> 2 & 1) : 2)) >> 2 : fill;
  }
}

template <int kChannels>
__device__ void copy(const Picture& picture, const Reach row, const Reach& column, int fill,
                     int (&bytes)[kChannels]) {
  const std::uint8_t* value = picture.data + column.first + row.first;
#pragma unroll
  for (int c = 0; c < kChannels; ++c, value += picture.channel_stride)
    bytes[c] = row.is_inside() && column.is_inside() ? *value : fill;
}

template <int kChannels>
__global__ __launch_bounds__(kThreads, 4) void resize(const __grid_constant__ Job job, const Tiles tiles) {
  __shared__ Palette<kChannels> palette;
  __shared__ Reach rows[kLongTileHeight];
  const Canvas& canvas = job.canvas;
  const Tiles::Place tile = tiles.mine();
  const Source source = job.source(tile.picture);
  const Picture& picture = source.picture;
  const Window& window = source.window;
  const int thread = static_cast<int>(threadIdx.x);
  palette.fill(canvas);
  if (thread < tiles.height) {
    rows[thread] = reach_of(tile.top + thread - window.top, window.height, source.scale_down, picture.height,
                            picture.row_stride, false);
  }
  const int x = tile.left + thread % kTileWidth;
  const Reach column = reach_of(x - window.left, window.width, source.scale_across, picture.width,
                                picture.column_stride, true);
  const bool to_even = opencv::ties_go_to_even(picture, window, kChannels);
  __syncthreads();
  cuda::await_previous_kernel();
  const std::int64_t image = job.first_image + tile.picture;
  if (tile.left == 0 && tile.top == 0 && thread == 0) job.windows[image] = window;
  if (x >= canvas.width) return;

#pragma unroll 1
  for (int first = thread / kTileWidth * kRowsAtOnce; first < tiles.height; first += kRowsPerStep) {
    if (window.width == picture.width && window.height == picture.height) {
      int bytes[kRowsAtOnce][kChannels];
#pragma unroll
      for (int n = 0; n < kRowsAtOnce; ++n) copy(picture, rows[first + n], column, canvas.fill, bytes[n]);
      palette.write(canvas, image, 0, x, tile.top + first, bytes);
      continue;
    }
    const auto make = [&](auto& bytes, int channel) {
#pragma unroll
      for (int n = 0; n < kRowsAtOnce; ++n)
        blend(picture.data + channel * picture.channel_stride, rows[first + n], column, to_even, canvas.fill,
              bytes[n]);
      palette.write(canvas, image, channel, x, tile.top + first, bytes);
    };
    if (picture.channel_stride == 1) {
      int bytes[kRowsAtOnce][kChannels];
      make(bytes, 0);
      continue;
    }
#pragma unroll 1
    for (int channel = 0; channel < kChannels; ++channel) {
      int bytes[kRowsAtOnce][1];
      make(bytes, channel);
    }
  }
}

}  // namespace

void resize_as_opencv(const Job& job, const cuda::Launcher& launch, const KernelChoice& choice) {
  const Tiles long_tiles(job.canvas, kTileWidth, kLongTileHeight);
  const bool many =
      job.count * long_tiles.per_picture.value() >= launch.multiprocessors() * kMinLongTilesPerMultiprocessor;
  const bool is_long = choice.kernel == kLong || (choice.kernel != kShort && many);
  const Tiles tiles = is_long ? long_tiles : Tiles(job.canvas, kTileWidth, kRowsPerStep);
  constexpr std::array kByChannels{resize<1>, resize<2>, resize<3>, resize<4>};
  launch(kByChannels[job.canvas.channels - 1], {job.count * tiles.per_picture.value(), kThreads}, job, tiles);
}

}  // namespace perceptops::letterbox
