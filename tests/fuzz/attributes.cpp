// Bends a node's attributes, types and shapes. It must be refused clearly, or else be stored faithfully,
// sized without overflow and, where it is small, run on junk to the same bytes twice.
#include <algorithm>

#include "choices.h"
#include "support/owned_call.h"
#include "support/sample_call.h"

namespace perceptops::test {
namespace {

void bend_attributes(Choices& choices, const ResolvedNode& type, Attributes& attributes) {
  for (const AttributeSpec& spec : type.attributes) {
    if (!choices.one_in(6)) continue;
    AttributeValue& value = attributes[std::string(spec.name)];
    if (value.empty() || choices.one_in(8)) value.resize(choices.below(10), 1);
    if (!value.empty()) value[choices.below(value.size())] = choices.number();
    if (choices.one_in(16)) attributes.erase(std::string(spec.name));
  }
}

void bend_inputs(Choices& choices, const ResolvedNode& type, std::vector<Input>& inputs) {
  const auto combinations = type.signature.type_combinations();
  const std::vector<DType>& types = combinations[choices.below(combinations.size())];
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Input& input = inputs[i];
    input.dtype =
        choices.one_in(32) ? static_cast<DType>(choices.below(6)) : types[std::min(i, types.size() - 1)];
    if (choices.one_in(32)) input.shape[0] = static_cast<Index>(choices.word());
    if (choices.one_in(32)) input.shape.push_back(1);
    if (!input.present()) input.shape = {};
  }
  if (choices.one_in(8)) inputs.resize(choices.below(6));
}

/// Counts an empty axis as one, since a kernel may still loop over the others.
template <class Tensor>
bool are_small(const std::vector<Tensor>& tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& tensor) {
    Index elements = 1;
    for (const Index extent : tensor.shape) elements *= std::max<Index>(extent, 1);
    return elements < 20000;
  });
}

void run_on_junk(Choices& choices, const BoundNode& bound, const std::vector<Input>& inputs) {
  OwnedCall call(bound, inputs);
  Random random(choices.word());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double junk = random.pick({0.0, 0.05, 1.0});
    Array values = inputs[i].present() ? random.any_bits(inputs[i].dtype, inputs[i].shape) : Array();
    for (Index j = 0; values.present() && j < values.size(); ++j) {
      if (!random.chance(junk)) values.set(j, random.real(0, 2));
    }
    std::ranges::copy(values.bytes, call.memory[i].begin());
  }
  bound.run(call.inputs, call.outputs, call.context);
  const std::vector<Bytes> first = call.memory;
  for (std::size_t i = inputs.size(); i < first.size(); ++i)
    std::ranges::fill(call.memory[i], std::byte{0xFF});
  bound.run(call.inputs, call.outputs, call.context);
  require(std::equal(first.begin(), first.end() - 1, call.memory.begin()),
          "the same input gives the same bytes");
}

void fuzz(Choices choices) {
  const ResolvedNode& type = all_nodes()[choices.below(all_nodes().size())];
  const bool large = choices.one_in(2);
  SampleCall call = sample_call(type, [&] {
    return large && choices.one_in(3) ? choices.beside_a_power_of_two(42)
                                      : static_cast<Index>(choices.below(7) + 4) % 7;
  });
  bend_attributes(choices, type, call.attributes);
  bend_inputs(choices, type, call.inputs);
  try {
    const BoundNode bound(type, call.attributes);
    require(BoundNode(type, bound.attributes()).attributes() == bound.attributes(),
            text(type.node->name, "'s attributes can be stored"));
    const std::vector<Output> outputs = bound.describe_outputs(call.inputs);
    for (const Device device : {Device::kCpu, Device::kCuda}) {
      require(bound.workspace_size(call.inputs, device) < std::size_t{1} << 57, "sizes do not wrap");
    }
    if (are_small(call.inputs) && are_small(outputs)) run_on_junk(choices, bound, call.inputs);
  } catch (const InvalidArgument& error) {
    const std::string_view message = error.what();
    require(message.starts_with(type.node->name) || message.ends_with("of workspace"), message);
  }
}

}  // namespace
}  // namespace perceptops::test

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  perceptops::test::fuzz({data, size});
  return 0;
}
