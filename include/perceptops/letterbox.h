#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "perceptops/run.h"

namespace perceptops {

/// Where a picture lies in the output. r is the smaller ratio of the output's side to the picture's.
enum class Fit : std::uint8_t {
  kCenter,   ///< Each side times r, rounded half to even, in the middle, as in Ultralytics.
  kCorner,   ///< Each side times r, rounded down, at the top left, as in YOLOX.
  kStretch,  ///< Over the whole output.
};

enum class Resample : std::uint8_t {
  kOpenCv,    ///< The bytes of cv::resize with INTER_LINEAR.
  kPillow,    ///< The bytes of Pillow's BILINEAR, which smooths as it shrinks. They are those of version 13.
  kPillow12,  ///< The same as version 12 has them, which orders its two passes otherwise.
};

enum class PixelType : std::uint8_t { kFloat32, kFloat16, kBFloat16, kUInt8 };

/// Resizes, pads and normalises pictures for a network. A window is (left, top, width, height).
///
/// Inputs:  optionally windows int32 [B,4], in place of `fit`; then one or more uint8 tensors, strided, each
/// a
///          picture [h,w,C] or a batch [n,h,w,C], with B pictures in all and one C from 1 to 4.
/// Outputs: pixels [B,C,H,W]; windows int32 [B,4], where each picture lies.
///
/// A window that is empty or leaves the output is an error. Only in a tensor on a GPU it cannot be seen: that
/// picture is then all padding, and its window is zero.
struct Letterbox {
  std::array<std::int32_t, 2> size{};  ///< H, W.
  Fit fit = Fit::kCenter;
  std::vector<std::int32_t> window{};  ///< In place of `fit`: one window for all pictures, or one for each.
  Resample resample = Resample::kOpenCv;
  std::int32_t fill = 114;     ///< The padding's byte.
  bool swap_channels = false;  ///< Reverses the channels.

  /// A value is (byte - mean) / std. Each holds one number, or one for each output channel.
  std::vector<float> mean{0.0F};
  std::vector<float> std{255.0F};
  PixelType dtype = PixelType::kFloat32;  ///< With kUInt8 the values are the bytes.
};

}  // namespace perceptops
