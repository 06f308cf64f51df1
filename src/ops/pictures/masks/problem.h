#pragma once

#include <cstdint>

#include "core/backend.h"
#include "core/scalar.h"

namespace perceptops::masks {

inline constexpr std::int64_t kMaxPrototypes = 4096;

struct Window {
  float left, top, width, height;
};

/// A strided tensor with a row for each mask; null if it is not given.
struct Rows {
  const void* data;
  DType dtype;
  std::int64_t image_stride, mask_stride, stride;

  [[nodiscard]] PERCEPTOPS_SHARED float at(std::int64_t image, std::int64_t mask, std::int64_t i) const {
    return load_float(data, dtype, image * image_stride + mask * mask_stride + i * stride);
  }
};

/// The inputs of both operators. Masks are numbered through the whole batch.
struct Scene {
  std::int64_t batch;
  std::int32_t masks;   ///< Of each image.
  bool weighted;        ///< Whether the maps are prototypes.
  std::int32_t planes;  ///< The maps of each image.
  std::int32_t map_height, map_width;
  std::int32_t height, width;
  const void* maps;
  DType dtype;
  Rows coefficients, boxes;
  const std::int32_t* count;
  const Window* windows;  ///< One for each image, and perhaps not checked. If null, `window` serves all.
  Window window;
  bool windows_on_host;  ///< They are the attribute's, which a GPU cannot read.

  [[nodiscard]] PERCEPTOPS_SHARED std::int64_t all_masks() const { return batch * masks; }
};

struct DenseProblem {
  Scene scene;
  void* output;
  bool halves;  ///< The output is float16, not bool.
};

inline constexpr std::uint16_t kHalfOne = 0x3C00;

struct RunsProblem {
  Scene scene;
  std::int32_t* counts;
  std::int32_t* starts;
};

/// Rejects what is_inside() does not accept.
void expect_inside(std::string_view argument, const Window& window, std::int64_t height, std::int64_t width);

/// Rejects a total that `starts` cannot hold.
std::int64_t checked_run_count(std::int64_t total);

extern const Backend<DenseProblem> kDenseOnCpu;
extern const Backend<DenseProblem> kDenseOnCuda;
extern const Backend<RunsProblem> kRunsOnCpu;
extern const Backend<RunsProblem> kRunsOnCuda;

}  // namespace perceptops::masks
