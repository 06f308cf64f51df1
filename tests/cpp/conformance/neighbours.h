#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "support/device.h"

// From Hopper on, a kernel may start while the one before it in the stream still runs. A host's own kernels
// do so too, so a call must behave between any two of them. These exist only in a build with CUDA.
namespace perceptops::test {

struct Region {
  std::byte* data;
  std::size_t bytes;
};

struct Footprint {
  std::vector<Region> inputs{}, outputs{}, workspace{};
};

/// Calls `enqueue` between two foreign kernels, and waits.
///
/// The first releases its dependents at once. Only much later does it write the inputs, and junk over the
/// rest. The second starts early, waits for the kernel before it, takes the outputs, and reuses the rest.
/// The outputs are left as it found them, and the inputs as they were.
void run_between_neighbours(const Stream& stream, const Footprint& footprint,
                            const std::function<void()>& enqueue);

/// A call that does not wait for the kernel before it. False if this GPU starts no kernel early.
bool copy_without_waiting(const Stream& stream, Region target, const std::byte* source);

}  // namespace perceptops::test
