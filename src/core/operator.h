#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/argument.h"
#include "core/attributes.h"
#include "core/backend.h"
#include "core/node.h"
#include "core/signature.h"
#include "perceptops/run.h"

namespace perceptops {

class BoundOperator;

/// An operator with its type erased: one row of the table that hosts and tests loop over.
struct Operator {
  std::string_view name;
  Signature signature;
  std::vector<AttributeSpec> attributes;
  Attributes defaults{};  ///< Those of its struct, which need not be valid.
  std::vector<Node> nodes;

  /// It serves only nodes, or the steps of a Python function, and so is no torch op.
  bool internal = false;

  /// Its outputs' sizes depend on the data, so BoundOperator::count() comes between the plan and the run.
  bool counted = false;

  std::span<const std::string_view> cpu_kernels;
  std::span<const std::string_view> cuda_kernels;

  /// Checks the values. One that is absent keeps the struct's default; an unknown name is an error.
  std::shared_ptr<const BoundOperator> (*bind)(const Attributes&);
};

std::span<const Operator* const> operators();

/// Throws InvalidArgument for an unknown name.
const Operator& find_operator(std::string_view name);

/// Nothing for an optional input that is left out.
using InputShapes = std::span<const std::optional<SymbolicShape>>;

struct WorkspaceSizes {
  std::size_t minimum = 0;
  std::size_t preferred = 0;
};

/// What a call needs. It holds for all inputs of the same types, shapes and strides, so a host may keep it.
struct Plan {
  std::vector<Output> outputs;
  WorkspaceSizes workspace;
};

/// An operator with valid attributes. It is immutable, and holds all the validation that operators share.
class BoundOperator {
 public:
  virtual ~BoundOperator() = default;

  [[nodiscard]] virtual const Operator& op() const = 0;

  /// Every attribute, defaults included.
  [[nodiscard]] virtual Attributes attributes() const = 0;

  [[nodiscard]] std::vector<DType> output_types(std::span<const DType> inputs) const;

  /// The type of an output port that has `chosen_by`.
  [[nodiscard]] DType chosen_type(const Port& port) const;

  /// Checks whatever is known of the shapes.
  [[nodiscard]] std::vector<SymbolicShape> output_shapes(InputShapes inputs) const;

  /// Checks all but the pointers.
  [[nodiscard]] Plan plan(std::span<const Input> inputs, Device device) const;

  /// The sizes that do for all inputs up to these shapes, which need not make a valid call together.
  [[nodiscard]] WorkspaceSizes workspace_up_to(std::span<const Input> bounds, Device device) const;

  /// For a counted operator: runs its first half, and gives the outputs' real shapes, with null data. On a
  /// GPU it waits for the stream. run_planned() must follow, with the same inputs, call and untouched
  /// workspace.
  [[nodiscard]] std::vector<Output> count(std::span<const Input> inputs, const Call& call) const;

  /// run() with no checks but of the pointers: the outputs and the workspace are as a plan for these inputs
  /// has them.
  void run_planned(std::span<const Input> inputs, std::span<const Output> outputs, const Call& call) const;

  // As in perceptops/run.h.
  [[nodiscard]] std::vector<Output> describe_outputs(std::span<const Input> inputs) const;
  [[nodiscard]] std::size_t workspace_size(std::span<const Input> inputs, Device device) const;
  void run(std::span<const Input> inputs, std::span<const Output> outputs, const Call& call) const;
  [[nodiscard]] std::vector<Output> run_allocating(std::span<const Input> inputs, const Allocate& allocate,
                                                   const Call& call) const;

 private:
  /// `dim_of` tells how to take an extent.
  [[nodiscard]] std::vector<Output> describe(std::span<const Input> inputs,
                                             Dim (*dim_of)(std::int64_t)) const;

  // These get one entry for each port, present or not.
  [[nodiscard]] virtual std::vector<SymbolicShape> shape_rule(std::span<const Argument> inputs) const = 0;
  [[nodiscard]] virtual WorkspaceSizes size_workspace(std::span<const Input> inputs, Device device) const = 0;
  [[nodiscard]] virtual std::int64_t launch_count(std::span<const Input> inputs, const Call& call) const = 0;
  virtual void launch(std::span<const Input> inputs, std::span<const Output> outputs,
                      const Call& call) const = 0;
};

}  // namespace perceptops
