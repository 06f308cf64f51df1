#pragma once

#include <unordered_map>

#include "ops/boxes/nms/cpu/blockers.h"
#include "ops/boxes/nms/output.h"

namespace perceptops::nms {

template <class Geometry>
void suppress_image(const Task<Geometry>& task, std::int64_t image, Candidates& candidates,
                    Blockers<Geometry>& blockers) {
  const Problem& p = task.p;
  candidates.start(image);
  blockers.clear();
  std::unordered_map<std::int64_t, std::int32_t> kept_of_class;
  std::int32_t count = 0;
  while (count < p.rules.max_output_boxes) {
    const std::optional<Candidate> candidate = candidates.next();
    if (!candidate) break;
    const std::int64_t label = label_of(p, *candidate);
    std::int32_t* class_size = p.rules.max_per_class > 0 ? &kept_of_class[label] : nullptr;
    const bool has_room = class_size == nullptr || *class_size < p.rules.max_per_class;
    if (!has_room && p.rules.greedy) continue;
    const auto box = read_box(task, *candidate);
    if (!blockers.admit(rival_of(task, box, label, candidates.call().thresholds.iou)) || !has_room) continue;
    if (class_size != nullptr) ++*class_size;
    write_detection(task, count++, *candidate, box, score_of(p, *candidate), shown_label(label));
  }
  write_count(p, image, count);
  write_padding(p, image, count);
}

template <class Geometry>
constexpr Backend<Task<Geometry>> cpu_backend() noexcept {
  return {.kernels = {},
          .workspace_size = [](const Task<Geometry>& task) { return cpu_workspace_size(task.p); },
          .run =
              [](const Task<Geometry>& task, const Call& call) {
                share_images(task.p, call, [&](Candidates& candidates, std::int64_t begin, std::int64_t end) {
                  Blockers<Geometry> blockers(task.geometry, candidates.call());
                  for (std::int64_t image = begin; image < end; ++image) {
                    suppress_image(task, image, candidates, blockers);
                  }
                });
              }};
}

}  // namespace perceptops::nms
