#pragma once

#include "core/workspace.h"
#include "ops/pictures/masks/rules.h"

// From the changes down each column to runs, for both devices. A first pass tallies each column of a box, a
// scan turns the tallies into cursors, and a second pass writes the runs. A run can go on into the next
// column, so the scan decides on a change at a column's top. One more column, past the box, ends the last
// runs.
namespace perceptops::masks {

/// Some columns' changes: how many, and the last one's position in column-major order.
struct Changes {
  std::int32_t count, last;

  PERCEPTOPS_SHARED friend Changes operator+(const Changes& a, const Changes& b) {
    return {a.count + b.count, std::max(a.last, b.last)};
  }
};

/// A column's tally, and after the scan its cursor.
struct alignas(8) Column {
  /// Below the top pixel; after the scan, before the column.
  std::uint32_t count : 31;
  /// Whether the top pixel is set; after the scan, whether it differs from the pixel before.
  std::uint32_t at_top : 1;
  std::int32_t last;

  [[nodiscard]] PERCEPTOPS_SHARED bool ends_set() const { return ((count ^ at_top) & 1) != 0; }
};

class Tally {
 public:
  Tally() = default;
  PERCEPTOPS_SHARED Tally(const Scene& scene, std::int32_t x)
      : top_(x * scene.height), height_(scene.height) {}

  PERCEPTOPS_SHARED void operator()(std::int32_t y) {
    if (y == 0) at_top_ = true;
    if (y > 0 && y < height_) changes_ = {changes_.count + 1, top_ + y};
  }

  [[nodiscard]] PERCEPTOPS_SHARED Column column() const {
    return {static_cast<std::uint32_t>(changes_.count), at_top_, changes_.last};
  }

 private:
  std::int32_t top_ = 0, height_ = 0;
  bool at_top_ = false;
  Changes changes_{};
};

/// One step of the scan, for column x.
struct Step {
  PERCEPTOPS_SHARED Step(const Scene& scene, std::int32_t x, const Column& tally, bool follows_set)
      : at_top(x < scene.width && (tally.at_top != 0) != follows_set),
        changes(Changes{at_top, at_top ? x * scene.height : 0} +
                Changes{static_cast<std::int32_t>(tally.count), tally.last}) {}

  [[nodiscard]] PERCEPTOPS_SHARED Column cursor(const Changes& before) const {
    return {static_cast<std::uint32_t>(before.count), at_top, before.last};
  }

  bool at_top;
  Changes changes;
};

class RunWriter {
 public:
  RunWriter() = default;

  /// `counts` are the mask's own.
  PERCEPTOPS_SHARED RunWriter(const Scene& scene, std::int32_t x, const Column& cursor, std::int32_t* counts)
      : next_(counts + cursor.count), last_(cursor.last), top_(x * scene.height), height_(scene.height) {
    if (cursor.at_top != 0) end_run(top_);
  }

  PERCEPTOPS_SHARED void operator()(std::int32_t y) {
    if (y > 0 && y < height_) end_run(top_ + y);
  }

  PERCEPTOPS_SHARED void end_run(std::int32_t position) {
    *next_++ = position - last_;
    last_ = position;
  }

 private:
  std::int32_t* next_ = nullptr;
  std::int32_t last_ = 0, top_ = 0, height_ = 0;
};

/// What the count leaves for the fill.
struct RunsScratch {
  RunsScratch(const RunsProblem& p, Workspace& workspace)
      : pitch(p.scene.width + 1),
        columns(workspace.take<Column>(p.scene.all_masks() * pitch)),
        starts(workspace.take<std::int64_t>(p.scene.all_masks() + 1)) {}

  std::int64_t pitch;
  Column* columns;
  std::int64_t* starts;
};

}  // namespace perceptops::masks
