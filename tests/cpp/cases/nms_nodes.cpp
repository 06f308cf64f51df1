// The internal operators that share the kernels of nms, whose own cases try those harder.

#include "reference/nms.h"

#include "cases/nms_scene.h"

namespace perceptops::test {
namespace {

using Convert = Case (*)(Random&, Scene);

/// Small ones and empty ones, and one with several windows.
Cases of_random_scenes(Random& random, Convert convert) {
  Cases cases;
  for (int i = 0; i < 20; ++i) {
    const DType type = random.pick({kF32, kF16, kBf16});
    cases.push_back(convert(random, {.batch = i == 0 ? 0 : random.size(3),
                                     .anchors = i == 1 ? 0 : (i == 2 ? 3000 : random.size(600)),
                                     .classes = random.size(i == 2 ? 3 : 20),
                                     .objects = random.size(300),
                                     .scores = random.pick({Scores::kUniform, Scores::kFewValues}),
                                     .types = {random.pick({kF32, type}), type, kF32},
                                     .junk = random.pick({0.0, 0.0, 0.03})}));
  }
  return cases;
}

Case head(Random& random, Scene scene) {
  const Case parts = make_case(random, scene);
  const bool last = random.chance(0.5);
  const Index extra = random.pick({0, 3});
  const Index channels = 4 + scene.classes + extra;
  const Index anchors = scene.anchors;
  const Array joined(
      scene.types[1], last ? Shape{scene.batch, anchors, channels} : Shape{scene.batch, channels, anchors},
      [&](Index i) {
        const Index channel = last ? i % channels : i / anchors % channels;
        const Index row = last ? i / channels : i / anchors / channels * anchors + i % anchors;
        if (channel < 4) return parts.inputs[0][row * 4 + channel];
        return channel < 4 + scene.classes ? parts.inputs[1][row * scene.classes + channel - 4] : 9;
      });
  return {parts.note,
          {{"channels_last", one(last)},
           {"num_classes", one(extra > 0 ? scene.classes : 0)},
           {"best_class_only", one(random.chance(0.5))}},
          {joined, Array::of(kF32, {2}, {0.4, 0.6})}};
}

/// Boxes shrink to a few units, where a margin of 1 and clipping show.
Case batched(Random& random, Scene scene) {
  scene.box_classes = random.pick({1, scene.classes});
  Case made = make_case(random, scene);
  made.inputs.resize(2);
  for (Index i = 0; i < made.inputs[0].size(); ++i) made.inputs[0].set(i, made.inputs[0][i] / 64 - 2);
  made.attributes = {{"num_classes", one(scene.classes)},
                     {"background_class", one(random.pick({-2, -1, 0}))},
                     {"max_candidates_per_class", one(random.size(2000))},
                     {"max_output_boxes", one(scene.anchors > 1000 ? 1500 : random.size(400))},
                     {"score_threshold", one(random.pick({-1.0, 0.25, 0.2499}))},
                     {"iou_threshold", one(random.pick({0.0, 0.3, 0.6}))},
                     {"clip_boxes", one(random.chance(0.3))}};
  return made;
}

Case nvidia(Random& random, Scene scene) {
  Case made = batched(random, std::move(scene));
  made.attributes["share_location"] = one(made.inputs[0].shape[2] == 1);
  for (const char* flag : {"normalized", "caffe_semantics"}) made.attributes[flag] = one(random.chance(0.5));
  return made;
}

Case mmdeploy(Random& random, Scene scene) {
  Case made = batched(random, std::move(scene));
  if (random.chance(0.2)) made.attributes["max_candidates_per_class"] = one(-1);
  return made;
}

Case onnx(Random& random, Scene scene) {
  scene.attributes = {{"box_format", one(random.chance(0.5))},
                      {"max_output_boxes_per_class", one(random.pick({0, 1, 30}))},
                      {"score_threshold", one(random.pick({-kInf, -1.0, 0.5}))},
                      {"iou_threshold", one(random.pick({0.0, 0.5}))}};
  Case made = make_case(random, scene);
  made.inputs.resize(2);
  made.inputs[1].shape = {scene.batch, scene.classes, scene.anchors};
  return made;
}

Case torchvision(Random& random, Scene scene) {
  scene.batch = scene.classes = 1;
  scene.labels = 7;
  if (random.chance(0.3)) scene.types[1] = kF64;
  Case made = make_case(random, scene);
  made.inputs = {made.inputs[0], made.inputs[1], made.inputs[4]};
  made.inputs[0].shape = {scene.anchors, 4};
  made.inputs[1].shape = made.inputs[2].shape = {scene.anchors};
  if (random.chance(0.5)) made.inputs.pop_back();
  made.attributes = {{"iou_threshold", one(random.pick({0.0, 0.5}))}};
  return made;
}

/// `kSketch` takes B, A and C, and the type.
template <Convert kConvert, Sketch (*kSketch)(const std::vector<int>&, DType)>
bool add(std::string_view op, Outline (*sample)(const Sizes&), Reference reference,
         bool gives_floats = true) {
  return add_suite(
      {.op = op,
       .sample = sample,
       .reference = reference,
       .groups = {{"scenes", [](Random& random) { return of_random_scenes(random, kConvert); }}},
       .workspace_sweeps =
           [] { return std::vector<WorkspaceSweep>{{{4, 8400, 80}, {100, 100000, 200}, kSketch}}; },
       .huge_cases = [](Random&) { return std::vector<HugeCase>{}; },
       .devices_agree_on_floats = gives_floats});
}

Sketch head_sketch(const std::vector<int>& n, DType dtype) {
  const Input whole{nullptr, dtype, {n[0], 4 + n[2], n[1]}};
  return {{}, {whole}, workspace_bound(whole, 100)};
}

Sketch batched_sketch(const std::vector<int>& n, DType dtype) {
  const Input scores{nullptr, dtype, {n[0], n[1], n[2]}};
  return {{{"num_classes", one(n[2])}, {"max_candidates_per_class", one(1000)}},
          {{nullptr, dtype, {n[0], n[1], 1, 4}}, scores},
          workspace_bound(scores, 100)};
}

Sketch onnx_sketch(const std::vector<int>& n, DType dtype) {
  return {{{"max_output_boxes_per_class", one(100)}},
          {{nullptr, dtype, {n[0], n[1], 4}}, {nullptr, dtype, {n[0], n[2], n[1]}}},
          workspace_bound({nullptr, dtype, {Index{n[0]} * n[2], n[1]}}, 100)};
}

Sketch torchvision_sketch(const std::vector<int>& n, DType dtype) {
  return {{},
          {{nullptr, dtype, {n[1], 4}}, {nullptr, dtype, {n[1]}}},
          workspace_bound({nullptr, dtype, {1, n[1]}}, n[1])};
}

Outline head_sample(const Sizes& s) { return {{}, {{s.n, 4 + s.b, s.a}, {2}}}; }
Outline onnx_sample(const Sizes& s) { return {{}, {{s.n, s.a, 4}, {s.n, s.b, s.a}, {2}}}; }
Outline torchvision_sample(const Sizes& s) { return {{}, {{s.a, 4}, {s.a}, {s.a}}}; }

Outline nvidia_sample(const Sizes& s) {
  return {{{"num_classes", count_attribute(s.b)}, {"max_candidates_per_class", {3}}},
          {{s.n, s.a, 1, 4}, {s.n, s.a, s.b}}};
}

Outline mmdeploy_sample(const Sizes& s) {
  Outline outline = nvidia_sample(s);
  outline.attributes["return_index"] = {1};
  return outline;
}

const bool kAdded =
    add<head, head_sketch>("head_nms", head_sample, reference::head_nms) &&
    add<nvidia, batched_sketch>("nvidia_batched_nms", nvidia_sample, reference::nvidia_batched_nms) &&
    add<mmdeploy, batched_sketch>("mmdeploy_batched_nms", mmdeploy_sample, reference::mmdeploy_batched_nms) &&
    add<onnx, onnx_sketch>("onnx_nms", onnx_sample, reference::onnx_nms, false) &&
    add<torchvision, torchvision_sketch>("torchvision_nms", torchvision_sample, reference::torchvision_nms,
                                         false);

}  // namespace
}  // namespace perceptops::test
