#include "ops/attention/cpu_levels.h"

#include "core/errors.h"
#include "cpu/isa.h"
#include "ops/attention/rules.h"

namespace perceptops::attention {

SampleLevels::SampleLevels(const Sampling& p)
    : samples(p.queries == 0 ? 0 : p.samples), points(samples + cpu::kMaxLanes) {
  for (auto* column : {&heights, &widths, &starts}) column->resize(samples + cpu::kMaxLanes);
  for (std::int32_t i = 0; i < p.levels; ++i) {
    const StatedLevel stated = stated_level(p, i);
    if (!fits(stated, p.pixels)) {
      reject("spatial_shapes", text("levels that fit inside value's ", p.pixels, " pixels"),
             text("level ", i, " of ", stated.height, " by ", stated.width, " at level_start_index ",
                  stated.start));
    }
    const Level level = level_of(p, i);
    const std::int64_t end = std::min<std::int64_t>(samples, first_sample_of(p, i + 1));
    for (std::int64_t sample = first_sample_of(p, i); sample < end; ++sample) {
      points[sample] = static_cast<float>(points_of(p, i));
      heights[sample] = level.height;
      widths[sample] = level.width;
      starts[sample] = level.start;
    }
  }
}

std::int64_t forward_nanoseconds(const Sampling& p) {
  const std::int64_t samples = row_count(p) * p.samples;
  return samples * (2 + std::min(p.channels, 1 << 12) / 4);
}

}  // namespace perceptops::attention
