#include "conformance/neighbours.h"

#include <gtest/gtest.h>

#include "core/devices.h"

namespace perceptops::test {
namespace {

TEST(conformance, cuda_neighbours_expose_a_kernel_that_does_not_wait) {
  if (!is_available(Device::kCuda)) GTEST_SKIP() << why_no_cuda();
  if constexpr (kBuiltWithCuda) {
    const Stream stream(Device::kCuda);
    const Memory memory(Device::kCuda, 2);
    const Region input{memory.data(), 1};
    const Region output{memory.data() + 1, 1};
    stream.fill(input.data, 1, 1);
    if (!copy_without_waiting(stream, output, input.data)) GTEST_SKIP() << "this GPU starts no kernel early";

    const auto result_of = [&](const std::function<void()>& enqueue) {
      run_between_neighbours(stream, {.inputs = {input}, .outputs = {output}}, enqueue);
      std::byte result{};
      stream.copy(&result, output.data, 1);
      stream.wait();
      return static_cast<int>(result);
    };
    EXPECT_EQ(result_of([&] { stream.copy(output.data, input.data, 1); }), 1);
    EXPECT_NE(result_of([&] { copy_without_waiting(stream, output, input.data); }), 1);
  }
}

}  // namespace
}  // namespace perceptops::test
