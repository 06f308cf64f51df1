#include <algorithm>
#include <limits>

#include "cpu/simd.h"
#include "ops/boxes/nms/cpu/best_classes.h"

PERCEPTOPS_BEGIN_SIMD
namespace perceptops::nms {
namespace {

using cpu::Floats;
using cpu::Ints;
using cpu::kLanes;
using cpu::larger;
using cpu::load;
using cpu::load_floats;
using cpu::splat;

constexpr float kNoScore = std::numeric_limits<float>::quiet_NaN();

/// The last vector of a line overlaps the one before it, so that nothing past the line is read.
PERCEPTOPS_SIMD std::int32_t vector_start(std::int64_t at, std::int32_t end) {
  return static_cast<std::int32_t>(std::min<std::int64_t>(at, end - kLanes));
}

template <class T>
void best_one_by_one(const BestClasses& search, const T* scores) {
  const Problem& p = *search.p;
  const std::int32_t background = background_column(p);
  for (std::int32_t anchor = search.first; anchor < search.end; ++anchor) {
    float best = kNoScore;
    std::int32_t best_column = 0;
    for (std::int32_t column = 0; column < p.class_count; ++column) {
      const float score = to_float(scores[anchor * p.scores.anchor_step + column * p.scores.column_step]);
      if (score >= search.threshold && !(score <= best) && column != background) {
        best = score;
        best_column = column;
      }
    }
    search.scores[anchor] = best;
    search.columns[anchor] = best_column;
  }
}

/// Most anchors have no score that reaches the threshold, and are done after one comparison a vector.
template <class T>
void best_along_anchors(const BestClasses& search, const T* scores) {
  constexpr std::uintptr_t kFetchAhead = 4096;
  const std::int32_t classes = search.p->class_count;
  const std::int32_t background = background_column(*search.p);
  for (std::int32_t anchor = search.first; anchor < search.end; ++anchor) {
    const T* line = scores + anchor * search.p->scores.anchor_step;
    Floats best = splat(-std::numeric_limits<float>::infinity());
    for (std::int64_t next = 0; next < classes; next += kLanes) {
      const std::int32_t at = vector_start(next, classes);
      cpu::prefetch(line + at, kFetchAhead);
      const Floats values = load_floats(line + at);
      best = larger(background < 0 || background - at >= kLanes
                        ? values
                        : (cpu::lane_numbers() == background - at ? splat(kNoScore) : values),
                    best);
    }
    search.scores[anchor] = kNoScore;
    if (cpu::lanes_where(best >= search.threshold) == 0) continue;
    const float top = cpu::fold<cpu::Fold::kMax>(best);
    for (std::int64_t next = 0; next < classes; next += kLanes) {
      const std::int32_t at = vector_start(next, classes);
      const std::uint32_t lanes =
          cpu::lanes_where((load_floats(line + at) == top) & (cpu::lane_numbers() + at != background));
      if (lanes == 0) continue;
      search.scores[anchor] = top;
      search.columns[anchor] = at + std::countr_zero(lanes);
      break;
    }
  }
}

/// A lane follows one anchor through the classes. A few lines are read side by side, so that the best so far
/// is loaded and stored once for all of them.
template <class T>
void best_across_classes(const BestClasses& search, const T* scores) {
  constexpr std::int32_t kLines = 4;
  constexpr std::uintptr_t kFetchAhead = 1024;
  const std::int32_t classes = search.p->class_count;
  const std::int32_t background = background_column(*search.p);
  const std::int64_t step = search.p->scores.column_step;
  const BestClasses local = search;
  std::fill(local.scores + local.first, local.scores + local.end, kNoScore);
  for (std::int32_t first = 0; first < classes;) {
    std::int32_t end = first + std::min(kLines, classes - first);
    if (background >= first && background < end) end = background;
    for (std::int64_t next = local.first; next < local.end; next += kLanes) {
      const std::int32_t at = vector_start(next, local.end);
      auto best = load<Floats>(local.scores + at);
      auto columns = load<Ints>(local.columns + at);
      for (std::int32_t column = first; column < end; ++column) {
        cpu::prefetch(scores + column * step + at, kFetchAhead);
        const Floats values = load_floats(scores + column * step + at);
        const Ints better = (values >= local.threshold) & ~(values <= best);
        best = better ? values : best;
        columns = better ? splat(column) : columns;
      }
      cpu::store(local.scores + at, best);
      cpu::store(local.columns + at, columns);
    }
    first = end == background ? end + 1 : end;
  }
}

template <class T>
void find_best_typed(const BestClasses& search) {
  const Problem& p = *search.p;
  const T* scores = static_cast<const T*>(p.scores.data) + search.image * p.scores.image_step;
  if (p.scores.column_step == 1 && p.class_count >= kLanes) return best_along_anchors(search, scores);
  if (p.scores.anchor_step == 1 && search.end - search.first >= kLanes)
    return best_across_classes(search, scores);
  best_one_by_one(search, scores);
}

void find_best_classes(const BestClasses& search) {
  if (search.p->scores.dtype == DType::kFloat32) return find_best_typed<float>(search);
  if (search.p->scores.dtype == DType::kFloat16) return find_best_typed<Float16>(search);
  find_best_typed<BFloat16>(search);
}

}  // namespace
}  // namespace perceptops::nms
PERCEPTOPS_END_SIMD

PERCEPTOPS_EXPORT_KERNELS(perceptops::nms::CpuKernels, nms::find_best_classes)
