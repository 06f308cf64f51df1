// The pictures travel in the kernels' arguments, so nothing is uploaded and a call can be captured in a
// graph.

#include <array>

#include "ops/pictures/letterbox/cuda_job.cuh"

namespace perceptops::letterbox {
namespace {

constexpr std::array kKernels{kShort, kLong};

constexpr int kThreads = 256;
constexpr int kHalvesPerThread = 8;

struct Scratch {
  Scratch(const Problem& p, Workspace& workspace) : narrowed(p, workspace), tables(p, workspace) {}

  Narrowed narrowed;
  WeightTables tables;
};

__global__ void narrow(const Float16* halves, std::int64_t count, std::uint8_t* bytes) {
  const std::int64_t first = std::int64_t{blockIdx.x} * kThreads * kHalvesPerThread + threadIdx.x;
  cuda::await_previous_kernel();
  Float16 own[kHalvesPerThread];
#pragma unroll
  for (int n = 0; n < kHalvesPerThread; ++n) own[n] = halves[min(first + n * kThreads, count - 1)];
#pragma unroll
  for (int n = 0; n < kHalvesPerThread; ++n) {
    if (first + n * kThreads < count) bytes[first + n * kThreads] = byte_of(own[n]);
  }
}

void run(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  Workspace workspace(call.context);
  const Scratch scratch(p, workspace);
  const Narrowed& narrowed = scratch.narrowed;
  launch(narrow, {ceil_div(narrowed.count, kThreads * kHalvesPerThread), kThreads}, narrowed.halves,
         narrowed.count, narrowed.bytes);
  Job job{};
  job.canvas = p.canvas;
  job.given_windows = p.given_windows;
  job.windows = p.windows;
  const auto flush = [&] {
    if (job.count == 0) return;
    if (p.canvas.resample == Resample::kOpenCv) {
      resize_as_opencv(job, launch, call.choice);
    } else {
      resize_as_pillow(job, scratch.tables, launch);
    }
    job.first_image += job.count;
    job.count = 0;
    job.is_stack = false;
    job.stack_stride = 0;
  };
  const auto add = [&](const Picture& picture) {
    Source& source = job.sources[job.count];
    source.picture = picture;
    source.place(p.window_of(job.first_image + job.count++, picture));
  };
  for (const Input& images : narrowed.or_else(p.images)) {
    const Stack stack(images);
    if (stack.count > Job::kMaxSources && p.fixed_windows.size() <= 4) {
      flush();
      add(stack.first);
      job.count = stack.count;
      job.is_stack = true;
      job.stack_stride = stack.stride;
      flush();
      continue;
    }
    for (std::int64_t i = 0; i < stack.count; ++i) {
      add(stack[i]);
      if (job.count == Job::kMaxSources) flush();
    }
  }
  flush();
}

}  // namespace

const Backend<Problem> kCudaBackend{kKernels, size_of_scratch<Scratch>, run};

}  // namespace perceptops::letterbox
