#include "conformance/staged_call.h"

#include <cstring>
#include <numeric>
#include <stdexcept>

namespace perceptops::test {
namespace {

/// As data, it is a huge number or a NaN, so a read past an input shows in the result.
constexpr std::byte kGuardValue{0x7E};

std::size_t offset_for(Placement placement, std::size_t element, Random& random) {
  if (placement == Placement::kMixed) return element * random.pick({0, 0, 0, 0, 1, 2, 3, 4, 8});
  return placement == Placement::kAligned ? 0 : element;
}

/// The axes in any order, with gaps between some of them.
Shape random_strides(const Shape& shape, Random& random) {
  std::vector<int> axes(static_cast<std::size_t>(shape.rank()));
  std::iota(axes.begin(), axes.end(), 0);
  Shape strides = shape;
  for (Index step = 1; !axes.empty();) {
    const auto axis = axes.begin() + (random.integer(0, static_cast<int>(axes.size()) - 1));
    strides[*axis] = step;
    step = step * std::max<Index>(shape[*axis], 1) + random.pick({0, 0, 1, 4});
    axes.erase(axis);
  }
  return strides;
}

Bytes lay_out(const Array& dense, const Shape& strides) {
  const std::size_t element = size_of(dense.dtype);
  Bytes bytes;
  for (Index i = dense.size() - 1; i >= 0; --i) {
    Index offset = 0;
    Index rest = i;
    for (int axis = strides.rank() - 1; axis >= 0; rest /= dense.shape[axis--]) {
      offset += rest % dense.shape[axis] * strides[axis];
    }
    if (bytes.empty()) bytes.assign(static_cast<std::size_t>(offset + 1) * element, kGuardValue);
    std::memcpy(&bytes[static_cast<std::size_t>(offset) * element],
                &dense.bytes[static_cast<std::size_t>(i) * element], element);
  }
  return bytes;
}

std::size_t workspace_for(Placement placement, WorkspaceSizes sizes, Random& random) {
  if (placement == Placement::kAligned) return sizes.preferred;
  if (placement == Placement::kByElement) return sizes.minimum;
  return sizes.minimum + ((sizes.preferred - sizes.minimum) * random.pick({0, 0, 1, 2}) / 2);
}

}  // namespace

Buffer::Buffer(const Stream& stream, std::size_t before, std::size_t bytes, std::size_t after)
    : stream_(stream),
      before_(before),
      bytes_(bytes),
      after_(after),
      memory_(stream.device(), before + bytes + after) {
  stream.fill(memory_.data(), static_cast<int>(kGuardValue), before);
  stream.fill(data() + bytes, static_cast<int>(kGuardValue), after);
}

void Buffer::check_guards(std::string_view name, const std::byte* front, const std::byte* back) const {
  for (std::size_t i = 0; i < before_; ++i) {
    if (front[i] == kGuardValue) continue;
    throw std::runtime_error(text("wrote ", before_ - i, " bytes before ", name));
  }
  for (std::size_t i = 0; i < after_; ++i) {
    if (back[i] == kGuardValue) continue;
    throw std::runtime_error(text("wrote byte ", bytes_ + i, " of ", name, ", which has ", bytes_));
  }
}

void Buffer::check_guards(std::string_view name) const {
  Bytes guards(before_ + after_);
  stream_.copy(guards.data(), memory_.data(), before_);
  stream_.copy(guards.data() + before_, data() + bytes_, after_);
  stream_.wait();
  check_guards(name, guards.data(), guards.data() + before_);
}

Bytes Buffer::read(std::string_view name) const {
  Bytes all(before_ + bytes_ + after_);
  stream_.copy(all.data(), memory_.data(), all.size());
  stream_.wait();
  check_guards(name, all.data(), all.data() + before_ + bytes_);
  all.resize(before_ + bytes_);
  all.erase(all.begin(), all.begin() + static_cast<Index>(before_));
  return all;
}

StagedCall::StagedCall(const BoundOperator& bound, const Case& source, const Stream& stream,
                       Placement placement, Random random)
    : bound_(bound), source_(source), stream_(stream) {
  // Inputs mostly end with their allocation, where a sanitizer stands guard.
  const std::size_t input_guard = placement == Placement::kMixed ? Buffer::kGuard : 0;
  for (std::size_t i = 0; i < source.inputs.size(); ++i) {
    const Array& input = source.inputs[i];
    Shape strides = i < source.strides.size() ? source.strides[i] : Shape{};
    if (placement == Placement::kMixed && bound.op().signature.input_at(i).strided && random.chance(0.5)) {
      strides = random_strides(input.shape, random);
    }
    laid_out_.push_back(strides.rank() > 0 ? lay_out(input, strides) : Bytes{});
    const Bytes& bytes = strides.rank() > 0 ? laid_out_.back() : input.bytes;
    const std::size_t before = input_guard + offset_for(placement, size_of(input.dtype), random);
    const Buffer& buffer = input_buffers_.emplace_back(stream, before, bytes.size(), input_guard);
    stream.copy(buffer.data(), bytes.data(), bytes.size());
    inputs_.push_back({input.present() ? buffer.data() : nullptr, input.dtype, input.shape, strides});
  }
  workspace_bytes_ = workspace_for(placement, bound.plan(inputs_, stream.device()).workspace, random);
  workspace_.emplace_back(stream, Buffer::kGuard + offset_for(placement, 1, random), workspace_bytes_,
                          Buffer::kGuard);
  outputs_ = bound.op().counted ? bound.count(inputs_, placed({})) : bound.describe_outputs(inputs_);
  if (placement == Placement::kMixed && bound.op().signature.outputs.back().presence == Presence::kOptional) {
    outputs_.pop_back();
  }
  for (Output& output : outputs_) {
    const std::size_t before = Buffer::kGuard + offset_for(placement, size_of(output.dtype), random);
    output.data = output_buffers_.emplace_back(stream, before, output.bytes(), Buffer::kGuard).data();
    if (placement == Placement::kAligned && output.bytes() == 0) output.data = nullptr;
  }
}

void StagedCall::soil_outputs(int value) const {
  for (const Buffer& buffer : output_buffers_) buffer.fill(value);
}

Footprint StagedCall::footprint() const {
  Footprint footprint{.workspace = {workspace_.front().region()}};
  for (const Buffer& buffer : input_buffers_) footprint.inputs.push_back(buffer.region());
  for (const Buffer& buffer : output_buffers_) footprint.outputs.push_back(buffer.region());
  return footprint;
}

Call StagedCall::placed(Call call) const {
  call.context.device = stream_.device();
  call.context.stream = stream_.handle();
  call.context.workspace = workspace_bytes_ > 0 ? workspace_.front().data() : nullptr;
  call.context.workspace_bytes = workspace_bytes_;
  return call;
}

void StagedCall::enqueue(const Call& call) const {
  if (!bound_.op().counted) {
    bound_.run(inputs_, outputs_, placed(call));
    return;
  }
  const std::vector<Output> counted = bound_.count(inputs_, placed(call));
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (counted[i].shape == outputs_[i].shape) continue;
    throw std::runtime_error(
        text("counted ", list_text(counted[i].shape), " after ", list_text(outputs_[i].shape)));
  }
  bound_.run_planned(inputs_, outputs_, placed(call));
}

std::vector<Array> StagedCall::results() const {
  stream_.wait();
  if (workspace_bytes_ > 0) workspace_.front().check_guards("the workspace");
  std::vector<Array> arrays(outputs_.size());
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    arrays[i].dtype = outputs_[i].dtype;
    arrays[i].shape = outputs_[i].shape;
    arrays[i].bytes = output_buffers_[i].read(bound_.op().signature.outputs[i].name);
  }
  return arrays;
}

void StagedCall::check_inputs() const {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const std::string_view name = bound_.op().signature.input_at(i).name;
    const Bytes bytes = input_buffers_[i].read(name);
    const Bytes& before = inputs_[i].strides.rank() > 0 ? laid_out_[i] : source_.inputs[i].bytes;
    if (!bytes.empty() && std::memcmp(bytes.data(), before.data(), bytes.size()) != 0) {
      throw std::runtime_error(text("wrote to the input ", name));
    }
  }
}

std::string describe(const Case& source) {
  constexpr std::size_t kMostShown = 6;
  std::string description;
  for (const auto& [name, value] : source.attributes) {
    if (value.size() > kMostShown) continue;
    description += text(name, "=", value.size() == 1 ? text(value[0]) : list_text(value), " ");
  }
  for (std::size_t i = 0; i < std::min(source.inputs.size(), kMostShown); ++i) {
    const Array& input = source.inputs[i];
    if (input.present()) description += text(name_of(input.dtype), list_text(input.shape), " ");
  }
  for (const Shape& strides : source.strides) description += text("strides ", list_text(strides), " ");
  return description + source.note;
}

}  // namespace perceptops::test
