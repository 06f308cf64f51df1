#pragma once

#include <array>

#include "ops/boxes/geometry/measure.h"
#include "ops/boxes/nms/geometry.h"

#ifdef __CUDA_ARCH__
#include "ops/boxes/nms/cuda/rotated_verdict.cuh"
#define PERCEPTOPS_ROLLED _Pragma("unroll 1")
#else
#define PERCEPTOPS_ROLLED
#endif

namespace perceptops::rotated_nms {

/// The geometry of rotated boxes; see nms/geometry.h.
struct Rotated {
  using Shape = rotated::Box;
  static constexpr int kLargestBlock = 512;  // with 1024 it spills, and is a fifth slower

  Overlap overlap = Overlap::kIou;

  // For rows of five, in nodes of other projects. Corners are those of the box before it is turned.
  bool reads_corners = false;
  bool writes_corners = false;
  bool clips = false;  ///< The output is clamped to 0..1.

  [[nodiscard]] PERCEPTOPS_SHARED Shape shape(const nms::Problem& p, const nms::Candidate& candidate,
                                              float iou) const {
    rotated::Row row = rotated::load_row(p.boxes.data, p.boxes.dtype, nms::box_offset(p, candidate),
                                         p.boxes.value_step, p.out.box_width, overlap);
    if (reads_corners) {
      row = {0.5F * row.x + 0.5F * row.length, 0.5F * row.y + 0.5F * row.width, std::fabs(row.length - row.x),
             std::fabs(row.width - row.y), row.angle};
    }
    return rotated::make_box(row, overlap, iou);
  }

  [[nodiscard]] PERCEPTOPS_SHARED static nms::Box hull(const Shape& box) {
    if (!(box.extent_x > 0)) return nms::nowhere();
    const float across = box.extent_x + std::fabs(box.x) * 0x1p-22F;  // so that the edges round outwards
    const float down = box.extent_y + std::fabs(box.y) * 0x1p-22F;
    return {box.x - across, box.y - down, box.x + across, box.y + down};
  }

  /// To reach an IoU of t, by area or by volume, two boxes must share t of the area of each.
  [[nodiscard]] PERCEPTOPS_SHARED nms::Reach reach(const Shape& box, float iou) const {
    const nms::Box outer = hull(box);
    const float share = 0.99F * (iou < 1 ? iou : 1) - 2e-4F;  // less than any error of the measure
    if (overlap == Overlap::kProbIou || box.delicate != 0 || !(iou > 1e-3F) || !nms::is_somewhere(outer))
      return {outer};
    const float width = outer.x2 - outer.x1;
    const float height = outer.y2 - outer.y1;
    if (!(width + height < FLT_MAX)) return {outer};
    const float shared = share * box.length * box.width;
    const float across = shared / height;
    const float down = shared / width;
    return {{outer.x1 + across, outer.y1 + down, outer.x2 - across, outer.y2 - down},
            across > down ? across : down,
            1.5F * (width + height) / share,
            shared / 2};
  }

  [[nodiscard]] PERCEPTOPS_SHARED bool removes(const Shape& earlier, const Shape& later, float iou) const {
#ifdef __CUDA_ARCH__
    return reaches(overlap, earlier, later, iou);
#else
    const float measured = rotated::measure(overlap, earlier, later);
    return measured > 0 && measured >= iou;
#endif
  }

  PERCEPTOPS_SHARED void write_box(const nms::Problem& p, const nms::Candidate& candidate,
                                   std::int64_t at) const {
    const std::int64_t start = nms::box_offset(p, candidate);
    if (p.boxes.dtype == DType::kFloat32 && !writes_corners && !clips) [[likely]] {
      return copy_row(static_cast<const float*>(p.boxes.data) + start, p.boxes.value_step, p.out.box_width,
                      static_cast<float*>(p.out.boxes) + at);
    }
    const auto value_at = [&](std::int32_t i) {
      return load_float(p.boxes.data, p.boxes.dtype, start + i * p.boxes.value_step);
    };
    PERCEPTOPS_ROLLED
    for (std::int32_t i = 0; i < p.out.box_width; ++i) {
      float value = value_at(i);
      if (writes_corners && !reads_corners && i < 4)
        value = value_at(i % 2) + (i < 2 ? -0.5F : 0.5F) * value_at(i % 2 + 2);
      if (clips && (value < 0 || value > 1)) value = value < 0 ? 0 : 1;
      store_float(p.out.boxes, p.boxes.dtype, at + i, value);
    }
  }

 private:
  /// Loads come in batches, so that a GPU waits once for each.
  PERCEPTOPS_SHARED static void copy_row(const float* from, std::int64_t step, std::int32_t width,
                                         float* to) {
    constexpr std::int32_t kBatch = rotated::kFlatWidth;
    PERCEPTOPS_ROLLED
    for (std::int32_t first = 0; first < width; first += kBatch) {
      const std::int32_t start = first + kBatch <= width ? first : width - kBatch;  // batches may overlap
      std::array<float, kBatch> values{};
      for (std::int32_t i = 0; i < kBatch; ++i) values[i] = from[(start + i) * step];
      for (std::int32_t i = 0; i < kBatch; ++i) to[start + i] = values[i];
    }
  }
};

using Task = nms::Task<Rotated>;

extern const Backend<Task> kCpuBackend;
extern const Backend<Task> kCudaBackend;

}  // namespace perceptops::rotated_nms
