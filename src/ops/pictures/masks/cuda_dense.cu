// A block makes a band of up to 32 rows of one mask, which is one stretch of memory. A band outside the box
// is a plain fill. Otherwise each thread follows a column of the box and notes its pixels in a word, and each
// warp turns its words into rows of bits in shared memory. The bits leave as aligned vectors, whatever the
// width.

#include "cuda/divisor.cuh"
#include "cuda/vectors.cuh"
#include "ops/pictures/masks/cuda_tile.cuh"
#include "ops/pictures/masks/cuda_windows.cuh"

namespace perceptops::masks {
namespace {

using cuda::kWarp;

constexpr int kThreads = 256;
#if __CUDA_ARCH__ == 750
constexpr int kResidentBlocks = 4;  // all that Turing holds
#else
constexpr int kResidentBlocks = 5;
#endif
constexpr int kMaxBandRows = 32;
constexpr int kMaxBandPixels = 1 << 17;

/// With fewer bands than this for each multiprocessor, the slowest sets the time, and so they are halved.
constexpr int kFewBands = 8;

/// Bits stand where their pixels do in the cache lines of the output.
constexpr int kLineBytes = 128;

__host__ __device__ int words_for(int pixels) { return (pixels + kLineBytes) / 32 + 2; }

/// Lane i gets bit i of each lane's word.
__device__ unsigned transposed(unsigned word) {
  unsigned low = 0xFFFF;
#pragma unroll
  for (int step = 16; step > 0; step /= 2, low ^= low << step) {
    const unsigned other = __shfl_xor_sync(cuda::kAllLanes, word, step);
    const bool is_high = (cuda::lane_index() & step) != 0;
    const unsigned kept = is_high ? ~low : low;
    word = (word & kept) | (__funnelshift_l(other, other, is_high ? 32 - step : step) & ~kept);
  }
  return word;
}

/// Sets the bits of the tile's pixels. Bit `origin` is that of the band's first pixel.
__device__ void mark(const Tile& tile, const Instance& instance, const Range& columns, const Range& rows,
                     int top, int width, int origin, unsigned* bits) {
  for (int first = columns.begin + cuda::warp_index() * kWarp; first < columns.end; first += kThreads) {
    unsigned word = 0;
    if (const int x = first + cuda::lane_index(); x < columns.end) {
      bool set = false;
      tile.trace(instance, x, set, [&](int y) { word ^= ~0U << (y - top); });
      word &= ~0U >> (32 - (rows.end - top));
    }
    if (!__any_sync(cuda::kAllLanes, word != 0)) continue;
    word = transposed(word);
    const unsigned place = origin + cuda::lane_index() * width + first;
    if (const unsigned part = word << place % 32; part != 0) atomicOr(bits + place / 32, part);
    if (const unsigned part = __funnelshift_l(word, 0, place); part != 0)
      atomicOr(bits + place / 32 + 1, part);
  }
}

/// Writes the pixels from `begin` to `end` of aligned memory. `Pixel` holds a bool's bits or a float16's.
template <class Pixel>
__device__ void expand(const unsigned* bits, int begin, int end, Pixel* pixels) {
  constexpr int kCount = cuda::kPerVector<Pixel>;
  constexpr bool kIsBool = sizeof(Pixel) == 1;
  const int first_whole = ceil_div(begin, kCount);
  const int last_whole = max(end / kCount, first_whole);
  for (int i = threadIdx.x; i < last_whole; i += kThreads) {
    const unsigned own =
        reinterpret_cast<const std::conditional_t<kIsBool, std::uint16_t, std::uint8_t>*>(bits)[i];
    // The product puts a copy of the word's bits at each pixel.
    const auto word = [&](int n) {
      return kIsBool ? (own >> 4 * n & 15) * 0x204081U & 0x01010101U
                     : ((own >> 2 * n & 3) * 0x8001U & 0x10001U) * kHalfOne;
    };
    if (i >= first_whole) reinterpret_cast<uint4*>(pixels)[i] = {word(0), word(1), word(2), word(3)};
  }
  if (const int thread = threadIdx.x; thread < 2 * kCount) {
    const int i = (thread < kCount ? first_whole - 1 : last_whole - 1) * kCount + thread;
    if (i >= begin && i < end) pixels[i] = (bits[i / 32] >> i % 32 & 1) * (kIsBool ? 1 : kHalfOne);
  }
}

template <class Pixel>
__global__ __launch_bounds__(kThreads, kResidentBlocks) void draw(const __grid_constant__ DenseProblem p,
                                                                  const cuda::Divisor bands,
                                                                  const int band_rows) {
  __shared__ Tile tile;
  const Scene& scene = p.scene;
  const auto place = bands.divide(blockIdx.x);
  const int top = static_cast<int>(place.remainder) * band_rows;
  const Range band{top, min(top + band_rows, scene.height)};
  const int pixels = band.size() * scene.width;
  Pixel* output =
      static_cast<Pixel*>(p.output) + (std::int64_t{place.quotient} * scene.height + top) * scene.width;
  cuda::await_previous_kernel();
  const Instance instance = cuda::load_once([&] { return instance_of(scene, place.quotient); });
  const Range rows = instance.rows.within(band);
  if (rows.empty()) return cuda::fill_zero(output, pixels, threadIdx.x, kThreads);

  Tile::load_coefficients(scene, instance);
  auto* bits = reinterpret_cast<unsigned*>(cuda::shared_memory() + Tile::coefficient_bytes(scene));
  for (int i = threadIdx.x; i < words_for(pixels); i += kThreads) bits[i] = 0;
  const int origin = reinterpret_cast<std::uintptr_t>(output) % kLineBytes / sizeof(Pixel);
  for (Range rest = instance.columns; !rest.empty();) {
    const Range columns = Tile::fitting(instance, rest, instance.down.cells(rows).size());
    tile.load(scene, instance, columns, rows);
    mark(tile, instance, columns, rows, top, scene.width, origin, bits);
    rest.begin = columns.end;
  }
  __syncthreads();
  expand(bits, origin, origin + pixels, output - origin);
}

void run(const DenseProblem& p, const Call& call) {
  const cuda::Launcher launch(call);
  Workspace workspace(call.context);
  const StagedWindows windows(p, workspace);
  windows.send(launch);
  const Scene& scene = windows.scene();
  // Where the maps shrink, fewer rows keep a band's cells within a tile.
  const int fitting_rows = std::max(kMaxBandRows * scene.height / scene.map_height, 1);
  static_assert(kMaxBandRows + 2 <= Tile::kMaxCellRows);
  const bool few =
      scene.all_masks() * ceil_div(scene.height, kMaxBandRows) < launch.multiprocessors() * kFewBands;
  const int band_rows =
      std::min({few ? kMaxBandRows / 2 : kMaxBandRows, fitting_rows, kMaxBandPixels / scene.width});
  const cuda::Divisor bands(ceil_div(scene.height, band_rows));
  const std::size_t shared_bytes =
      Tile::coefficient_bytes(scene) + words_for(band_rows * scene.width) * sizeof(unsigned);
  launch(p.halves ? draw<std::uint16_t> : draw<std::uint8_t>,
         {scene.all_masks() * bands.value(), kThreads, shared_bytes}, {scene, p.output, p.halves}, bands,
         band_rows);
}

}  // namespace

const Backend<DenseProblem> kDenseOnCuda{{}, size_of_scratch<StagedWindows>, run};

}  // namespace perceptops::masks
