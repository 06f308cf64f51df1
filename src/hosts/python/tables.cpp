#include <algorithm>

#include "core/bound_node.h"
#include "hosts/onnxruntime/domains.h"
#include "hosts/python/attributes.h"
#include "hosts/python/bindings.h"

// The tables of operators and nodes, as plain Python objects.
namespace perceptops::python {
namespace {

using namespace nb::literals;

nb::object record_type() { return nb::module_::import_("types").attr("SimpleNamespace"); }

nb::object port_record(const Port& port) {
  return record_type()("name"_a = to_str(port.name),
                       "types"_a = to_tuple(port.types, [](DType type) { return to_str(name_of(type)); }),
                       "like"_a = port.like == Port::kUnrelated ? nb::none() : nb::cast(port.like),
                       "optional"_a = port.presence == Presence::kOptional,
                       "repeated"_a = port.presence == Presence::kRepeated, "strided"_a = port.strided,
                       "added"_a = port.added, "replaces"_a = to_tuple(port.replaces, to_str));
}

const char* kind_name(AttributeKind kind) {
  if (kind == AttributeKind::kFlag) return "bool";
  if (kind == AttributeKind::kChoice) return "str";
  return kind == AttributeKind::kInt32 ? "int" : "float";
}

nb::object attribute_record(const AttributeSpec& spec) {
  return record_type()("name"_a = to_str(spec.name), "kind"_a = kind_name(spec.kind),
                       "length"_a = spec.length, "added"_a = spec.added,
                       "choices"_a = to_tuple(spec.choices, to_str));
}

nb::object operator_record(const Operator* op) {
  const auto field = [&](const AttributeSpec& spec) {
    nb::object record = attribute_record(spec);
    record.attr("default") = value_to_python(spec, op->defaults.find(spec.name)->second);
    return record;
  };
  return record_type()("name"_a = to_str(op->name), "inputs"_a = to_tuple(op->signature.inputs, port_record),
                       "outputs"_a = to_tuple(op->signature.outputs, port_record),
                       "attributes"_a = to_tuple(op->attributes, field), "internal"_a = op->internal,
                       "counted"_a = op->counted);
}

nb::object node_record(const ResolvedNode& type) {
  const Node& node = *type.node;
  const auto node_attribute = [&](const AttributeSpec& spec) {
    const auto found = std::ranges::find(node.attributes, spec.name, &NodeAttribute::name);
    const bool states_type = found == node.attributes.end();
    nb::object record = attribute_record(spec);
    record.attr("field") = states_type ? nb::none() : nb::object(to_str(found->field));
    record.attr("optional") = states_type || found->presence == Presence::kOptional;
    return record;
  };
  nb::dict defaults;
  for (const AttributeSpec& spec : type.op->attributes) {
    const Attributes& values = node.presets.contains(spec.name) ? node.presets : type.op->defaults;
    defaults[to_str(spec.name)] = value_to_python(spec, values.find(spec.name)->second);
  }
  return record_type()("name"_a = to_str(node.name), "versions"_a = to_tuple(node.versions, to_str),
                       "operator"_a = to_str(type.op->name),
                       "inputs"_a = to_tuple(type.signature.inputs, port_record),
                       "outputs"_a = to_tuple(type.signature.outputs, port_record),
                       "attributes"_a = to_tuple(type.attributes, node_attribute), "defaults"_a = defaults);
}

}  // namespace

void bind_tables(nb::module_& module) {
  module.def("operators", [] { return to_tuple(operators(), operator_record); });
  module.def("nodes", [] { return to_tuple(all_nodes(), node_record); });
  module.def("onnx_domains", [] { return to_tuple(onnxruntime::kDomains, to_str); });
}

}  // namespace perceptops::python
