#include "cpu/team.h"
#include "ops/pictures/masks/cpu_kernels.h"

// A thread takes a band of one mask. Only the box is worked out, and the rest is zeros.
namespace perceptops::masks {
namespace {

constexpr std::int64_t kPixelsPerNanosecond = 16;
constexpr std::int64_t kBandsPerThread = 4;

/// `Pixel` holds a bool's bits or a float16's.
template <class Pixel>
void draw(const CpuKernels& kernels, const DenseProblem& p, std::int64_t number, const Range& band,
          bool zeroed) {
  const Scene& scene = p.scene;
  const Instance instance = instance_of(scene, number);
  Pixel* mask = static_cast<Pixel*>(p.output) + number * scene.height * scene.width;
  Pixel* written = mask + band.begin * scene.width;
  std::vector<std::uint8_t> bytes(p.halves ? instance.columns.size() : 0);
  const auto draw_cell = [&](const Range& rows, const float* upper, const float* lower) {
    for (std::int32_t y = rows.begin; y < rows.end; ++y) {
      Pixel* pixels = mask + y * scene.width + instance.columns.begin;
      if (!zeroed) std::fill(written, pixels, 0);
      kernels.threshold(upper, lower, instance.down.fraction(y), instance.columns.size(),
                        p.halves ? bytes.data() : reinterpret_cast<std::uint8_t*>(pixels));
      std::ranges::transform(bytes, pixels, [](std::uint8_t set) { return set * kHalfOne; });
      written = pixels + instance.columns.size();
    }
  };
  if (const Range rows = instance.rows.within(band); !rows.empty())
    CellRows(kernels, scene, instance).for_each(rows, draw_cell);
  if (!zeroed) std::fill(written, mask + band.end * scene.width, 0);
}

void run(const DenseProblem& p, const Call& call) {
  const auto kernels = cpu::kernels_for<CpuKernels>(call.choice);
  const Scene& scene = p.scene;
  const std::int64_t pixels = std::int64_t{scene.height} * scene.width;
  const cpu::Team team(call.context,
                       check_and_estimate(scene) + scene.all_masks() * pixels / kPixelsPerNanosecond);
  const std::int64_t bands =
      team.size() == 1 ? 1 : ceil_div(team.size() * kBandsPerThread, scene.all_masks());
  team.parallel_for(scene.all_masks() * bands, [&](std::int64_t i, int /*member*/) {
    const auto row = [&](std::int64_t band) {
      return static_cast<std::int32_t>(band * scene.height / bands);
    };
    (p.halves ? draw<std::uint16_t> : draw<std::uint8_t>)(kernels, p, i / bands,
                                                          {row(i % bands), row(i % bands + 1)}, call.zeroed);
  });
}

}  // namespace

const Backend<DenseProblem> kDenseOnCpu{.kernels = {}, .workspace_size = nullptr, .run = run};

}  // namespace perceptops::masks
