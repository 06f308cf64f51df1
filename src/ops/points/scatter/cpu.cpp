#include <numeric>

#include "core/workspace.h"
#include "cpu/team.h"
#include "ops/points/scatter/rules.h"

// Pillars are grouped by tile, a run of cells. A thread then clears one channel of a tile and at once drops
// the tile's pillars into it, in their order, so each part of the map goes through the cache once.
namespace perceptops::pillar_scatter {
namespace {

constexpr std::int32_t kTileCells = 4096;

struct Placement {
  std::int32_t pillar;
  std::int32_t cell;
};

struct Scratch {
  Scratch(const Problem& p, Workspace& workspace)
      : tiles(ceil_div(p.height * p.width, kTileCells)),
        list_tiles(p.packed ? p.batch * tiles : tiles),
        bounds(workspace.take<std::int32_t>(list_count(p) * (list_tiles + 2))),
        placements(workspace.take<Placement>(list_count(p) * p.pillars)) {}

  std::int64_t tiles;       ///< Of one map.
  std::int64_t list_tiles;  ///< Of all the maps that a list fills.
  std::int32_t* bounds;     ///< For each list, where each tile's placements begin.
  Placement* placements;
};

/// A stable counting sort.
void group_by_tile(const Problem& p, const Scratch& scratch, std::int64_t list) {
  const std::int32_t count = pillars_in(p, list);
  const auto tile_of = [&](const Place& place) {
    return (place.sample - list) * scratch.tiles + place.cell / kTileCells;
  };
  std::int32_t* bounds = scratch.bounds + list * (scratch.list_tiles + 2);
  std::fill_n(bounds, scratch.list_tiles + 2, 0);
  for (std::int32_t pillar = 0; pillar < count; ++pillar) {
    const Place place = place_of(p, list, pillar);
    if (place.cell >= 0) ++bounds[tile_of(place) + 2];
  }
  std::partial_sum(bounds, bounds + scratch.list_tiles + 2, bounds);
  for (std::int32_t pillar = 0; pillar < count; ++pillar) {
    const Place place = place_of(p, list, pillar);
    if (place.cell >= 0)
      scratch.placements[list * p.pillars + bounds[tile_of(place) + 1]++] = {pillar, place.cell};
  }
}

template <class Bits>
void write_tile(const Problem& p, const Scratch& scratch, std::int64_t sample, std::int64_t tile) {
  const std::int64_t cells = std::int64_t{p.height} * p.width;
  const std::int64_t channels = p.channels;
  const std::int64_t list = p.packed ? 0 : sample;
  const std::int32_t* bounds =
      scratch.bounds + list * (scratch.list_tiles + 2) + (sample - list) * scratch.tiles + tile;
  const std::span placements(scratch.placements + list * p.pillars + bounds[0],
                             static_cast<std::size_t>(bounds[1] - bounds[0]));
  const Bits* features = features_of<Bits>(p, sample);
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    Bits* plane = static_cast<Bits*>(p.output) + (sample * channels + channel) * cells;
    std::fill(plane + tile * kTileCells, plane + std::min(cells, (tile + 1) * kTileCells), Bits{});
    for (const auto [pillar, cell] : placements) plane[cell] = features[pillar * channels + channel];
  }
}

void run(const Problem& p, const Call& call) {
  Workspace workspace(call.context);
  const Scratch scratch(p, workspace);
  const cpu::Team team(call.context, p.batch * p.channels * p.height * p.width / 8);
  team.parallel_for(list_count(p),
                    [&](std::int64_t list, int /*member*/) { group_by_tile(p, scratch, list); });
  const auto write = p.dtype == DType::kFloat32 ? write_tile<std::uint32_t> : write_tile<std::uint16_t>;
  team.parallel_ranges(p.batch * scratch.tiles, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
    for (std::int64_t i = begin; i < end; ++i) write(p, scratch, i / scratch.tiles, i % scratch.tiles);
  });
}

}  // namespace

const Backend<Problem> kCpuBackend{.kernels = {}, .workspace_size = size_of_scratch<Scratch>, .run = run};

}  // namespace perceptops::pillar_scatter
