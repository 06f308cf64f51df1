#include "core/description.h"
#include "ops/pictures/letterbox/problem.h"
#include "ops/pictures/size.h"

namespace perceptops {
namespace letterbox {
namespace {

constexpr std::int64_t kMaxPictureSide = 1 << 20;

constexpr std::array<std::string_view, 3> kFitNames{"center", "corner", "stretch"};
constexpr std::array<std::string_view, 3> kResampleNames{"opencv", "pillow", "pillow12"};
constexpr std::array<std::string_view, 4> kTypeNames{"float32", "float16", "bfloat16", "uint8"};
constexpr std::array kTypes{DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kUInt8};

/// Rejects bad shapes, and gives the number of pictures and of their channels.
std::pair<Dim, Dim> expect_pictures(std::span<const Argument> images) {
  Dim batch = 0;
  Dim channels;
  for (std::size_t i = 0; i < images.size(); ++i) {
    const Argument& each = images[i];
    const auto refuse = [&](const auto&... expected) {
      reject(images.size() == 1 ? text(each.name) : text(each.name, "[", i, "]"), text(expected...),
             list_text(each.shape));
    };
    const int rows = each.rank() - 3;
    if (rows < 0 || rows > 1 || each[rows + 2].below(1) || each[rows + 2].exceeds(kMaxChannels))
      refuse("shape [H,W,C] or [B,H,W,C] with C from 1 to ", kMaxChannels);
    for (const Dim& side : {each[rows], each[rows + 1]}) {
      if (side.below(1) || side.exceeds(kMaxPictureSide))
        refuse("a height and a width from 1 to ", kMaxPictureSide);
    }
    const Dim count = rows == 1 ? each[0] : 1;
    batch = i == 0 ? count : batch + count;
    if (i == 0) channels = each[rows + 2];
    if (!each[rows + 2].may_equal(channels)) refuse(channels, " channels like the first");
  }
  return {batch, channels};
}

std::vector<SymbolicShape> shapes_of(const Letterbox& op, std::span<const Argument> images,
                                     const Argument& windows) {
  const auto [batch, channels] = expect_pictures(images);
  for (const auto& [name, count] : {std::pair{"mean", std::ssize(op.mean)}, {"std", std::ssize(op.std)}}) {
    if (count != 1 && !channels.may_equal(count))
      reject(name, text("one number, or one for each of ", channels, " channels"), count);
  }
  if (const std::int64_t count = std::ssize(op.window) / 4; count > 1 && !batch.may_equal(count))
    reject("window", text("one window, or one for each of ", batch, " pictures"), count);
  if (windows.present) windows.expect_shape({batch, 4}, "[B,4]");
  return {{batch, channels, op.size[0], op.size[1]}, {batch, 4}};
}

Problem problem_of(const Letterbox& op, std::span<const Input> images, const Input& windows,
                   std::span<const Output> out) {
  const auto channels = static_cast<std::int32_t>(images[0].shape[images[0].shape.rank() - 1]);
  const auto by_source_channel = [&](const std::vector<float>& numbers) {
    std::array<float, kMaxChannels> all{};
    for (int c = 0; c < channels; ++c)
      all[c] = numbers[std::min<std::size_t>(op.swap_channels ? channels - 1 - c : c, numbers.size() - 1)];
    return all;
  };
  std::int64_t batch = 0;
  for (const Input& each : images) batch += Stack(each).count;
  return {.images = images,
          .batch = batch,
          .fit = op.fit,
          .fixed_windows = op.window,
          .given_windows = static_cast<const Window*>(windows.data),
          .canvas = {.data = out[0].data,
                     .dtype = kTypes[static_cast<std::size_t>(op.dtype)],
                     .channels = channels,
                     .height = op.size[0],
                     .width = op.size[1],
                     .resample = op.resample,
                     .swap_channels = op.swap_channels,
                     .fill = static_cast<std::uint8_t>(op.fill),
                     .mean = by_source_channel(op.mean),
                     .deviation = by_source_channel(op.std)},
          .windows = static_cast<Window*>(out[1].data)};
}

}  // namespace

struct Description {
  using Op = Letterbox;
  static constexpr std::string_view kName = "letterbox";
  static constexpr std::tuple kFields{Field{"size", &Op::size},
                                      Field{"fit", &Op::fit, 0, kFitNames},
                                      Field{"window", &Op::window},
                                      Field{"resample", &Op::resample, 0, kResampleNames},
                                      Field{"fill", &Op::fill},
                                      Field{"swap_channels", &Op::swap_channels},
                                      Field{"mean", &Op::mean},
                                      Field{"std", &Op::std},
                                      Field{"dtype", &Op::dtype, 0, kTypeNames}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    return {{{.name = "windows", .types = {DType::kInt32}, .presence = Presence::kOptional},
             {.name = "images", .types = {DType::kUInt8}, .presence = Presence::kRepeated, .strided = true}},
            {{.name = "pixels", .types = {kTypes.begin(), kTypes.end()}, .chosen_by = "dtype"},
             {.name = "windows", .types = {DType::kInt32}}}};
  }

  static std::vector<Node> nodes() { return {}; }

  static void check(const Op& op) {
    pictures::check_size(op.size);
    expect_between("fit", static_cast<int>(op.fit), 0, std::ssize(kFitNames) - 1);
    expect_between("resample", static_cast<int>(op.resample), 0, std::ssize(kResampleNames) - 1);
    expect_between("dtype", static_cast<int>(op.dtype), 0, std::ssize(kTypeNames) - 1);
    expect_between("fill", op.fill, 0, 255);
    for (const auto& [name, numbers] : {std::pair{"mean", &op.mean}, {"std", &op.std}}) {
      if (numbers->empty()) reject(name, "one number, or one for each channel", "none");
      expect_finite(name, *numbers);
    }
    if (std::ranges::count(op.std, 0.0F) > 0) reject("std", "no zero", list_text(op.std));
    const std::vector<std::int32_t>& numbers = op.window;
    if (numbers.size() % 4 != 0) reject("window", "four numbers for each window", numbers.size());
    for (std::size_t i = 0; i < numbers.size(); i += 4)
      expect_inside("window", {numbers[i], numbers[i + 1], numbers[i + 2], numbers[i + 3]}, op.size[0],
                    op.size[1]);
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    return shapes_of(op, in.subspan(1), in[0]);
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return problem_of(op, in.subspan(1), in[0], out);
  }
};

/// The node takes one tensor of pictures, so that its optional input can come last, as TensorRT needs.
struct OfOneTensor : Description {
  static constexpr std::string_view kName = "letterbox_of_one_tensor";
  static constexpr bool kInternal = true;

  static Signature signature() {
    Signature signature = Description::signature();
    signature.inputs[1] = signature.inputs[0];
    signature.inputs[0] = {.name = "images", .types = {DType::kUInt8, DType::kFloat16}};
    return signature;
  }

  static std::vector<Node> nodes() {
    Node node{.name = "PerceptopsLetterbox",
              .inputs = {{"images"}, {"windows", Presence::kOptional}},
              .output_count = 2,
              .attributes = {{"size", "size"}}};
    for (const std::string_view name :
         {"fit", "window", "resample", "fill", "swap_channels", "mean", "std", "dtype"})
      node.attributes.push_back({name, name, Presence::kOptional});
    return {node};
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    return shapes_of(op, in.first(1), in[1]);
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return problem_of(op, in.first(1), in[1], out);
  }
};

}  // namespace letterbox

PERCEPTOPS_OPERATORS(letterbox::Description, letterbox::OfOneTensor);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(letterbox::Description);

}  // namespace perceptops
