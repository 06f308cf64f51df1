#include "cases/rotated_scene.h"

#include <numbers>

namespace perceptops::test {

Array RotatedScene::boxes(Random& random, Shape rows) const {
  rows.push_back(width);
  Array array(dtype, rows);
  const double side = 1.5 * size * std::sqrt(objects);
  for (Index at = 0, end = array.size(); at < end; at += width) {
    Random object(random.bits() % objects);
    const auto noise = [&] { return jitter * random.real(-1, 1); };
    double length = size * (1 + noise());
    double across = size / thinness * (1 + noise());
    double angle = (object.chance(0.2) ? 0 : object.real(-4, 4)) + noise() / thinness;
    const double slide = size * (jitter > 0 ? noise() : random.pick({0.0, 0.0, 0.25, 1.0}));
    const double x = origin + object.real(0, side) + slide * std::cos(angle) + across * noise();
    const double y = origin + object.real(0, side) + slide * std::sin(angle) + across * noise();
    const int quarters = random.pick({0, 0, 1, 2, -2, 4, 401});
    angle += quarters * std::numbers::pi / 2;
    if (quarters % 2 != 0) std::swap(length, across);

    std::vector row{x, y, length, across, angle};
    if (width > 5) row = {x, y, origin + size * 2 * noise(), length, across, size * (0.5 + noise()), angle};
    for (Index i = 0; i < width; ++i) {
      const double value = i < std::ssize(row) ? row[i] : random.real();
      array.set(at + i, random.chance(junk) ? random.junk_float() : value);
    }
  }
  return array;
}

}  // namespace perceptops::test
