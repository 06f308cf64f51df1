#include <cstring>

#include "cpu/team.h"
#include "ops/pictures/letterbox/cpu_resizers.h"

// A thread takes a band of one picture. Each row is resized to bytes, padded and normalised while it is in
// the cache.
namespace perceptops::letterbox {
namespace {

constexpr std::int64_t kValuesPerNanosecond = 3;
constexpr std::int64_t kBandsPerThread = 3;
constexpr std::int64_t kMinBandRows = 16;

struct Band {
  std::int64_t image;
  Picture picture;
  Window window;
  std::int32_t begin, end;  ///< Rows of the canvas.
};

/// Draws so many of the picture's channels, from `first_channel` on.
template <class Resizer>
void draw(const CpuKernels& kernels, const Canvas& canvas, const Band& band, int first_channel,
          int channels) {
  const Window& window = band.window;
  Picture part = band.picture;
  part.data += first_channel * part.channel_stride;
  if (channels == 1) part.channel_stride = 1;
  Resizer resizer(kernels, part, channels, canvas, window);
  std::vector<std::uint8_t> resized(channels * resizer.pitch());
  const std::vector<std::uint8_t> padding(canvas.width + cpu::kMaxLanes, canvas.fill);
  std::vector<std::uint8_t> padded = padding;
  for (std::int32_t y = band.begin; y < band.end; ++y) {
    const bool inside = y >= window.top && y < window.top + window.height;
    if (inside) resizer.resize(y - window.top, resized.data());
    for (int c = 0; c < channels; ++c) {
      if (inside) std::memcpy(&padded[window.left], &resized[c * resizer.pitch()], window.width);
      kernels.normalise(inside ? padded.data() : padding.data(), canvas, first_channel + c,
                        canvas.row_start(band.image, first_channel + c, y));
    }
  }
}

void run(const Problem& p, const Call& call) {
  const auto kernels = cpu::kernels_for<CpuKernels>(call.choice);
  const Canvas& canvas = p.canvas;
  Workspace workspace(call.context);
  const Narrowed narrowed(p, workspace);
  cpu::Team(call.context, narrowed.count)
      .parallel_ranges(narrowed.count, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
        for (std::int64_t i = begin; i < end; ++i) narrowed.bytes[i] = byte_of(narrowed.halves[i]);
      });
  std::vector<Picture> pictures;
  std::int64_t values = p.batch * canvas.channels * canvas.height * canvas.width;
  for (const Input& images : narrowed.or_else(p.images)) {
    const Stack stack(images);
    for (std::int64_t i = 0; i < stack.count; ++i) pictures.push_back(stack[i]);
    if (canvas.resample != Resample::kOpenCv) values += element_count(images.shape);
  }
  for (std::int64_t image = 0; p.given_windows != nullptr && image < p.batch; ++image)
    expect_inside("windows", p.given_windows[image], canvas.height, canvas.width);
  for (std::int64_t image = 0; image < p.batch; ++image)
    p.windows[image] =
        p.given_windows != nullptr ? p.given_windows[image] : p.window_of(image, pictures[image]);

  const cpu::Team team(call.context, values / kValuesPerNanosecond);
  const std::int64_t bands = team.size() == 1 ? 1
                                              : std::min(ceil_div(team.size() * kBandsPerThread, p.batch),
                                                         ceil_div<std::int64_t>(canvas.height, kMinBandRows));
  const auto draw_channels = canvas.resample == Resample::kOpenCv ? draw<OpenCvResizer> : draw<PillowResizer>;
  team.parallel_for(p.batch * bands, [&](std::int64_t i, int /*member*/) {
    const std::int64_t image = i / bands;
    const auto row = [&](std::int64_t band) {
      return static_cast<std::int32_t>(band * canvas.height / bands);
    };
    const Band band{image, pictures[image], p.windows[image], row(i % bands), row(i % bands + 1)};
    // Each plane of a planar picture is a picture of one channel, which needs no copy.
    const int together = band.picture.channel_stride == 1 ? canvas.channels : 1;
    for (int c = 0; c < canvas.channels; c += together) draw_channels(kernels, canvas, band, c, together);
  });
}

}  // namespace

const Backend<Problem> kCpuBackend{.kernels = {}, .workspace_size = size_of_scratch<Narrowed>, .run = run};

}  // namespace perceptops::letterbox
