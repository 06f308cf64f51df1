// Damages the plugin fields of a node, or those that an engine stores. They must be refused clearly, or else
// make a node that is stored and read back unchanged.
#include <algorithm>
#include <cstring>

#include "choices.h"
#include "hosts/tensorrt/fields.h"
#include "support/sample_call.h"

namespace perceptops::test {
namespace {

namespace trt = tensorrt::trt;

std::size_t bytes_in(trt::PluginFieldType type, std::int32_t length) {
  using enum trt::PluginFieldType;
  if (length < 0 || length > 1 << 20) return 0;  // refused before the data is read
  if (type == kFLOAT64 || type == kINT64) return length * 8;
  if (type == kFLOAT32 || type == kINT32) return length * 4;
  return type == kFLOAT16 || type == kBF16 || type == kINT16 ? length * 2 : length;
}

/// The data is exactly as long as the field says, and not aligned.
struct OwnedField {
  std::string name;
  trt::PluginFieldType type;
  std::int32_t length;
  Bytes padded;

  void damage(Choices& choices) {
    if (choices.one_in(6)) type = static_cast<trt::PluginFieldType>(choices.below(16));
    if (choices.one_in(4))
      length = choices.one_in(4) ? static_cast<std::int32_t>(choices.word()) : choices.byte() % 40;
    padded.resize(1 + bytes_in(type, length));
    padded.shrink_to_fit();
    for (std::size_t flips = choices.below(4); flips > 0; --flips) {
      padded[choices.below(padded.size())] = std::byte{choices.byte()};
    }
  }
};

std::vector<OwnedField> stored_fields(const tensorrt::PluginState& state) {
  tensorrt::FieldList list;
  tensorrt::write_stored_fields(state, list);
  std::vector<OwnedField> fields;
  for (const trt::PluginField& field : std::span(list.collection()->fields, list.collection()->nbFields)) {
    Bytes padded(1 + bytes_in(field.type, field.length));
    std::memcpy(&padded[1], field.data, padded.size() - 1);
    fields.push_back({field.name, field.type, field.length, padded});
  }
  return fields;
}

void fuzz_fields(Choices choices) {
  const ResolvedNode& type = all_nodes()[choices.below(all_nodes().size())];
  const SampleCall call = sample_call(type);
  const bool from_engine = !choices.one_in(3);
  std::vector<OwnedField> owned =
      stored_fields({BoundNode(type, call.attributes), {{std::size_t{1} << 40, call.inputs}}});
  std::vector<trt::PluginField> fields;
  for (OwnedField& field : owned) {
    if (!from_engine) field.name.erase(0, field.name.find('.') + 1);
    if (choices.one_in(&field == &owned.back() ? 2 : 8)) field.damage(choices);
    const char* name = choices.one_in(64) ? nullptr : field.name.c_str();
    const void* data = choices.one_in(64) ? nullptr : field.padded.data() + 1;
    for (int copies = choices.one_in(16) ? choices.byte() % 3 : 1; copies > 0; --copies) {
      fields.push_back({name, data, field.type, field.length});
    }
  }
  const trt::PluginFieldCollection collection{
      choices.one_in(64) ? -1 : static_cast<std::int32_t>(fields.size()),
      choices.one_in(64) ? nullptr : fields.data()};
  std::optional<tensorrt::PluginState> state;
  try {
    state = (from_engine ? tensorrt::read_stored_fields : tensorrt::read_node_fields)(type, &collection);
  } catch (const InvalidArgument& error) {
    const std::string_view message = error.what();
    require(message.starts_with(type.node->name) || message.ends_with("of workspace"), message);
    return;
  }
  tensorrt::FieldList list;
  tensorrt::write_stored_fields(*state, list);
  require(tensorrt::read_stored_fields(type, list.collection()).node.attributes() == state->node.attributes(),
          "what is stored reads back unchanged");
}

}  // namespace
}  // namespace perceptops::test

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  perceptops::test::fuzz_fields({data, size});
  return 0;
}
