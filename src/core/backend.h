#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "perceptops/context.h"

namespace perceptops {

/// Lets tests and benchmarks overrule the library. Results never depend on it, beyond the rounding of sums.
struct KernelChoice {
  static constexpr std::string_view kPortable = "portable";

  /// One of the backend's kernels. It is taken wherever it can serve the shape, however slowly.
  std::string_view kernel{};

  /// kPortable keeps to what every CPU or GPU has. A CPU also takes the other names in cpu/isa.h.
  std::string_view instruction_set{};
};

/// What a kernel gets besides its problem.
struct Call {
  Context context{};
  KernelChoice choice{};

  /// The output whose port is `mostly_zero` holds zeros already, so a kernel may leave its padding untouched.
  bool zeroed = false;
};

/// An operator's code for one device. A Problem holds sizes, attributes and pointers that are already valid.
template <class Problem>
struct Backend {
  /// The names that KernelChoice::kernel can force; empty where there is nothing to choose.
  std::span<const std::string_view> kernels;

  /// The minimum, which engines may have reserved: a release never raises it for a call that the one before
  /// could make. It reads no pointer and never shrinks when a size grows. Null for no workspace.
  std::size_t (*workspace_size)(const Problem&);

  /// Never called when all outputs are empty.
  void (*run)(const Problem&, const Call&);

  /// What the fastest kernels want, if that is more. run() then chooses by Context::workspace_bytes.
  std::size_t (*preferred_workspace_size)(const Problem&) = nullptr;

  /// Only where an output's size depends on the data. It runs first, on a problem without outputs, and gives
  /// the extent that the shape rule calls Dim::counted(). run() then finds the workspace as this left it.
  std::int64_t (*count)(const Problem&, const Call&) = nullptr;
};

}  // namespace perceptops
