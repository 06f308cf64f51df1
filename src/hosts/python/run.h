#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/operator.h"
#include "hosts/python/bindings.h"

// Allocates a call's outputs and runs it. The short way and the long way both end here.
namespace perceptops::python {

inline constexpr int kCpu = -1;

/// The axes of length one that the operator has and the caller's arrays do not.
class MissingAxes {
 public:
  /// `batchless` has the inputs that lack their first axis. If input 0 is one, so are all the outputs.
  /// `squeezed` has the outputs that lack their last axis.
  MissingAxes(const nb::tuple& batchless, const nb::tuple& squeezed);

  /// Brings an input to the operator's form, in which dense memory has no strides.
  void complete(std::size_t position, Input& input) const;

  /// The shape in which the caller gets an output.
  [[nodiscard]] Shape trimmed(std::size_t position, const Shape& shape) const;

  [[nodiscard]] std::uint64_t bits() const { return (std::uint64_t{batchless_} << 32U) | squeezed_; }

 private:
  std::uint32_t batchless_;
  std::uint32_t squeezed_;
};

/// One of the caller's arrays that an output may be written to.
struct Target {
  nb::object array;
  Input tensor;
};

struct Request {
  MissingAxes missing;
  std::vector<Input> inputs{};
  std::vector<std::optional<Target>> targets{};  ///< Empty, or one entry for each output.
  int device = kCpu;
  Context context{};  ///< Without a workspace.
};

struct Allocation {
  nb::object array;
  void* data = nullptr;
};

/// An array library's memory, on the device of one call.
class Allocator {
 public:
  virtual ~Allocator() = default;

  /// `output` has the shape that the operator gives it, so it is yet to be trimmed.
  [[nodiscard]] virtual Allocation output(std::size_t position, const Output& output) const = 0;

  [[nodiscard]] virtual Allocation gpu_workspace(std::size_t bytes) const = 0;
};

bool is_aligned(const Input& tensor);

/// Gives the arrays that hold the outputs. They are the request's targets only if the kernels can write to
/// every one of those. Otherwise no target is touched, and the package checks them and copies.
nb::list allocate_and_run(const BoundOperator& bound, const Plan& plan, const Request& request,
                          const Allocator& allocator);

}  // namespace perceptops::python
