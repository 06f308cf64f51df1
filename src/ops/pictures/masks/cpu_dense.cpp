#include <cstring>

#include "cpu/team.h"
#include "ops/pictures/masks/cpu_kernels.h"

// A thread takes a band of one mask. Only the box is worked out, and the rest is zeros.
namespace perceptops::masks {
namespace {

constexpr std::int64_t kPixelsPerNanosecond = 16;
constexpr std::int64_t kBandsPerThread = 4;

void draw(const CpuKernels& kernels, const Scene& scene, const Instance& instance, const Range& band,
          std::uint8_t* mask) {
  std::uint8_t* written = mask + band.begin * scene.width;
  const auto clear_up_to = [&](std::uint8_t* end) { std::memset(written, 0, end - written); };
  if (const Range rows = instance.rows.within(band); !rows.empty()) {
    CellRows(kernels, scene, instance)
        .for_each(rows, [&](const Range& own, const float* upper, const float* lower) {
          for (std::int32_t y = own.begin; y < own.end; ++y) {
            std::uint8_t* pixels = mask + y * scene.width + instance.columns.begin;
            clear_up_to(pixels);
            kernels.threshold(upper, lower, instance.down.fraction(y), instance.columns.size(), pixels);
            written = pixels + instance.columns.size();
          }
        });
  }
  clear_up_to(mask + band.end * scene.width);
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
    const std::int64_t number = i / bands;
    const auto row = [&](std::int64_t band) {
      return static_cast<std::int32_t>(band * scene.height / bands);
    };
    draw(kernels, scene, instance_of(scene, number), {row(i % bands), row(i % bands + 1)},
         p.output + number * pixels);
  });
}

}  // namespace

const Backend<DenseProblem> kDenseOnCpu{.kernels = {}, .workspace_size = nullptr, .run = run};

}  // namespace perceptops::masks
