#include <limits>

#include "cpu/simd.h"
#include "ops/boxes/soft_nms/cpu_kernels.h"

PERCEPTOPS_BEGIN_SIMD
// Its templates take vectors here, so they are defined for this instruction set. All are always inlined.
#include "ops/boxes/soft_nms/decay.h"

namespace perceptops::soft_nms {
namespace {

using Doubles [[gnu::vector_size(PERCEPTOPS_VECTOR_BYTES)]] = double;

template <class V, class T>
Best lower(const Pool<T>& given, const Corners<T>& box, const Settings<T>& rules) {
  constexpr int kWidth = sizeof(V) / sizeof(T);

  // Copies, which the stores below cannot change.
  const Pool<T> pool = given;
  const Corners<T> taken = box;
  const Settings<T> settings = rules;
  V best = V{} - std::numeric_limits<T>::infinity();
  decltype(best > 0) in_play{};
  for (std::int64_t at = 0; at < pool.size; at += kWidth) {
    const auto [x1, y1, x2, y2] = pool.corners;
    const Corners<V> boxes{cpu::load<V>(x1 + at), cpu::load<V>(y1 + at), cpu::load<V>(x2 + at),
                           cpu::load<V>(y2 + at)};
    const V iou = iou_of(taken, boxes, settings.offset);
    V scores = cpu::load<V>(pool.scores + at);
    if (settings.method != SoftNms::Method::kGaussian) {
      scores *= weight_of(settings, iou);
    } else if (cpu::any(cpu::bits_as<cpu::Ints>(iou > 0))) {
      for (int lane = 0; lane < kWidth; ++lane) {
        if (iou[lane] > 0) scores[lane] *= settings.gaussian(iou[lane]);
      }
    }
    const auto stays = scores >= settings.least_score;
    scores = stays ? scores : settings.gone;
    cpu::store(pool.scores + at, scores);
    best = cpu::larger(scores, best);  // in this order a NaN is passed over
    in_play -= stays;
  }

  T top = best[0];
  Best found{0, 0};
  for (int lane = 0; lane < kWidth; ++lane) {
    top = best[lane] > top ? best[lane] : top;
    found.in_play += in_play[lane];
  }
  if (found.in_play == 0) return found;
  while (!cpu::any(cpu::bits_as<cpu::Ints>(cpu::load<V>(pool.scores + found.place) == top)))
    found.place += kWidth;
  while (pool.scores[found.place] != top) ++found.place;
  return found;
}

constexpr Lower<float> kLowerFloats = lower<cpu::Floats, float>;
constexpr Lower<double> kLowerDoubles = lower<Doubles, double>;

}  // namespace
}  // namespace perceptops::soft_nms
PERCEPTOPS_END_SIMD

PERCEPTOPS_EXPORT_KERNELS(perceptops::soft_nms::CpuKernels, soft_nms::kLowerFloats, soft_nms::kLowerDoubles)
