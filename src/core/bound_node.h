#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/operator.h"

namespace perceptops {

/// A Node resolved against its operator: what a host registers.
struct ResolvedNode {
  const Operator* op = nullptr;
  const Node* node = nullptr;
  Signature signature;                    ///< In the node's order.
  std::vector<std::size_t> positions;     ///< Each input's position among the operator's.
  std::vector<AttributeSpec> attributes;  ///< In the node's spelling.
};

std::span<const ResolvedNode> all_nodes();

/// One node of a model: a BoundOperator behind the node's names and tensor order. It is immutable and cheap
/// to copy. Its errors name the node, and attributes as the node spells them.
class BoundNode {
 public:
  /// Attributes that the node does not list are ignored.
  BoundNode(const ResolvedNode& type, const Attributes& attributes);

  [[nodiscard]] const ResolvedNode& type() const { return *type_; }
  [[nodiscard]] const BoundOperator& bound() const { return *bound_; }

  [[nodiscard]] std::size_t output_count() const { return output_count_; }

  /// What to store to make this node again, defaults included.
  [[nodiscard]] Attributes attributes() const;

  /// Whether some valid list of input types starts with these.
  [[nodiscard]] bool accepts_prefix(std::span<const DType> inputs) const;

  /// The outputs' types for inputs that the host can still convert. Only their number is checked.
  [[nodiscard]] std::vector<DType> declared_output_types(std::span<const DType> inputs) const;

  [[nodiscard]] std::vector<DType> output_types(std::span<const DType> inputs) const;
  [[nodiscard]] std::vector<SymbolicShape> output_shapes(InputShapes inputs) const;
  [[nodiscard]] std::vector<Output> describe_outputs(std::span<const Input> inputs) const;
  [[nodiscard]] std::size_t workspace_size(std::span<const Input> inputs, Device device) const;
  [[nodiscard]] WorkspaceSizes workspace_up_to(std::span<const Input> bounds, Device device) const;
  void run(std::span<const Input> inputs, std::span<const Output> outputs, const Context& context) const;

 private:
  /// Runs `body`, and rewords what it rejects in the node's terms.
  template <class Body>
  decltype(auto) as_node(const Body& body) const;

  template <class Item>
  std::vector<Item> in_operator_order(std::span<const Item> inputs) const;

  /// The operator's inputs, once the node's own rules for their number and types are checked.
  [[nodiscard]] std::vector<Input> operator_inputs(std::span<const Input> inputs) const;

  void check_types(std::span<const DType> inputs) const;

  const ResolvedNode* type_;
  std::shared_ptr<const BoundOperator> bound_;
  std::size_t output_count_;
  DType stated_type_ = DType::kNone;
};

}  // namespace perceptops
