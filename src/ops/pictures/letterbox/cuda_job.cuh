#pragma once

#include "core/workspace.h"
#include "cuda/divisor.cuh"
#include "cuda/launch.cuh"
#include "ops/pictures/letterbox/rules.h"

// What the kernels of both ways to resample share: how they learn of their pictures, and how they write.
namespace perceptops::letterbox {

/// A picture and its place.
struct Source {
  Picture picture;
  Window window;
  double scale_across,
      scale_down;  ///< OpenCV's. Most GPUs divide doubles slowly, so the host does if it can.

  PERCEPTOPS_SHARED void place(const Window& where) {
    window = where;
    scale_across = opencv::scale_of(picture.width, where.width);
    scale_down = opencv::scale_of(picture.height, where.height);
  }
};

/// One launch's pictures: a table of them, or one stack of any length.
struct Job {
  static constexpr int kMaxSources = 32;

  Canvas canvas;
  const Window* given_windows;
  Window* windows;
  std::int64_t first_image;
  std::int64_t count;
  bool is_stack;
  std::int64_t stack_stride;
  Source sources[kMaxSources];

  /// With given windows, it awaits the previous kernel.
  [[nodiscard]] __device__ Source source(unsigned i) const {
    Source found = sources[is_stack ? 0 : i];
    found.picture.data += i * stack_stride;
    if (given_windows != nullptr) {
      cuda::await_previous_kernel();
      found.place(given_windows[first_image + i]);
      if (!is_inside(found.window, canvas.height, canvas.width)) found.window = {};
    }
    return found;
  }
};

/// Cuts each picture's canvas into tiles, one for each block.
struct Tiles {
  struct Place {
    unsigned picture;
    int left, top;
  };

  Tiles(const Canvas& canvas, int tile_width, int tile_height)
      : width(tile_width),
        height(tile_height),
        across(ceil_div(canvas.width, width)),
        per_picture(across.value() * ceil_div(canvas.height, height)) {}

  [[nodiscard]] __device__ Place mine() const {
    const auto [picture, tile] = per_picture.divide(blockIdx.x);
    const auto [row, column] = across.divide(tile);
    return {picture, static_cast<int>(column) * width, static_cast<int>(row) * height};
  }

  int width, height;
  cuda::Divisor across, per_picture;
};

/// The output's bits for each byte of each channel, in shared memory. A barrier must follow fill().
template <int kChannels>
struct Palette {
  unsigned bits[kChannels][256];

  __device__ void fill(const Canvas& canvas) {
    for (unsigned byte = threadIdx.x; byte < 256; byte += blockDim.x) {
#pragma unroll
      for (int c = 0; c < kChannels; ++c) {
        const float value = (static_cast<float>(byte) - canvas.mean[c]) / canvas.deviation[c];
        bits[c][byte] = canvas.dtype == DType::kUInt8     ? byte
                        : canvas.dtype == DType::kFloat32 ? bits_of(value)
                        : canvas.dtype == DType::kFloat16 ? from_float<Float16>(value).bits
                                                          : from_float<BFloat16>(value).bits;
      }
    }
  }

  /// Writes some channels down a column from (x, y), as far as the canvas goes.
  template <int kRows, int kCount>
  __device__ void write(const Canvas& canvas, std::int64_t image, int first_channel, int x, int y,
                        const int (&bytes)[kRows][kCount]) const {
    const auto write_as = [&](auto* data) {
#pragma unroll
      for (int c = 0; c < kCount; ++c) {
        auto* column = data + canvas.row_start(image, first_channel + c, y) + x;
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          if (y + row < canvas.height) column[row * canvas.width] = bits[first_channel + c][bytes[row][c]];
        }
      }
    };
    if (canvas.dtype == DType::kFloat32) return write_as(static_cast<std::uint32_t*>(canvas.data));
    if (canvas.dtype == DType::kUInt8) return write_as(static_cast<std::uint8_t*>(canvas.data));
    write_as(static_cast<std::uint16_t*>(canvas.data));
  }
};

/// Where Pillow's weights lie: for each picture, those of its columns and then those of its rows.
struct WeightTables {
  WeightTables(const Problem& p, Workspace& workspace);

  std::int64_t column_groups, all_groups;  ///< Room for each picture.
  int2* spans;                             ///< [B,W+H], as first and count.
  int4* groups;                            ///< Along an axis, [taps / 4, the window's side].
};

void resize_as_opencv(const Job& job, const cuda::Launcher& launch, const KernelChoice& choice);
void resize_as_pillow(const Job& job, const WeightTables& tables, const cuda::Launcher& launch);

/// The kernels for OpenCV's way, by how many rows a thread makes.
inline constexpr std::string_view kShort = "short";
inline constexpr std::string_view kLong = "long";

}  // namespace perceptops::letterbox
