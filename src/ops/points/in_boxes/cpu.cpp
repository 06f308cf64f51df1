#include <algorithm>
#include <limits>

#include "core/workspace.h"
#include "cpu/team.h"
#include "ops/points/in_boxes/cpu_kernels.h"

// The boxes are made ready once. A tile of points then meets each box in turn, a vector at a time. A scan's
// points come in the order of the sweep, so most boxes miss a whole tile.
namespace perceptops::points_in_boxes {
namespace {

constexpr std::int64_t kNanosecondsPerBox = 50;
constexpr std::int64_t kNanosecondsPerPoint = 2;
constexpr std::int64_t kPairsPerNanosecond = 8;

struct Scratch {
  Scratch(const Problem& p, Workspace& workspace)
      : hulls(workspace.take<Hull>(p.batch * p.boxes.count)),
        solids(workspace.take<Solid>(p.batch * p.boxes.count)) {}

  Hull* hulls;
  Solid* solids;
};

void test_tile(const Problem& p, const Scratch& scratch, const CpuKernels& kernels, std::int64_t cloud,
               std::int64_t first) {
  const std::int64_t points = p.points.count;
  const std::int64_t boxes = p.boxes.count;
  const std::int64_t count = std::min<std::int64_t>(points - first, Tile::kPoints);
  // NOLINTBEGIN(*-member-init): what is read of them is written first
  Tile tile;
  std::array<Point, Tile::kPoints> exact;
  std::array<std::int32_t, Tile::kPoints> places;
  // NOLINTEND(*-member-init)
  for (std::int64_t place = 0; place < count; ++place) {
    exact[place] = load_point(p, cloud, first + place);
    tile.x[place] = static_cast<float>(exact[place].x);
    tile.y[place] = static_cast<float>(exact[place].y);
  }
  std::fill(tile.x.begin() + count, tile.x.end(), std::numeric_limits<float>::quiet_NaN());
  std::fill(tile.y.begin() + count, tile.y.end(), std::numeric_limits<float>::quiet_NaN());
  const Hull bounds = kernels.hull_of(tile);

  const Result result = p.op.result;
  const std::int64_t point_step = result == Result::kByPoint ? boxes : 1;
  std::int32_t* start = p.output + (cloud * points + first) * point_step;
  if (result != Result::kByBox) std::fill_n(start, count * point_step, result == Result::kFirst ? -1 : 0);
  for (std::int64_t box = 0; box < boxes; ++box) {
    const std::int64_t row = cloud * boxes + box;
    if (result == Result::kByBox) start = p.output + row * points + first;
    if (result == Result::kByBox) std::fill_n(start, count, 0);
    const Hull& hull = scratch.hulls[row];
    if (hull.x1 > bounds.x2 || hull.x2 < bounds.x1 || hull.y1 > bounds.y2 || hull.y2 < bounds.y1) continue;
    for (const std::int32_t place : std::span(places).first(kernels.find_within(tile, hull, places.data()))) {
      std::int32_t& cell = start[place * point_step + (result == Result::kByPoint ? box : 0)];
      if (result == Result::kFirst && cell >= 0) continue;
      if (scratch.solids[row].holds(exact[place]))
        cell = result == Result::kFirst ? static_cast<std::int32_t>(box) : 1;
    }
  }
}

void run(const Problem& p, const Call& call) {
  const auto kernels = cpu::kernels_for<CpuKernels>(call.choice);
  Workspace workspace(call.context);
  const Scratch scratch(p, workspace);
  const std::int64_t box_count = p.batch * p.boxes.count;
  cpu::Team(call.context, box_count * kNanosecondsPerBox)
      .parallel_ranges(box_count, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
        for (std::int64_t row = begin; row < end; ++row)
          scratch.hulls[row] = load_box(p, row / p.boxes.count, row % p.boxes.count, scratch.solids[row]);
      });
  const std::int64_t tiles = ceil_div(p.points.count, Tile::kPoints);
  const std::int64_t per_point =
      kNanosecondsPerPoint + std::min(p.boxes.count / kPairsPerNanosecond, std::int64_t{1} << 20);
  cpu::Team(call.context, p.batch * p.points.count * per_point)
      .parallel_ranges(p.batch * tiles, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
        for (std::int64_t i = begin; i < end; ++i)
          test_tile(p, scratch, kernels, i / tiles, i % tiles * Tile::kPoints);
      });
}

}  // namespace

const Backend<Problem> kCpuBackend{.kernels = {}, .workspace_size = size_of_scratch<Scratch>, .run = run};

}  // namespace perceptops::points_in_boxes
