#include "core/description.h"
#include "ops/points/scatter/problem.h"
#include "perceptops/pillar_scatter.h"

namespace perceptops {
namespace pillar_scatter {
namespace {

constexpr std::int64_t kMaxCells = 1 << 30;

using DenseShape = std::array<std::int32_t, 2>;

void check_dense_shape(const DenseShape& dense_shape) {
  const auto [height, width] = dense_shape;
  if (height < 1 || width < 1 || std::int64_t{height} * width > kMaxCells) {
    reject("dense_shape", text("a positive height and width, and at most ", kMaxCells, " cells"),
           list_text(dense_shape));
  }
}

/// For features and coordinates without a batch axis.
void expect_one_list(std::span<const Argument> in, std::string_view rows) {
  const Argument& features = in[0];
  features.expect_rank(2, text("[", rows, ",C]"));
  for (const Dim& size : features.shape) features.expect_at_most(size, kMaxIndexed, text(rows, " and C"));
  in[1].expect_shape({features[0], 4}, text("[", rows, ",4]"));
}

/// Inputs without a count are packed.
Problem problem_of(std::int64_t batch, const DenseShape& dense_shape, std::span<const Input> in,
                   const Output& output) {
  const Shape& features = in[0].shape;
  const bool packed = in.size() == 2;
  return {.batch = batch,
          .packed = packed,
          .pillars = static_cast<std::int32_t>(features[features.rank() - 2]),
          .channels = static_cast<std::int32_t>(features[features.rank() - 1]),
          .height = dense_shape[0],
          .width = dense_shape[1],
          .dtype = in[0].dtype,
          .features = in[0].data,
          .coords = static_cast<const std::int32_t*>(in[1].data),
          .count = packed ? nullptr : static_cast<const std::int32_t*>(in[2].data),
          .output = output.data};
}

}  // namespace

struct Description {
  using Op = PillarScatter;
  static constexpr std::string_view kName = "pillar_scatter";
  static constexpr std::tuple kFields{Field{"dense_shape", &Op::dense_shape}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    return {{{.name = "features", .types = float_types()},
             {.name = "coords", .types = {DType::kInt32}},
             {.name = "count", .types = {DType::kInt32}}},
            {{.name = "output", .like = 0}}};
  }

  static std::vector<Node> nodes() {
    return {{.name = "PillarScatterPlugin",
             .inputs = {{"features"}, {"coords"}, {"count"}},
             .attributes = {{"dense_shape", "dense_shape"}}}};
  }

  static void check(const Op& op) { check_dense_shape(op.dense_shape); }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    const Argument& features = in[0];
    features.expect_rank(3, "[N,V,C]");
    for (const Dim& size : features.shape) features.expect_at_most(size, kMaxIndexed, "N, V and C");
    in[1].expect_shape({features[0], features[1], 4}, "[N,V,4]");
    in[2].expect_shape({features[0]}, "[N]");
    return {{features[0], features[2], op.dense_shape[0], op.dense_shape[1]}};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return problem_of(in[0].shape[0], op.dense_shape, in, out[0]);
  }
};

/// CUDA-PointPillars' node, whose inputs have no batch axis.
struct Unbatched : Description {
  static constexpr std::string_view kName = "unbatched_pillar_scatter";
  static constexpr bool kInternal = true;

  static std::vector<Node> nodes() {
    std::vector<Node> nodes = Description::nodes();
    nodes[0].name = "PPScatterPlugin";
    return nodes;
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    expect_one_list(in, "V");
    in[2].expect_shape({1}, "[N]");
    return {{1, in[0][1], op.dense_shape[0], op.dense_shape[1]}};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return problem_of(1, op.dense_shape, in, out[0]);
  }
};

struct Packed {
  using Op = PackedPillarScatter;
  static constexpr std::string_view kName = "packed_pillar_scatter";
  static constexpr bool kInternal = true;
  static constexpr std::tuple kFields{Field{"dense_shape", &Op::dense_shape},
                                      Field{"batch_size", &Op::batch_size}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    Signature signature = Description::signature();
    signature.inputs.pop_back();
    return signature;
  }

  static std::vector<Node> nodes() { return {}; }

  static void check(const Op& op) {
    check_dense_shape(op.dense_shape);
    expect_between("batch_size", op.batch_size, 0, kMaxIndexed);
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    expect_one_list(in, "T");
    return {{op.batch_size, in[0][1], op.dense_shape[0], op.dense_shape[1]}};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return problem_of(op.batch_size, op.dense_shape, in, out[0]);
  }
};

}  // namespace pillar_scatter

PERCEPTOPS_OPERATORS(pillar_scatter::Description, pillar_scatter::Unbatched, pillar_scatter::Packed);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(pillar_scatter::Description);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(pillar_scatter::Packed);

}  // namespace perceptops
