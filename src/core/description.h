#pragma once

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>

#include "core/devices.h"
#include "core/field.h"
#include "core/limits.h"
#include "core/operator.h"
#include "core/strides.h"
#include "perceptops/run.h"

// Turns an operator's description into its row of the table and its public functions. A description is a
// struct in the operator's op.cpp with:
//
//   Op, kName, kFields        the public struct, its name and its attributes
//   kCpu, kCuda               pointers to its two backends
//   signature(), nodes()      its tensors, and its names in models
//   check(op)                 rejects bad attributes
//   shapes(op, inputs)        rejects bad shapes and gives the outputs', on numbers and on symbols
//   problem(op, in, out)      what its kernels see
//   kInternal                 optional; see Operator::internal
//
// Several descriptions can share their backends. That is how a node views its tensors otherwise, or has an
// output form of its own.
namespace perceptops {

template <class Description>
const Operator& operator_of();

template <class Description>
class BoundOperatorOf final : public BoundOperator {
 public:
  using Op = typename Description::Op;

  explicit BoundOperatorOf(Op op) : op_(std::move(op)) {
    on_behalf_of(Description::kName, [&] { Description::check(op_); });
  }

  static std::shared_ptr<const BoundOperator> bind(const Attributes& attributes) {
    Op op;
    on_behalf_of(Description::kName, [&] {
      for (const auto& attribute : attributes) set(op, attribute.first, attribute.second);
    });
    return std::make_shared<BoundOperatorOf>(std::move(op));
  }

  template <class Visit>
  static void for_each_field(const Visit& visit) {
    std::apply([&](const auto&... field) { (visit(field), ...); }, Description::kFields);
  }

  [[nodiscard]] const Operator& op() const override { return operator_of<Description>(); }

  [[nodiscard]] Attributes attributes() const override {
    Attributes all;
    for_each_field([&](const auto& field) { all.emplace(field.name, field.get(op_)); });
    return all;
  }

 private:
  static void set(Op& op, std::string_view name, const AttributeValue& value) {
    bool found = false;
    for_each_field([&](const auto& field) {
      if (field.name != name) return;
      field.set(op, value);
      found = true;
    });
    if (!found) reject(name, "one of the operator's attributes", "an unknown name");
  }

  static const auto& backend([[maybe_unused]] Device device) {
    if constexpr (kBuiltWithCuda) {
      if (device == Device::kCuda) return *Description::kCuda;
    }
    return *Description::kCpu;
  }

  [[nodiscard]] std::vector<SymbolicShape> shape_rule(std::span<const Argument> inputs) const override {
    return Description::shapes(op_, inputs);
  }

  [[nodiscard]] WorkspaceSizes size_workspace(std::span<const Input> inputs, Device device) const override {
    const std::vector<Output> no_outputs(op().signature.outputs.size());
    const auto problem = Description::problem(op_, inputs, no_outputs);
    const auto bytes = [&](auto size) { return size != nullptr ? size(problem) : 0; };
    const std::size_t minimum = bytes(backend(device).workspace_size);
    return {minimum, std::max(minimum, bytes(backend(device).preferred_workspace_size))};
  }

  [[nodiscard]] std::int64_t launch_count(std::span<const Input> inputs, const Call& call) const override {
    const std::vector<Output> no_outputs(op().signature.outputs.size());
    return backend(call.context.device).count(Description::problem(op_, inputs, no_outputs), call);
  }

  void launch(std::span<const Input> inputs, std::span<const Output> outputs,
              const Call& call) const override {
    backend(call.context.device).run(Description::problem(op_, inputs, outputs), call);
  }

  Op op_;
};

template <class Description>
const Operator& operator_of() {
  static const Operator row = [] {
    Operator op{.name = Description::kName,
                .signature = Description::signature(),
                .attributes = {},
                .nodes = Description::nodes(),
                .counted = Description::kCpu->count != nullptr,
                .cpu_kernels = Description::kCpu->kernels,
                .cuda_kernels = {},
                .bind = BoundOperatorOf<Description>::bind};
    if constexpr (requires { Description::kInternal; }) op.internal = Description::kInternal;
    if constexpr (kBuiltWithCuda) op.cuda_kernels = Description::kCuda->kernels;
    BoundOperatorOf<Description>::for_each_field([&](const auto& field) {
      op.attributes.push_back(field.spec());
      op.defaults.emplace(field.name, field.get({}));
    });
    return op;
  }();
  return row;
}

template <class... Descriptions>
std::vector<const Operator*> rows_of() {
  return {&operator_of<Descriptions>()...};
}

/// The description of a public struct. PERCEPTOPS_DEFINE_PUBLIC_CALLS specialises it.
template <class Op>
struct DescriptionOf;

template <class Op>
using BoundOperatorFor = BoundOperatorOf<typename DescriptionOf<Op>::Type>;

template <class Op>
std::vector<Output> describe_outputs(const Op& op, Span<Input> inputs) {
  return BoundOperatorFor<Op>(op).describe_outputs(inputs);
}

template <class Op>
std::size_t workspace_size(const Op& op, Span<Input> inputs, Device device) {
  return BoundOperatorFor<Op>(op).workspace_size(inputs, device);
}

template <class Op>
std::size_t minimum_workspace_size(const Op& op, Span<Input> inputs, Device device) {
  return BoundOperatorFor<Op>(op).plan(inputs, device).workspace.minimum;
}

template <class Op>
void run(const Op& op, Span<Input> inputs, Span<Output> outputs, const Context& context) {
  BoundOperatorFor<Op>(op).run(inputs, outputs, Call{context});
}

template <class Op>
std::vector<Output> run_allocating(const Op& op, Span<Input> inputs, const Allocate& allocate,
                                   const Context& context) {
  return BoundOperatorFor<Op>(op).run_allocating(inputs, allocate, Call{context});
}

}  // namespace perceptops

/// Puts a file's operators in the table. Use it once, inside namespace perceptops. cmake/Operators.cmake
/// gives each file its own PERCEPTOPS_ROWS, and calls them all.
#define PERCEPTOPS_OPERATORS(...)                                                   \
  std::vector<const Operator*> PERCEPTOPS_ROWS() { return rows_of<__VA_ARGS__>(); } \
  static_assert(true, "takes the semicolon")

/// Compiles the functions of perceptops/run.h for one operator. Use it inside namespace perceptops.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define PERCEPTOPS_DEFINE_PUBLIC_CALLS(Description)                                                 \
  template <>                                                                                       \
  struct DescriptionOf<Description::Op> {                                                           \
    using Type = Description;                                                                       \
  };                                                                                                \
  template std::vector<Output> describe_outputs(const Description::Op&, Span<Input>);               \
  template std::size_t workspace_size(const Description::Op&, Span<Input>, Device);                 \
  template std::size_t minimum_workspace_size(const Description::Op&, Span<Input>, Device);         \
  template std::vector<Output> run_allocating(const Description::Op&, Span<Input>, const Allocate&, \
                                              const Context&);                                      \
  template void run(const Description::Op&, Span<Input>, Span<Output>, const Context&)
// NOLINTEND(bugprone-macro-parentheses)
