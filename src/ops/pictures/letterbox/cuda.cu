// The pictures travel in the kernels' arguments, so nothing is uploaded and a call can be captured in a
// graph.

#include <array>

#include "ops/pictures/letterbox/cuda_job.cuh"

namespace perceptops::letterbox {
namespace {

constexpr std::array kKernels{kShort, kLong};

void run(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  Workspace workspace(call.context);
  const WeightTables tables(p, workspace);
  Job job{};
  job.canvas = p.canvas;
  job.given_windows = p.given_windows;
  job.windows = p.windows;
  const auto flush = [&] {
    if (job.count == 0) return;
    if (p.resample == Resample::kOpenCv) {
      resize_as_opencv(job, launch, call.choice);
    } else {
      resize_as_pillow(job, tables, launch);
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
  for (const Input& images : p.images) {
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

const Backend<Problem> kCudaBackend{kKernels, size_of_scratch<WeightTables>, run};

}  // namespace perceptops::letterbox
