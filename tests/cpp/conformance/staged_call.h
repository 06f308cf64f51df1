#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "conformance/neighbours.h"
#include "core/operator.h"
#include "support/device.h"
#include "support/suite.h"

namespace perceptops::test {

enum class Placement : std::uint8_t {
  kAligned,    ///< To 256 bytes, with the preferred workspace. Empty tensors are null.
  kByElement,  ///< One element past that. The workspace is one byte past it, and the minimum.
  kMixed,      ///< Each tensor in its own way, strided if it may be, and without the optional outputs.
};

/// Bytes between guards.
class Buffer {
 public:
  static constexpr std::size_t kGuard = 2 * Memory::kAlignment;

  Buffer(const Stream& stream, std::size_t before, std::size_t bytes, std::size_t after);

  [[nodiscard]] std::byte* data() const { return memory_.data() + before_; }
  [[nodiscard]] Region region() const { return {data(), bytes_}; }
  void fill(int value) const { stream_.fill(data(), value, bytes_); }

  /// These two throw if a guard has changed.
  void check_guards(std::string_view name) const;
  [[nodiscard]] Bytes read(std::string_view name) const;

 private:
  void check_guards(std::string_view name, const std::byte* front, const std::byte* back) const;

  const Stream& stream_;
  std::size_t before_, bytes_, after_;
  Memory memory_;
};

/// A case laid out in a device's memory.
class StagedCall {
 public:
  StagedCall(const BoundOperator& bound, const Case& source, const Stream& stream, Placement placement,
             Random random);

  void soil_outputs(int value) const;
  void soil_workspace(int value) const { workspace_.front().fill(value); }

  [[nodiscard]] Footprint footprint() const;

  /// The device, the stream and the workspace of the call's context are filled in.
  void enqueue(const Call& call) const;

  /// Waits, checks the guards, and gives the outputs.
  [[nodiscard]] std::vector<Array> results() const;

  /// Throws if an input has been written to.
  void check_inputs() const;

 private:
  [[nodiscard]] Call placed(Call call) const;

  const BoundOperator& bound_;
  const Case& source_;
  const Stream& stream_;
  std::deque<Buffer> input_buffers_, output_buffers_, workspace_;
  std::vector<Bytes> laid_out_;  ///< Only of the strided inputs.
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::size_t workspace_bytes_;
};

/// Such as "k=5 float32[2,300] ties".
std::string describe(const Case& source);

}  // namespace perceptops::test
