#include "reference/rotated_boxes.h"

#include <algorithm>
#include <cmath>
#include <complex>

namespace perceptops::test::reference {
namespace {

using Spot = std::complex<double>;

constexpr Index kByVolume = 1;
constexpr Index kProbIou = 2;
constexpr Index kArea = 3;
constexpr Index kOverFirst = 4;

struct Cuboid {
  Spot centre;
  double length, width;
  double angle = 0;
  double z = 0;
  double height = 1;

  Cuboid(const Array& rows, Index at, Index measure) : centre(rows[at], rows[at + 1]) {
    if (rows.shape[rows.shape.rank() - 1] == 4) {
      length = rows[at + 2] - rows[at];
      width = rows[at + 3] - rows[at + 1];
      centre += Spot(length, width) / 2.0;
      return;
    }
    const bool flat = rows.shape[rows.shape.rank() - 1] == 5;
    length = rows[at + (flat ? 2 : 3)];
    width = rows[at + (flat ? 3 : 4)];
    angle = rows[at + (flat ? 4 : 6)];
    if (measure != kByVolume) return;
    z = rows[at + 2];
    height = rows[at + 5];
  }

  [[nodiscard]] bool is_valid() const {
    return std::isfinite(centre.real() + centre.imag() + length + width + angle + z + height) && length > 0 &&
           width > 0 && height > 0;
  }
};

/// Cuts b's outline by each side of a in turn, as Sutherland and Hodgman do.
double shared_area(const Cuboid& a, const Cuboid& b) {
  if (std::abs(b.centre - a.centre) > a.length + a.width + b.length + b.width) return 0;
  std::vector<Spot> outline;
  for (const Spot corner : {Spot(1, 1), Spot(-1, 1), Spot(-1, -1), Spot(1, -1)}) {
    const Spot offset =
        Spot(corner.real() * b.length, corner.imag() * b.width) / 2.0 * std::polar(1.0, b.angle);
    outline.push_back((offset + (b.centre - a.centre)) * std::polar(1.0, -a.angle));
  }
  for (const double side : {a.length / 2, a.width / 2, a.length / 2, a.width / 2}) {
    std::vector<Spot> cut;
    for (std::size_t i = 0; i < outline.size(); ++i) {
      const Spot from = outline[i];
      const Spot to = outline[(i + 1) % outline.size()];
      if (from.real() <= side) cut.push_back(from);
      if ((from.real() <= side) == (to.real() <= side)) continue;
      cut.emplace_back(side,
                       std::lerp(from.imag(), to.imag(), (side - from.real()) / (to.real() - from.real())));
    }
    for (Spot& spot : cut) spot = {spot.imag(), -spot.real()};
    outline = cut;
  }
  double twice = 0;
  for (std::size_t i = 1; i + 1 < outline.size(); ++i) {
    twice += (std::conj(outline[i] - outline[0]) * (outline[i + 1] - outline[0])).imag();
  }
  return twice / 2;
}

double probiou(const Cuboid& a, const Cuboid& b) {
  using Real = long double;  // the determinant of thin boxes cancels
  constexpr Real kGuard = 1e-7;
  Real xx = 0;
  Real yy = 0;
  Real xy = 0;
  for (const Cuboid& box : {a, b}) {
    const Real along = Real{box.length} * box.length / 12;
    const Real across = Real{box.width} * box.width / 12;
    const Real cos = std::cos(Real{box.angle});
    const Real sin = std::sin(Real{box.angle});
    xx += along * cos * cos + across * sin * sin;
    yy += along * sin * sin + across * cos * cos;
    xy += (along - across) * cos * sin;
  }
  const Real dx = (a.centre - b.centre).real();
  const Real dy = (a.centre - b.centre).imag();
  const Real joint = xx * yy - xy * xy;
  const Real own = Real{a.length} * a.width * b.length * b.width / 144;
  const Real distance = (xx * dy * dy + yy * dx * dx - 2 * xy * dx * dy) / (4 * (joint + kGuard)) +
                        std::log(joint / (4 * own + kGuard) + kGuard) / 2;
  return static_cast<double>(1 - std::sqrt(1 - std::exp(-std::clamp<Real>(distance, kGuard, 100)) + kGuard));
}

}  // namespace

double rotated_overlap(const Array& a, Index at_a, const Array& b, Index at_b, Index measure) {
  const Cuboid first(a, at_a, measure);
  const Cuboid second(b, at_b, measure);
  if (!first.is_valid() || !second.is_valid()) return 0;
  if (measure == kProbIou) return std::max(probiou(first, second), 0.0);
  const double rise = second.z - first.z;
  const double height = std::min(first.height / 2, rise + second.height / 2) -
                        std::max(-first.height / 2, rise - second.height / 2);
  const double shared = std::max(shared_area(first, second), 0.0) * std::max(height, 0.0);
  if (measure == kArea) return shared;
  if (measure == kOverFirst) return shared / (first.length * first.width);
  return shared /
         (first.length * first.width * first.height + second.length * second.width * second.height - shared);
}

std::vector<Expected> rotated_iou(const Attributes& attributes, const std::vector<Array>& in) {
  const bool aligned = integer(attributes, "aligned") != 0;
  const Index measure = integer(attributes, "overlap");
  const Index rows = in[0].shape[0];
  const Index columns = aligned ? 1 : in[1].shape[0];
  Expected output(kF32, aligned ? Shape{rows} : Shape{rows, columns});
  for (Index i = 0; i < rows * columns; ++i) {
    const Index other = aligned ? i : i % columns;
    const Index at_a = i / columns * in[0].shape[1];
    const Index at_b = other * in[1].shape[1];
    const Cuboid a(in[0], at_a, measure);
    const Cuboid b(in[1], at_b, measure);
    const double scale = measure == kArea && a.is_valid() && b.is_valid()
                             ? std::min(a.length * a.width, b.length * b.width)
                             : 1;
    output.set(i, rotated_overlap(in[0], at_a, in[1], at_b, measure), 5e-5 * scale);
  }
  return {output};
}

/// Anything from the difference quotient on the left to that on the right, which agree where there is a
/// gradient.
std::vector<Expected> rotated_iou_backward(const Attributes& attributes, const std::vector<Array>& in) {
  const Index measure = integer(attributes, "overlap");
  std::vector<Array> moved;
  for (const int side : {0, 1})
    moved.emplace_back(kF64, in[side].shape, [&](Index i) { return in[side][i]; });
  std::vector<Expected> gradients;
  for (const int side : {0, 1}) {
    Expected& gradient = gradients.emplace_back(in[side].dtype, in[side].shape);
    for (Index i = 0; i < in[side].size(); ++i) {
      const Index row = i / in[side].shape[1];
      const auto overlap_at = [&](double value) {
        moved[side].set(i, value);
        return rotated_overlap(moved[0], row * in[0].shape[1], moved[1], row * in[1].shape[1], measure);
      };
      const double value = in[side][i];
      const double step = (value + 0x1p-24) - value;
      const double below = overlap_at(value - step);
      const double above = overlap_at(value + step);
      const double here = overlap_at(value);
      const double left = (here - below) / step * in[2][row];
      const double right = (above - here) / step * in[2][row];
      gradient.set(i, (left + right) / 2, std::abs(left - right) / 2 + 1e-4 * (1 + std::abs(left)));
    }
  }
  return gradients;
}

}  // namespace perceptops::test::reference
