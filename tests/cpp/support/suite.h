#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/attributes.h"
#include "core/errors.h"
#include "reference/reference.h"
#include "support/random.h"

// What an operator's file in cases/ gives the tests. The build finds the file by itself.
namespace perceptops::test {

struct Case {
  std::string note{};  ///< What the shapes and attributes do not tell.
  Attributes attributes{};
  std::vector<Array> inputs{};
  bool cpu_refuses = false;          ///< The values hold an error that only the CPU can see.
  bool first_output_varies = false;  ///< On the GPU, in its last bits.

  /// How the first so many inputs lie in memory; `inputs` stay dense. Empty strides are dense too.
  std::vector<Shape> strides{};
};

using Cases = std::vector<Case>;

/// The tests OPERATOR.cpu_NAME and OPERATOR.cuda_NAME. The name of a slow one starts with "heavy".
struct Group {
  std::string_view name;
  std::function<Cases(Random&)> cases;
};

/// A call without its data.
struct Sketch {
  Attributes attributes;
  std::vector<Input> inputs;
  double workspace_bound;  ///< In bytes.
};

/// Each size goes from 1 to its value in `largest`, with the others at their value in `typical`, and at
/// random ones.
struct WorkspaceSweep {
  std::vector<int> typical;
  std::vector<int> largest;
  std::function<Sketch(const std::vector<int>& sizes, DType dtype)> sketch;
};

inline constexpr int kOnce = -1;

/// A small case that is repeated until its largest tensor passes 2^31 elements. Each copy of an output must
/// then be the small case's.
struct HugeCase {
  Case unit;

  /// The axis along which each input is repeated, with nothing but ones before it; or kOnce.
  std::vector<int> axes;

  /// Fits the inputs that stand once to the number of copies.
  std::function<void(Case&, Index copies)> adjust{};
};

/// Extents that a sample may use as it likes. Each is 4 unless a test bends it. `n` is the batch, and `a` is
/// an extent that models leave dynamic.
struct Sizes {
  Index n, a, b, c, d, e, f;
  std::string_view node;  ///< The node that the sample is for, if any.
};

/// One valid call, for the tests that every operator must pass: of errors, shape rules and hosts.
struct Outline {
  Attributes attributes;
  std::vector<Shape> shapes;  ///< Of the first so many inputs.
};

struct Suite {
  std::string_view op;
  Outline (*sample)(const Sizes&);
  Reference reference;
  std::vector<Group> groups;
  std::vector<WorkspaceSweep> (*workspace_sweeps)() = nullptr;
  std::vector<HugeCase> (*huge_cases)(Random&) = nullptr;

  /// The floats feed comparisons too, so the GPU must give the CPU's.
  bool devices_agree_on_floats = false;
};

/// Call it before main().
bool add_suite(const Suite& suite);
const std::deque<Suite>& suites();

/// Every assignment of types to the operator's inputs.
std::vector<std::vector<DType>> type_combinations(std::string_view op);

/// `base`, with `changes` in place of its values.
inline Attributes with(const Attributes& base, Attributes changes) {
  changes.insert(base.begin(), base.end());
  return changes;
}

/// A one-element attribute.
inline AttributeValue one(double value) { return {value}; }

/// An attribute that states an extent, and stays valid however the extent is bent.
inline AttributeValue count_attribute(Index extent) {
  return one(static_cast<double>(std::clamp<Index>(extent, 1, 1 << 30)));
}

inline double bytes_of(const Input& tensor) { return static_cast<double>(tensor.bytes()); }

inline constexpr double kMegabyte = 1 << 20;

}  // namespace perceptops::test
