#include "core/description.h"
#include "ops/pictures/masks/rules.h"
#include "ops/pictures/size.h"
#include "perceptops/masks.h"

namespace perceptops {
namespace masks {

void expect_inside(std::string_view argument, const Window& window, std::int64_t height, std::int64_t width) {
  if (is_inside(window, height, width)) return;
  reject(argument,
         text("(left, top, width, height) with some area, inside the maps' width of ", width,
              " and height of ", height),
         list_text(std::array{window.left, window.top, window.width, window.height}));
}

std::int64_t checked_run_count(std::int64_t total) {
  if (total > kMaxIndexed) reject("maps", "masks with under 2^31 runs in all", total);
  return total;
}

namespace {

enum InputNumber : std::uint8_t { kMaps, kCoefficients, kBoxes, kCount, kWindows };

std::span<const Window> windows_in(const std::vector<float>& numbers) {
  return {reinterpret_cast<const Window*>(numbers.data()), numbers.size() / 4};
}

/// Rejects bad shapes, and gives [B,K], or [K] without the batch axis.
SymbolicShape expect_scene(std::span<const Window> windows, std::span<const Argument> in) {
  const Argument& maps = in[kMaps];
  if (maps.rank() != 3 && maps.rank() != 4) maps.reject_shape("shape [K,h,w] or [B,K,h,w]");
  const int first = maps.rank() - 3;
  const Dim& planes = maps[first];
  const Dim& height = maps[first + 1];
  const Dim& width = maps[first + 2];
  for (const Dim& side : {height, width}) {
    if (side.below(1) || side.exceeds(pictures::kMaxSide))
      maps.reject_shape(text("a height and a width from 1 to ", pictures::kMaxSide));
  }
  const Dim batch = first == 1 ? maps[0] : 1;
  if (windows.size() > 1 && !batch.may_equal(std::ssize(windows)))
    reject("window", text("one window, or one for each of ", batch, " images"), windows.size());
  for (const Window& window : windows) {
    if (height.known() && width.known()) expect_inside("window", window, height.number(), width.number());
  }

  const auto batched = [&](std::initializer_list<Dim> extents) {
    SymbolicShape shape(maps.shape.begin(), maps.shape.begin() + first);
    for (const Dim& extent : extents) shape.push_back(extent);
    return shape;
  };
  const auto layout = [&](std::string_view letters) { return text(first == 1 ? "[B," : "[", letters, "]"); };
  Dim masks = planes;
  if (const Argument& coefficients = in[kCoefficients]; coefficients.present) {
    maps.expect_at_most(planes, kMaxPrototypes, "E");
    coefficients.expect_rank(first + 2, layout("K,E"));
    masks = coefficients[first];
    coefficients.expect_shape(batched({masks, planes}), layout("K,E"));
  }
  if (masks.known()) maps.expect_at_most(batch.known() ? batch * masks : masks, kMaxIndexed - 1, "masks");
  if (in[kBoxes].present) in[kBoxes].expect_shape(batched({masks, 4}), layout("K,4"));
  if (in[kCount].present && !in[kCount].may_have_shape(batched({1})))
    in[kCount].expect_shape(batched({}), "[B]");
  if (in[kWindows].present) in[kWindows].expect_shape(batched({4}), layout("4"));
  return batched({masks});
}

Rows rows_in(const Input& tensor) {
  if (!tensor.present()) return {};
  const Shape strides = strides_of(tensor);
  const int first = strides.rank() - 2;
  return {tensor.data, tensor.dtype, first == 1 ? strides[0] : 0, strides[first], strides[first + 1]};
}

template <class Op>
Scene scene_of(const Op& op, std::span<const Input> in) {
  const Input& maps = in[kMaps];
  const int first = maps.shape.rank() - 3;
  const auto extent = [&](const Input& tensor, int axis) {
    return static_cast<std::int32_t>(tensor.shape[first + axis]);
  };
  const bool weighted = in[kCoefficients].present();
  const Window whole{0, 0, static_cast<float>(extent(maps, 2)), static_cast<float>(extent(maps, 1))};
  const std::span<const Window> fixed = windows_in(op.window);
  const bool windows_on_host = fixed.size() > 1 && !in[kWindows].present();
  return {.batch = first == 1 ? maps.shape[0] : 1,
          .masks = extent(weighted ? in[kCoefficients] : maps, 0),
          .weighted = weighted,
          .planes = extent(maps, 0),
          .map_height = extent(maps, 1),
          .map_width = extent(maps, 2),
          .height = op.size[0],
          .width = op.size[1],
          .maps = maps.data,
          .dtype = maps.dtype,
          .coefficients = rows_in(in[kCoefficients]),
          .boxes = rows_in(in[kBoxes]),
          .count = static_cast<const std::int32_t*>(in[kCount].data),
          .windows = windows_on_host ? fixed.data() : static_cast<const Window*>(in[kWindows].data),
          .window = fixed.empty() ? whole : fixed[0],
          .windows_on_host = windows_on_host};
}

}  // namespace

template <class Struct>
struct Common {
  using Op = Struct;

  static std::vector<Port> inputs() {
    return {
        {.name = "maps", .types = float_types()},
        {.name = "coefficients", .types = float_types(), .presence = Presence::kOptional, .strided = true},
        {.name = "boxes", .types = float_types(), .presence = Presence::kOptional, .strided = true},
        {.name = "count", .types = {DType::kInt32}, .presence = Presence::kOptional},
        {.name = "windows", .types = {DType::kFloat32}, .presence = Presence::kOptional}};
  }

  static void check(const Op& op) {
    pictures::check_size(op.size);
    if (op.window.size() % 4 != 0) reject("window", "four numbers for each window", op.window.size());
    expect_finite("window", op.window);
  }
};

struct Dense : Common<InstanceMasks> {
  static constexpr std::string_view kName = "instance_masks";
  static constexpr std::array<std::string_view, 2> kTypeNames{"bool", "float16"};
  static constexpr std::tuple kFields{Field{"size", &Op::size}, Field{"window", &Op::window},
                                      Field{"dtype", &Op::dtype, 0, kTypeNames}};
  static constexpr auto* kCpu = &kDenseOnCpu;
  static constexpr auto* kCuda = &kDenseOnCuda;

  static Signature signature() {
    return {inputs(),
            {{.name = "masks",
              .types = {DType::kBool, DType::kFloat16},
              .chosen_by = "dtype",
              .mostly_zero = true}}};
  }

  static void check(const Op& op) {
    Common::check(op);
    expect_between("dtype", static_cast<int>(op.dtype), 0, std::ssize(kTypeNames) - 1);
  }

  /// TensorRT can leave out only a node's last inputs, so maps without coefficients have a node of their own.
  static std::vector<Node> nodes() {
    Node plain{.name = "PerceptopsInstanceMasks",
               .inputs = {{"maps"},
                          {"boxes", Presence::kOptional},
                          {"count", Presence::kOptional},
                          {"windows", Presence::kOptional}},
               .attributes = {{"size", "size"},
                              {"window", "window", Presence::kOptional},
                              {"dtype", "dtype", Presence::kOptional}}};
    Node weighted = plain;
    weighted.name = "PerceptopsPrototypeMasks";
    weighted.inputs.insert(weighted.inputs.begin() + 1, {"coefficients"});
    return {plain, weighted};
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    SymbolicShape shape = expect_scene(windows_in(op.window), in);
    for (const std::int32_t side : op.size) shape.push_back(side);
    return {shape};
  }

  static DenseProblem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return {scene_of(op, in), out[0].data, op.dtype == MaskType::kFloat16};
  }
};

struct Runs : Common<MaskRuns> {
  static constexpr std::string_view kName = "mask_runs";
  static constexpr bool kInternal = true;
  static constexpr std::tuple kFields{Field{"size", &Op::size}, Field{"window", &Op::window}};
  static constexpr auto* kCpu = &kRunsOnCpu;
  static constexpr auto* kCuda = &kRunsOnCuda;

  static Signature signature() {
    return {inputs(),
            {{.name = "counts", .types = {DType::kInt32}}, {.name = "starts", .types = {DType::kInt32}}}};
  }

  static std::vector<Node> nodes() { return {}; }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    const SymbolicShape masks = expect_scene(windows_in(op.window), in);
    return {{Dim::counted()}, {(masks.rank() == 2 ? masks[0] * masks[1] : masks[0]) + 1}};
  }

  static RunsProblem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return {scene_of(op, in), static_cast<std::int32_t*>(out[0].data),
            static_cast<std::int32_t*>(out[1].data)};
  }
};

}  // namespace masks

PERCEPTOPS_OPERATORS(masks::Dense, masks::Runs);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(masks::Dense);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(masks::Runs);

}  // namespace perceptops
