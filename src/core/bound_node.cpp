#include "core/bound_node.h"

#include <algorithm>
#include <array>
#include <utility>

namespace perceptops {
namespace {

struct TypeId {
  double id;
  DType type;
};

constexpr std::array kTypeIds{TypeId{0, DType::kFloat32}, TypeId{1, DType::kFloat16},
                              TypeId{3, DType::kInt32}, TypeId{7, DType::kBFloat16}};

DType type_from_id(std::string_view attribute, const AttributeValue& value) {
  AttributeSpec{attribute}.check(value);
  const auto* found = std::ranges::find(kTypeIds, value.front(), &TypeId::id);
  if (found == kTypeIds.end()) {
    reject(attribute, "0 (float32), 1 (float16), 3 (int32) or 7 (bfloat16)", value.front());
  }
  return found->type;
}

/// Points a port's `like` at the node's position of that input.
void follow_node_order(Port& port, std::span<const std::size_t> positions) {
  if (port.like == Port::kUnrelated) return;
  const auto found = std::ranges::find(positions, static_cast<std::size_t>(port.like));
  port.like = static_cast<int>(found - positions.begin());
}

ResolvedNode resolve(const Operator& op, const Node& node) {
  ResolvedNode type{.op = &op, .node = &node, .signature = {}, .positions = {}, .attributes = {}};
  for (const NodeInput& input : node.inputs) {
    const auto port = std::ranges::find(op.signature.inputs, input.port, &Port::name);
    type.positions.push_back(static_cast<std::size_t>(port - op.signature.inputs.begin()));
    type.signature.inputs.emplace_back(*port).presence = input.presence;
  }
  for (std::size_t i = 0; i < node.output_count; ++i) {
    type.signature.outputs.emplace_back(op.signature.outputs[i]).presence = Presence::kRequired;
  }
  if (!node.last_output_flag.empty()) type.signature.outputs.back().presence = Presence::kOptional;
  for (Port& port : type.signature.inputs) {
    follow_node_order(port, type.positions);
    std::erase(port.types,
               DType::kFloat64);  // TensorRT has no such type, and a node is the same in every host
  }
  for (Port& port : type.signature.outputs) follow_node_order(port, type.positions);

  if (!node.type_attribute.empty()) type.attributes.push_back({node.type_attribute});
  for (const NodeAttribute& attribute : node.attributes) {
    const auto spec = std::ranges::find(op.attributes, attribute.field, &AttributeSpec::name);
    type.attributes.emplace_back(*spec).name = attribute.name;
  }
  return type;
}

template <class Item>
std::vector<Item> first(std::vector<Item> items, std::size_t count) {
  items.resize(count);
  return items;
}

}  // namespace

std::span<const ResolvedNode> all_nodes() {
  static const std::vector<ResolvedNode> types = [] {
    std::vector<ResolvedNode> all;
    for (const Operator* op : operators()) {
      for (const Node& node : op->nodes) all.push_back(resolve(*op, node));
    }
    return all;
  }();
  return types;
}

template <class Body>
decltype(auto) BoundNode::as_node(const Body& body) const {
  try {
    return body();
  } catch (const ArgumentError& error) {
    const auto& attributes = type_->node->attributes;
    const auto spelled = std::ranges::find(attributes, error.argument(), &NodeAttribute::field);
    throw ArgumentError(type_->node->name, spelled == attributes.end() ? error.argument() : spelled->name,
                        error.complaint());
  }
}

template <class Item>
std::vector<Item> BoundNode::in_operator_order(std::span<const Item> inputs) const {
  if (type_->signature.repeats()) return {inputs.begin(), inputs.end()};
  const std::vector<std::size_t>& positions = type_->positions;
  if (inputs.size() > positions.size()) {
    reject("inputs", text("at most ", positions.size(), " tensors"), inputs.size());
  }
  std::vector<Item> ordered(type_->op->signature.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) ordered[positions[i]] = inputs[i];
  return ordered;
}

BoundNode::BoundNode(const ResolvedNode& type, const Attributes& attributes)
    : type_(&type), output_count_(type.node->output_count) {
  as_node([&] {
    const Node& node = *type.node;
    Attributes fields = node.presets;
    for (const NodeAttribute& attribute : node.attributes) {
      if (const auto given = attributes.find(attribute.name); given != attributes.end()) {
        fields.insert_or_assign(std::string(attribute.field), given->second);
      } else if (attribute.presence == Presence::kRequired) {
        reject(attribute.name, "this attribute", "none");
      }
    }
    bound_ = type.op->bind(fields);
    if (!node.last_output_flag.empty() &&
        bound_->attributes().find(node.last_output_flag)->second.front() == 0) {
      --output_count_;
    }
    const auto stated = attributes.find(node.type_attribute);
    if (!node.type_attribute.empty() && stated != attributes.end()) {
      stated_type_ = type_from_id(node.type_attribute, stated->second);
    }
  });
}

Attributes BoundNode::attributes() const {
  const Attributes fields = bound_->attributes();
  Attributes spelled;
  for (const NodeAttribute& attribute : type_->node->attributes) {
    spelled.emplace(attribute.name, fields.find(attribute.field)->second);
  }
  if (stated_type_ != DType::kNone) {
    spelled.emplace(type_->node->type_attribute,
                    AttributeValue{std::ranges::find(kTypeIds, stated_type_, &TypeId::type)->id});
  }
  return spelled;
}

bool BoundNode::accepts_prefix(std::span<const DType> inputs) const {
  const Signature& signature = type_->signature;
  if (inputs.size() > signature.inputs.size() && !signature.repeats()) return false;
  return std::ranges::any_of(signature.type_combinations(), [&](const std::vector<DType>& types) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] != types[std::min(i, types.size() - 1)]) return false;
    }
    return stated_type_ == DType::kNone || stated_type_ == types.front();
  });
}

void BoundNode::check_types(std::span<const DType> inputs) const {
  type_->signature.check_inputs(inputs);
  if (stated_type_ != DType::kNone && inputs.front() != stated_type_) {
    reject(type_->node->type_attribute, text("the input's type, ", name_of(inputs.front())),
           name_of(stated_type_));
  }
}

std::vector<Input> BoundNode::operator_inputs(std::span<const Input> inputs) const {
  std::vector<DType> types(inputs.size());
  std::ranges::transform(inputs, types.begin(), &Input::dtype);
  check_types(types);
  return in_operator_order(inputs);
}

std::vector<DType> BoundNode::declared_output_types(std::span<const DType> inputs) const {
  return as_node([&] {
    const Signature& signature = type_->signature;
    signature.check_count(inputs.size());
    std::vector<DType> types(inputs.begin(), inputs.end());
    for (std::size_t i = 0; i < types.size(); ++i) {
      const std::vector<DType> possible = signature.possible_types(i);
      if (std::ranges::count(possible, types[i]) == 0) types[i] = possible.front();
    }
    std::vector<DType> outputs(output_count_);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Port& port = signature.outputs[i];
      outputs[i] = port.chosen_by.empty() ? signature.output_type(i, types) : bound_->chosen_type(port);
    }
    return outputs;
  });
}

std::vector<DType> BoundNode::output_types(std::span<const DType> inputs) const {
  return as_node([&] {
    check_types(inputs);
    return first(bound_->output_types(in_operator_order(inputs)), output_count_);
  });
}

std::vector<SymbolicShape> BoundNode::output_shapes(InputShapes inputs) const {
  return as_node([&] { return first(bound_->output_shapes(in_operator_order(inputs)), output_count_); });
}

std::vector<Output> BoundNode::describe_outputs(std::span<const Input> inputs) const {
  return as_node([&] { return first(bound_->describe_outputs(operator_inputs(inputs)), output_count_); });
}

std::size_t BoundNode::workspace_size(std::span<const Input> inputs, Device device) const {
  return as_node([&] { return bound_->workspace_size(operator_inputs(inputs), device); });
}

WorkspaceSizes BoundNode::workspace_up_to(std::span<const Input> bounds, Device device) const {
  return as_node([&] { return bound_->workspace_up_to(operator_inputs(bounds), device); });
}

void BoundNode::run(std::span<const Input> inputs, std::span<const Output> outputs,
                    const Context& context) const {
  as_node([&] { bound_->run(operator_inputs(inputs), outputs, Call{context}); });
}

}  // namespace perceptops
