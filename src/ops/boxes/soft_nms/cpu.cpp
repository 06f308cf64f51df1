#include <algorithm>
#include <utility>

#include "core/workspace.h"
#include "cpu/team.h"
#include "ops/boxes/soft_nms/cpu_kernels.h"

// One pass over an image's boxes, a vector at a time, lowers their scores and finds the next to take. The
// boxes that are gone are swept out once they are many.
namespace perceptops::soft_nms {
namespace {

constexpr std::int64_t kArrays = 5;  // four corners and the scores
constexpr std::int64_t kInPlayPerGone = 8;

struct Scratch {
  Scratch(const Problem& problem, Workspace& workspace)
      : room(ceil_div<std::int64_t>(problem.p.anchor_count, cpu::kMaxLanes) * cpu::kMaxLanes),
        values(workspace.take<double>(problem.p.batch * room * kArrays)),
        boxes(workspace.take<std::int32_t>(problem.p.batch * room)) {}

  template <class T>
  [[nodiscard]] Pool<T> pool_of(std::int64_t image) const {
    T* first = static_cast<T*>(values) + image * room * kArrays;
    std::fill_n(first, room * kArrays, T{});
    return {
        {first, first + room, first + 2 * room, first + 3 * room}, first + 4 * room, boxes + image * room, 0};
  }

  std::int64_t room;
  void* values;
  std::int32_t* boxes;
};

template <class T>
Corners<T> corners_at(const Pool<T>& pool, std::int64_t place) {
  return {pool.corners.x1[place], pool.corners.y1[place], pool.corners.x2[place], pool.corners.y2[place]};
}

template <class T>
void append(Pool<T>& pool, std::int32_t box, const Corners<T>& corners, T score) {
  const std::int64_t place = pool.size++;
  pool.corners.x1[place] = corners.x1;
  pool.corners.y1[place] = corners.y1;
  pool.corners.x2[place] = corners.x2;
  pool.corners.y2[place] = corners.y2;
  pool.scores[place] = score;
  pool.boxes[place] = box;
}

template <class T>
void sweep(Pool<T>& pool, const Settings<T>& settings) {
  const std::int64_t before = std::exchange(pool.size, 0);
  for (std::int64_t place = 0; place < before; ++place) {
    if (pool.scores[place] >= settings.least_score)
      append(pool, pool.boxes[place], corners_at(pool, place), pool.scores[place]);
  }
  std::fill(pool.scores + pool.size, pool.scores + ceil_div(pool.size, cpu::kMaxLanes) * cpu::kMaxLanes,
            settings.gone);
}

template <class T>
void suppress(const Problem& problem, const Scratch& scratch, std::int64_t image, Lower<T> lower) {
  const nms::Problem& p = problem.p;
  const Settings<T> settings(problem.op);
  Pool<T> pool = scratch.pool_of<T>(image);
  for (std::int32_t box = 0; box < p.anchor_count; ++box)
    append(pool, box, load_corners<T>(p, image, box), load_score<T>(p, image, box));
  sweep(pool, settings);

  std::int32_t count = 0;
  Best best{std::max_element(pool.scores, pool.scores + pool.size) - pool.scores, pool.size};
  while (best.in_play > 0) {
    const Corners<T> taken = corners_at(pool, best.place);
    write_taken(p, image, count++, pool.boxes[best.place], taken,
                std::exchange(pool.scores[best.place], settings.gone));
    if (pool.size - best.in_play > std::max<std::int64_t>(best.in_play / kInPlayPerGone, cpu::kMaxLanes))
      sweep(pool, settings);
    best = lower(pool, taken, settings);
  }
  nms::write_count(p, image, count);
  nms::write_padding(p, image, count);
}

void run(const Problem& problem, const Call& call) {
  const auto kernels = cpu::kernels_for<CpuKernels>(call.choice);
  Workspace workspace(call.context);
  const Scratch scratch(problem, workspace);
  const cpu::Team team(call.context, problem.p.batch * scratch.room * scratch.room / 4, problem.p.batch);
  team.parallel_for(problem.p.batch, [&](std::int64_t image, int /*member*/) {
    if (problem.is_wide()) return suppress(problem, scratch, image, kernels.lower_doubles);
    suppress(problem, scratch, image, kernels.lower_floats);
  });
}

}  // namespace

const Backend<Problem> kCpuBackend{.kernels = {}, .workspace_size = size_of_scratch<Scratch>, .run = run};

}  // namespace perceptops::soft_nms
