#include "cases/nms_scene.h"

#include <array>
#include <cmath>

namespace perceptops::test {
namespace {

using Box = std::array<double, 4>;

bool is_set(const Scene& scene, const char* name) {
  const auto found = scene.attributes.find(name);
  return found != scene.attributes.end() && found->second[0] != 0;
}

double probability(Random& random, Scores scores, double fraction) {
  switch (scores) {
    case Scores::kSparse:
      return random.real(0, random.chance(0.02) ? 1 : 0.01);
    case Scores::kTied:
      return 0.75;
    case Scores::kFewValues:
      return random.integer(1, 7) / 8.0;
    case Scores::kAscending:
      return 0.3 + 0.6 * fraction;
    case Scores::kDescending:
      return 0.9 - 0.6 * fraction;
    case Scores::kNearOne:
      return 1 - random.real() * 0x1p-13;
    case Scores::kNearZero:
      return std::exp(random.real(-16, -4));
    case Scores::kUniform:
      break;
  }
  return random.real();
}

/// One box near an object. Some have their corners swapped, and a few are empty.
Box box_near(Random& random, int object, bool centered) {
  Random fixed(object);
  const double size = fixed.real(20, 80);
  const double x = fixed.real(0, 1000) + size * random.real(-0.15, 0.15);
  const double y = fixed.real(0, 1000) + size * random.real(-0.15, 0.15);
  const double width =
      random.chance(0.001) ? 0 : size * random.real(0.8, 1.2) * (random.chance(0.1) ? -1 : 1);
  const double height = size * random.real(0.8, 1.2) * (random.chance(0.1) ? -1 : 1);
  if (centered) return {x, y, width, height};
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

}  // namespace

Case make_case(Random& random, const Scene& scene) {
  const bool centered = is_set(scene, "box_format");
  const bool logits = is_set(scene, "sigmoid");
  const auto spoiled = [&](double value) { return random.chance(scene.junk) ? random.junk_float() : value; };
  Box box{};
  const auto corner = [&](Index i) {
    if (i % 4 == 0) box = box_near(random, random.integer(1, scene.objects), centered);
    return spoiled(box[i % 4]);
  };
  const auto delta = [&](Index) { return spoiled(random.real(-0.1, 0.1) * (centered ? 1 : 30)); };

  const Shape box_shape = scene.box_classes == 0 ? Shape{scene.batch, scene.anchors, 4}
                                                 : Shape{scene.batch, scene.anchors, scene.box_classes, 4};
  Shape score_shape{scene.batch, scene.anchors, scene.classes};
  if (random.chance(0.2)) score_shape.push_back(1);
  const double per_image = 1.0 * scene.anchors * scene.classes;

  Case made{text("scores of kind ", static_cast<int>(scene.scores), ", ", scene.objects, " objects, junk ",
                 scene.junk),
            scene.attributes, std::vector<Array>(scene.labels > 0 ? 5 : 4)};
  made.inputs[0] = scene.anchor_batch > 0 ? Array(scene.types[0], box_shape, delta)
                                          : Array(scene.types[0], box_shape, corner);
  made.inputs[1] = Array(scene.types[1], score_shape, [&](Index i) {
    const double place = static_cast<double>(i) / per_image;
    const double p = probability(random, scene.scores, place - std::floor(place));
    return spoiled(logits ? std::log(p / (1 - p)) : p);
  });
  if (scene.anchor_batch > 0)
    made.inputs[2] = Array(scene.types[2], {scene.anchor_batch, scene.anchors, 4}, corner);
  if (!scene.thresholds.empty()) {
    made.inputs[3] = Array::of(kF32, {2}, scene.thresholds);
    made.note += ", thresholds " + list_text(scene.thresholds);
  }
  if (scene.labels > 0) {
    made.inputs[4] = Array(random.pick({kI32, kI64}), {scene.batch, scene.anchors}, [&](Index) {
      const int label = random.integer(0, scene.labels - 1);
      return label % 3 == 2 ? kLowestInt + 1024.0 * (label - 2) : label;
    });
  }
  if (scene.lying != Lying::kDense) {
    const Index channels = 4 + scene.classes + 3;
    Shape strides = scene.lying == Lying::kChannelsFirst ? Shape{channels * scene.anchors, 1, scene.anchors}
                                                         : Shape{channels * scene.anchors, channels, 1};
    made.strides.push_back(scene.box_classes == 0 ? strides : Shape{});
    if (score_shape.rank() == 4) strides.push_back(1);
    made.strides.push_back(strides);
    made.note += ", scores' strides " + list_text(strides);
  }
  return made;
}

}  // namespace perceptops::test
