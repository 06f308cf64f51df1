#include <algorithm>
#include <cmath>

#include "reference/voxels.h"
#include "support/suite.h"

namespace perceptops::test {
namespace {

struct Grid {
  AttributeValue range;
  AttributeValue size;
};

const Grid kKitti{{0, -39.68, -3, 69.12, 39.68, 1}, {0.16, 0.16, 4}};
const Grid kFine{{-54, -54, -5, 54, 54, 3}, {0.075, 0.075, 0.2}};
const Grid kSmall{{-1, -2, 0, 1.1, 2, 1}, {0.3, 0.8, 0.5}};
const Grid kSingle{{0, 0, 0, 1, 1, 1}, {1, 1, 1}};
const Grid kHalves{{0, 0, 0, 8.5, 7.5, 2.5}, {1, 1, 1}};  // rounds to 8, 8 and 2
const Grid kVast{{0, -512, 0, 1024, 512, 1024}, {0x1p-10, 0x1p-10, 0x1p-10}};

/// kOnBorders: at a cell's edge or one float away. kStrided: in cells a power of two apart, which weak hashes
/// confuse. kInRuns: neighbours in the input are neighbours in space, as in a scan.
enum class Spread : std::uint8_t {
  kAnywhere,
  kCrowded,
  kOneCell,
  kOnBorders,
  kStrided,
  kInRuns,
  kOutside,
  kJunk
};

struct Cloud {
  Grid grid = kSmall;
  int batch = 2;
  int points = 500;
  int channels = 4;
  int max_voxels = 100;
  int max_points = 8;
  Spread spread = Spread::kAnywhere;
  int features = 0;              ///< 0 for all.
  std::vector<double> counts{};  ///< For num_points, if it is given.
};

double coordinate(Random& random, const Cloud& cloud, Index point, Index axis) {
  const double low = cloud.grid.range[axis];
  const double high = cloud.grid.range[axis + 3];
  const double size = cloud.grid.size[axis];
  const double anywhere = std::lerp(low, high, random.real(-0.05, 1.05));
  const auto around = [&](Index seed) {
    return low + size * (std::floor(Random(seed * 3 + axis).real(0, (high - low) / size)) +
                         random.real(0.01, 0.99));
  };
  switch (cloud.spread) {
    case Spread::kCrowded:  // cells of every size, their points scattered through the input
      return around(Random(point).size(cloud.points));
    case Spread::kOneCell:
      return point % 7 == 3 ? anywhere : around(1);
    case Spread::kOnBorders: {
      const auto edge =
          static_cast<float>(random.chance(0.05) ? high : low + size * std::rint((anywhere - low) / size));
      return std::nextafter(edge, edge + random.pick({-1.0F, 0.0F, 1.0F}));
    }
    case Spread::kStrided:
      return std::lerp(low, high, random.integer(0, 15) / 16.0) + size / 2;
    case Spread::kInRuns:
      return around(point / 5 % 1009 + point / 20000);
    case Spread::kOutside:
      return high + 1;
    case Spread::kJunk:
      return random.chance(0.1) ? random.junk_float() : anywhere;
    case Spread::kAnywhere:
      break;
  }
  return anywhere;
}

Attributes attributes_of(const Cloud& cloud) {
  return {{"point_cloud_range", cloud.grid.range},
          {"voxel_size", cloud.grid.size},
          {"max_voxels", one(cloud.max_voxels)},
          {"max_points_per_voxel", one(cloud.max_points)},
          {"num_features", one(cloud.features > 0 ? cloud.features : cloud.channels + 6)}};
}

Case make(Random& random, const Cloud& cloud) {
  Case made{text("points of kind ", static_cast<int>(cloud.spread)), attributes_of(cloud)};
  made.inputs.emplace_back(kF32, Shape{cloud.batch, cloud.points, cloud.channels}, [&](Index i) {
    const Index channel = i % cloud.channels;
    if (channel < 3) return coordinate(random, cloud, i / cloud.channels, channel);
    return cloud.spread == Spread::kJunk ? random.junk_float() : random.real();
  });
  if (!cloud.counts.empty()) made.inputs.push_back(Array::of(kI32, {cloud.batch}, cloud.counts));
  return made;
}

Cases of_clouds(Random& random, const std::vector<Cloud>& clouds) {
  Cases cases;
  for (const Cloud& cloud : clouds) cases.push_back(make(random, cloud));
  return cases;
}

Cases sizes(Random& random) {
  std::vector<Cloud> clouds{
      {.batch = 0},
      {.points = 0},
      {.points = 0, .counts = {5, 0}},
      {.batch = 1, .points = 1, .max_voxels = 1, .max_points = 1},
      {.batch = 19, .points = 33, .max_voxels = 7, .max_points = 3},
      {.grid = kKitti, .points = 2100, .max_voxels = 1200, .max_points = 4, .counts = {2100, 1025}}};
  for (const int limit : {1, 5, 32, 33, 100, 300}) {
    clouds.push_back({.points = 1500, .max_voxels = 21, .max_points = limit, .spread = Spread::kCrowded});
  }
  for (const int channels : {3, 5, 7, 40})
    clouds.push_back({.points = 201, .channels = channels, .max_voxels = 33, .max_points = 5});
  for (const int channels : {3, 10, 11})  // rows of whole vectors, with few features and with many
    clouds.push_back({.points = 700, .channels = channels, .max_voxels = 60, .max_points = 12});
  for (const int features : {1, 3, 4, 6, 9})
    clouds.push_back({.points = 201, .max_points = 3, .features = features});
  return of_clouds(random, clouds);
}

Cases grids(Random& random) {
  std::vector<Cloud> clouds;
  for (const Grid& grid : {kKitti, kFine, kSingle, kHalves, kVast}) {
    clouds.push_back({.grid = grid, .max_voxels = 500, .max_points = 2, .spread = Spread::kOnBorders});
    clouds.push_back({.grid = grid, .spread = Spread::kCrowded});
  }
  clouds.push_back({.grid = kVast, .max_voxels = 500, .max_points = 2, .spread = Spread::kStrided});
  clouds.push_back({.grid = kKitti, .points = 3000, .max_points = 32, .spread = Spread::kOneCell});

  return of_clouds(random, clouds);
}

Cases junk(Random& random) {
  return of_clouds(random, {{.spread = Spread::kJunk},
                            {.grid = kVast, .channels = 5, .spread = Spread::kJunk},
                            {.spread = Spread::kOutside},
                            {.batch = 6, .counts = {-1, kLowestInt, kHighestInt, 501, 0, 1}}});
}

Cases heavy_scans(Random& random) {
  return of_clouds(random, {{kKitti, 1, 120001, 4, 12000, 32, Spread::kAnywhere},
                            {kKitti, 3, 60000, 4, 4000, 32, Spread::kInRuns, 10, {60000, 17, 41234}},
                            {kFine, 2, 150000, 5, 30000, 10, Spread::kCrowded, 5},
                            {kVast, 1, 300000, 3, 300000, 1, Spread::kAnywhere, 3},
                            {kVast, 1, 50000, 4, 5000, 20, Spread::kStrided},
                            {kKitti, 1, 1100000, 4, 2000, 5, Spread::kInRuns},
                            {kSmall, 1100, 50, 4, 20, 3},
                            {kSmall, 66000, 3, 3, 2, 2, Spread::kAnywhere, 4}});
}

Cases heavy_crowds(Random& random) {
  std::vector<Cloud> clouds{{kSingle, 1, 200000, 4, 3, 32}, {kSmall, 1, 30000, 4, 5, 5000, Spread::kOneCell}};
  for (const int limit : {40, 2000, 3000})  // the kept points lie far apart in the input
    clouds.push_back(
        {kSmall, 1, 400000, 3, 80, limit, limit == 40 ? Spread::kCrowded : Spread::kAnywhere, 4});
  for (const int limit : {1, 32, 100, 300}) {
    clouds.push_back({kKitti, 2, 30000, 4, 200, limit, Spread::kOneCell});
    clouds.push_back({kSmall, 1, 100000, 5, 80, limit, Spread::kCrowded});
  }
  return of_clouds(random, clouds);
}

Cases heavy_random(Random& random) {
  std::vector<Cloud> clouds(80);
  for (Cloud& cloud : clouds) {
    cloud.grid = random.pick({kKitti, kFine, kSmall, kSingle, kHalves, kVast});
    cloud.batch = random.size(5);
    cloud.points = random.size(20000);
    cloud.channels = random.pick({3, 4, 4, 5, random.integer(3, 40)});
    cloud.features = random.pick({0, random.integer(1, cloud.channels + 6)});
    cloud.max_points = random.size(300);
    cloud.max_voxels = random.size(20000 / cloud.max_points);
    cloud.spread = static_cast<Spread>(random.integer(0, static_cast<int>(Spread::kJunk)));
    cloud.counts.resize(random.pick({0, cloud.batch}));
    for (double& count : cloud.counts)
      count = random.chance(0.2) ? random.junk_int() : random.integer(0, cloud.points);
  }
  return of_clouds(random, clouds);
}

/// A KITTI frame takes at most 8 MB. On any grid the size follows the points and the outputs.
std::vector<WorkspaceSweep> workspace_sweeps() {
  const auto on = [](const Grid& grid, bool is_kitti) {
    return [=](const std::vector<int>& n, DType) {
      const double per_cloud = is_kitti ? 8e6 : 128.0 * n[1] + 4.0 * n[2] * (n[3] + 16) + kMegabyte;
      return Sketch{attributes_of({.grid = grid, .max_voxels = n[2], .max_points = n[3]}),
                    {{nullptr, kF32, {n[0], n[1], 4}}},
                    per_cloud * n[0]};
    };
  };
  const std::vector typical{1, 120000, 40000, 32};
  const std::vector largest{200, 1 << 22, 1 << 18, 300};
  return {{typical, {8, 1 << 17, 40000, 32}, on(kKitti, true)},
          {typical, largest, on(kKitti, false)},
          {typical, largest, on(kVast, false)}};
}

std::vector<HugeCase> huge_cases(Random& random) {
  return {{make(random, {kKitti, 3, 10001, 40, 100, 4, Spread::kInRuns}), {0}},
          {make(random, {kKitti, 3, 9001, 4, 4001, 32}), {0}},
          {make(random, {kKitti, 1, 1001, 40, 1001, 1}), {1}}};  // each voxel keeps a point of the first copy
}

Outline sample(const Sizes& s) {
  return {{{"point_cloud_range", {0, 0, 0, 8, 8, 8}},
           {"voxel_size", {1, 2, 4}},
           {"max_voxels", {5}},
           {"max_points_per_voxel", {3}},
           {"num_features", {9}}},
          {{s.n, s.a, s.b}, {s.n}}};
}

const bool kAdded = add_suite({.op = "voxelize",
                               .sample = sample,
                               .reference = reference::voxelize,
                               .groups = {{"sizes", sizes},
                                          {"grids", grids},
                                          {"junk", junk},
                                          {"heavy_scans", heavy_scans},
                                          {"heavy_crowds", heavy_crowds},
                                          {"heavy_random", heavy_random}},
                               .workspace_sweeps = workspace_sweeps,
                               .huge_cases = huge_cases});

/// The same points as clouds of several lengths, the last one whole. A limit of 0 is none.
Case ragged(Random& random, const Cloud& cloud) {
  Case made = make(random, cloud);
  made.attributes.erase("num_features");
  const Bytes points = made.inputs[0].bytes;
  made.inputs.clear();
  for (int i = 0; i < cloud.batch; ++i) {
    const int length =
        i + 1 == cloud.batch ? cloud.points : random.pick({0, random.integer(0, cloud.points), cloud.points});
    Bytes& bytes = made.inputs.emplace_back(kF32, Shape{length, cloud.channels}).bytes;
    std::copy_n(points.begin() + std::ssize(points) / cloud.batch * i, bytes.size(), bytes.begin());
  }
  return made;
}

Cases ragged_clouds(Random& random) {
  std::vector<Cloud> clouds{{.points = 0},
                            {.batch = 1, .points = 1},
                            {kSmall, 70, 40, 3, 7, 3},
                            {kKitti, 3, 2100, 5, 1200, 4},
                            {kKitti, 2, 3000, 4, 0, 0, Spread::kOneCell},
                            {kFine, 3, 1500, 7, 21, 200, Spread::kCrowded},
                            {.spread = Spread::kOutside},
                            {.spread = Spread::kJunk},
                            {.grid = kVast, .max_voxels = 0, .spread = Spread::kStrided}};
  for (const Grid& grid : {kSmall, kSingle, kHalves, kVast})
    clouds.push_back({grid, 2, 500, 4, 0, 0, Spread::kOnBorders});
  Cases cases;
  for (const Cloud& cloud : clouds) cases.push_back(ragged(random, cloud));
  return cases;
}

Cases heavy_ragged_clouds(Random& random) {
  return {ragged(random, {kKitti, 4, 50000, 4, 900, 32, Spread::kInRuns}),
          ragged(random, {kFine, 2, 60000, 5, 0, 5}),
          ragged(random, {kSmall, 1, 150000, 3, 0, 0, Spread::kCrowded}),
          ragged(random, {kSmall, 1100, 20, 4, 9, 2})};
}

std::vector<WorkspaceSweep> ragged_workspace_sweeps() {
  return {{{4, 120000, 40000}, {100, 1 << 22, 1 << 22}, [](const std::vector<int>& n, DType) {
             Attributes attributes = attributes_of({.grid = kVast, .max_voxels = n[2]});
             attributes.erase("num_features");
             return Sketch{attributes, std::vector<Input>(n[0], {nullptr, kF32, {n[1], 4}}),
                           80.0 * n[0] * n[1] + kMegabyte};
           }}};
}

/// Each case with means, and as it is where it has a limit on the points.
template <Cases (*kClouds)(Random&)>
Cases with_and_without_means(Random& random) {
  Cases cases;
  for (Case each : kClouds(random)) {
    if (each.attributes.at("max_points_per_voxel")[0] > 0) cases.push_back(each);
    each.attributes["mean"] = one(1);
    cases.push_back(each);
  }
  return cases;
}

Outline packed_sample(const Sizes& s) {
  return {
      {{"point_cloud_range", {0, 0, 0, 8, 8, 8}}, {"voxel_size", {1, 2, 4}}, {"max_points_per_voxel", {3}}},
      {{s.n, 4}, {s.a, 4}}};
}

const bool kAddedPacked =
    add_suite({.op = "voxelize_packed",
               .sample = packed_sample,
               .reference = reference::voxelize_packed,
               .groups = {{"clouds", with_and_without_means<ragged_clouds>},
                          {"heavy_clouds", with_and_without_means<heavy_ragged_clouds>}},
               .workspace_sweeps = ragged_workspace_sweeps,
               .devices_agree_on_floats = true});

}  // namespace
}  // namespace perceptops::test
