#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <iostream>

#include "conformance/checks.h"
#include "conformance/staged_call.h"

namespace perceptops::test {
namespace {

constexpr Index kElements = (Index{1} << 31) + (Index{1} << 27);
constexpr Index kCopiesRead = 24;

Input repeated(Input tensor, int axis, Index copies) {
  if (axis != kOnce) tensor.shape[axis] *= copies;
  return tensor;
}

/// Fills `total` bytes with copies of `unit`, doubling them.
void tile(const Stream& stream, std::byte* target, const Bytes& unit, std::size_t total) {
  stream.copy(target, unit.data(), unit.size());
  for (std::size_t done = unit.size(); done < total; done *= 2) {
    stream.copy(target + done, target, std::min(done, total - done));
  }
}

void check_copies(const Stream& stream, const Output& output, const Output& unit, const Expected& expected) {
  const auto copies = static_cast<Index>(output.bytes() / unit.bytes());
  Array part(unit.dtype, unit.shape);
  for (Index step = 0; step <= std::min(kCopiesRead, copies - 1); ++step) {
    const Index copy = (copies - 1) - (copies - 1) * step / kCopiesRead;
    stream.copy(part.bytes.data(), static_cast<std::byte*>(output.data) + copy * unit.bytes(), unit.bytes());
    stream.wait();
    ASSERT_EQ(expected.mismatch(part), "") << "in copy " << copy << " of " << copies;
  }
}

void check(const Suite& suite, HugeCase huge, Device device) {
  const auto bound = find_operator(suite.op).bind(huge.unit.attributes);
  const std::vector<Expected> expected = suite.reference(bound->attributes(), huge.unit.inputs);
  std::vector<Input> inputs;
  Index largest = 0;
  for (const Array& input : huge.unit.inputs) {
    inputs.push_back(input.view());
    largest = std::max(largest, input.size());
  }
  const std::vector<Output> units = bound->describe_outputs(inputs);
  for (const Output& unit : units) largest = std::max(largest, element_count(unit.shape));
  const Index copies = kElements / largest + 1;
  if (huge.adjust) huge.adjust(huge.unit, copies);
  SCOPED_TRACE(text(copies, " copies of ", describe(huge.unit)));

  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = repeated(inputs[i], huge.axes[i], copies);
  std::vector<Output> outputs;
  std::size_t workspace_bytes = 0;
  try {
    outputs = bound->describe_outputs(inputs);
    workspace_bytes = bound->workspace_size(inputs, device);
  } catch (const InvalidArgument& error) {
    EXPECT_NE(std::string_view(error.what()).find("at most"), std::string_view::npos) << error.what();
    std::cout << "refused: " << error.what() << '\n';
    return;
  }

  const Stream stream(device);
  std::deque<Buffer> buffers;
  const auto allocate = [&](std::size_t bytes) {
    return buffers.emplace_back(stream, Buffer::kGuard, bytes, Buffer::kGuard).data();
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::byte* data = allocate(inputs[i].bytes());
    tile(stream, data, huge.unit.inputs[i].bytes, inputs[i].bytes());
    inputs[i].data = data;
  }
  for (Output& output : outputs) {
    output.data = allocate(output.bytes());
    buffers.back().fill(0xFF);
  }
  void* workspace = allocate(workspace_bytes);
  buffers.back().fill(0xFF);
  bound->run(inputs, outputs, Call{{device, stream.handle(), workspace, workspace_bytes}});
  stream.wait();
  for (const Buffer& buffer : buffers) buffer.check_guards("a tensor or the workspace");
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    SCOPED_TRACE(bound->op().signature.outputs[i].name);
    check_copies(stream, outputs[i], units[i], expected[i]);
  }
}

}  // namespace

void check_huge_cases(const Suite& suite, Device device) {
  Random random(1);
  for (const HugeCase& huge : suite.huge_cases(random)) EXPECT_NO_THROW(check(suite, huge, device));
}

}  // namespace perceptops::test
