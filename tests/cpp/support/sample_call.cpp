#include "support/sample_call.h"

#include <algorithm>
#include <stdexcept>

#include "support/suite.h"

namespace perceptops::test {
namespace {

SampleCall sample_for(const Operator& op, std::string_view node, const Extents& extent) {
  const auto suite = std::ranges::find(suites(), op.name, &Suite::op);
  if (suite == suites().end()) throw std::logic_error(text(op.name, " needs a file in tests/cpp/cases"));
  const auto [attributes, shapes] =
      suite->sample({extent(), extent(), extent(), extent(), extent(), extent(), extent(), node});
  SampleCall call{attributes, {}};
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    call.inputs.push_back({nullptr, op.signature.possible_types(i).front(), shapes[i]});
  }
  return call;
}

}  // namespace

SampleCall sample_call(const Operator& op, const Extents& extent) { return sample_for(op, "", extent); }

SampleCall sample_call(const ResolvedNode& type, const Extents& extent) {
  const SampleCall plain = sample_for(*type.op, type.node->name, extent);
  const Attributes fields = type.op->bind(plain.attributes)->attributes();
  SampleCall call;
  for (const NodeAttribute& attribute : type.node->attributes) {
    call.attributes.emplace(attribute.name, fields.find(attribute.field)->second);
  }
  for (const std::size_t position : type.positions) {
    if (position < plain.inputs.size()) call.inputs.push_back(plain.inputs[position]);
  }
  if (type.signature.repeats()) call.inputs = plain.inputs;
  return call;
}

}  // namespace perceptops::test
