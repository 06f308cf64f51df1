#include "conformance/neighbours.h"

#include "cuda/launch.cuh"

namespace perceptops::test {
namespace {

constexpr int kJunk = 0x6B;
constexpr long long kLateCycles = 400'000;  // about 200 microseconds, in which the host enqueues any call
constexpr cuda::Grid kGrid{32, 512};        // leaves most multiprocessors to the call

/// Without a source, it writes junk.
struct Write {
  Region target;
  const std::byte* source;
};

__global__ void write_one(Write write) {
  for (std::size_t i = cuda::grid_thread(); i < write.target.bytes; i += cuda::grid_threads()) {
    write.target.data[i] = write.source[i];
  }
}

__global__ void neighbour(const Write* writes, std::size_t count, long long delay) {
  cuda::await_previous_kernel();  // it also releases the next one
  for (const long long start = clock64(); clock64() - start < delay;) {
  }
  for (const Write* write = writes; write != writes + count; ++write) {
    for (std::size_t i = cuda::grid_thread(); i < write->target.bytes; i += cuda::grid_threads()) {
      write->target.data[i] = write->source != nullptr ? write->source[i] : std::byte{kJunk};
    }
  }
}

cuda::Launcher launcher_on(const Stream& stream) {
  Call call;
  call.context.stream = stream.handle();
  return cuda::Launcher(call);
}

}  // namespace

void run_between_neighbours(const Stream& stream, const Footprint& footprint,
                            const std::function<void()>& enqueue) {
  std::size_t total = 0;
  for (const auto* regions : {&footprint.inputs, &footprint.outputs}) {
    for (const Region& region : *regions) total += region.bytes;
  }
  const Memory copies(Device::kCuda, total);
  std::byte* copy = copies.data();
  std::vector<Write> before, after, restored;
  for (const Region& output : footprint.outputs) {
    before.push_back({output, nullptr});
    after.push_back({{copy, output.bytes}, output.data});
    restored.push_back({output, copy});
    copy += output.bytes;
  }
  for (const Region& input : footprint.inputs) {
    stream.copy(copy, input.data, input.bytes);
    stream.fill(input.data, kJunk, input.bytes);
    before.push_back({input, copy});
    after.push_back({input, nullptr});
    restored.push_back({input, copy});
    copy += input.bytes;
  }
  for (const Region& workspace : footprint.workspace) {
    before.push_back({workspace, nullptr});
    after.push_back({workspace, nullptr});
  }

  // A copy between the kernels would keep them apart.
  const std::size_t list_bytes = before.size() * sizeof(Write);
  const Memory lists(Device::kCuda, 2 * list_bytes);
  stream.copy(lists.data(), reinterpret_cast<const std::byte*>(before.data()), list_bytes);
  stream.copy(lists.data() + list_bytes, reinterpret_cast<const std::byte*>(after.data()), list_bytes);
  stream.wait();

  const auto* writes = reinterpret_cast<const Write*>(lists.data());
  const cuda::Launcher launch = launcher_on(stream);
  launch(neighbour, kGrid, writes, before.size(), kLateCycles);
  enqueue();
  launch(neighbour, kGrid, writes + before.size(), after.size(), 0);
  for (const Write& write : restored) stream.copy(write.target.data, write.source, write.target.bytes);
  stream.wait();
}

bool copy_without_waiting(const Stream& stream, Region target, const std::byte* source) {
  const cuda::Launcher launch = launcher_on(stream);
  launch(write_one, kGrid, Write{target, source});
  return launch.hopper();
}

}  // namespace perceptops::test
