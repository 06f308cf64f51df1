#include "ops/pictures/masks/cpu_kernels.h"

namespace perceptops::masks {

CellRows::CellRows(const CpuKernels& kernels, const Scene& scene, const Instance& instance)
    : kernels_(kernels),
      scene_(scene),
      instance_(instance),
      cells_(instance.across.cells(instance.columns)),
      firsts_(cells_.size() + 1),
      coefficients_(scene.weighted ? scene.planes : 0),
      fractions_(instance.columns.size() + cpu::kMaxLanes),
      logits_(firsts_.size() + cpu::kMaxLanes),
      upper_(fractions_.size()),
      lower_(fractions_.size()) {
  const Range& columns = instance.columns;
  for (std::int32_t i = 0; i <= cells_.size(); ++i)
    firsts_[i] = instance.across.first_from(cells_.begin + i, columns) - columns.begin;
  for (std::int32_t i = 0; i < columns.size(); ++i)
    fractions_[i] = instance.across.fraction(columns.begin + i);
  for (std::int64_t i = 0; i < std::ssize(coefficients_); ++i)
    coefficients_[i] = scene.coefficients.at(instance.image, instance.mask, i);
}

void CellRows::stretch(std::int32_t cell, std::vector<float>& stretched) {
  const std::int64_t row = instance_.down.value_at(cell);
  const std::int32_t count = instance_.across.value_at(cells_.end) + 1 - cells_.begin;
  kernels_.logits(scene_, instance_.first_element(scene_) + row * scene_.map_width + cells_.begin,
                  coefficients_, count, logits_.data());
  logits_[cells_.size()] = logits_[count - 1];
  kernels_.stretch(logits_.data(), firsts_, fractions_.data(), stretched.data());
}

std::int64_t check_and_estimate(const Scene& scene) {
  constexpr std::int64_t kValuesPerNanosecond = 4;
  std::int64_t values = 0;
  for (std::int64_t image = 0; scene.windows != nullptr && image < scene.batch; ++image)
    expect_inside("windows", scene.windows[image], scene.map_height, scene.map_width);
  for (std::int64_t number = 0; number < scene.all_masks(); ++number) {
    const Instance instance = instance_of(scene, number);
    if (instance.columns.empty()) continue;
    const std::int64_t sums =
        instance.across.cells(instance.columns).size() * (scene.weighted ? scene.planes : 1);
    values += instance.down.cells(instance.rows).size() * (sums + 2 * instance.columns.size());
  }
  return values / kValuesPerNanosecond;
}

}  // namespace perceptops::masks
