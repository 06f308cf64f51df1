#pragma once

#include "ops/boxes/nms/cuda/window.cuh"
#include "ops/boxes/nms/output.h"

namespace perceptops::nms {

/// Takes an image through its windows and writes its outputs. The state is the same in every thread of the
/// block. Blockers, the boxes that remove later ones, are known by their positions, and are read again.
///
/// Without kGeneral, suppression is greedy, with no cap on a class and no grid, which saves registers.
template <class Geometry, bool kGeneral>
class Suppression {
 public:
  __device__ Suppression(const Task<Geometry>& task, const CudaPlan& plan, float iou, std::byte* shared)
      : task_(task),
        p_(task.p),
        plan_(plan),
        iou_(iou),
        shared_(*reinterpret_cast<WindowMemory<Geometry>*>(shared)),
        grid_from_(plan.grid_from) {
    if (!kGeneral || plan.class_counts.size == 0) return;
    ClassCounts(p_, plan_).clear();
    __syncthreads();
  }

  /// Whether no later candidate can be kept.
  [[nodiscard]] __device__ bool done() const {
    return found_ >= limit() ||
           (kGeneral && p_.rules.max_candidates_per_class > 0 && offered_ == room_in_classes(p_));
  }

  /// Takes the next best candidates, one from each thread that has one; the others give any of theirs. `last`
  /// promises that no more follow.
  __device__ void take_window(bool present, unsigned position, bool last) {
    const Candidate candidate = plan_.candidate_at(blockIdx.x, position);
    const unsigned score = score_bits(candidate);
    const std::int64_t label = label_of(p_, candidate);
    const auto box = read_box(task_, candidate);
    const Rival<Geometry> rival = rival_of(task_, box, label, iou_);

    const ClassCounts counts(p_, plan_);
    const unsigned class_cap = kGeneral ? p_.rules.max_per_class : 0;
    const unsigned class_place = class_cap > 0 && present ? counts.place_of(candidate) : 0;
    auto* thread_words = reinterpret_cast<unsigned*>(shared_.groups());
    if (kGeneral && p_.rules.max_candidates_per_class > 0) {
      present = ClassCounts::fits(present, candidate.column, counts.offered(candidate.column),
                                  p_.rules.max_candidates_per_class, thread_words);
      offered_ += __syncthreads_count(present);
    }

    const Window<Geometry> window(task_.geometry, iou_, shared_, rival, present);
    bool alive = survives_blockers(window, rival, present);
    unsigned slot = 0;
    unsigned blocker = 0;
    if (!kGeneral || p_.rules.greedy) {
      blocker = slot =
          window.settle(alive, found_, limit(), class_cap, class_place, counts.kept(class_place));
      blockers_ = found_;
    } else {
      window.publish(rival, present);
      __syncthreads();
      alive = alive && !window.removed_by_groups(threadIdx.x);
      blocker = window.take_slot(present, blockers_);
      if (class_cap > 0)
        alive = ClassCounts::fits(alive, class_place, counts.kept(class_place), class_cap, thread_words);
      __syncthreads();
      slot = window.take_slot(alive, found_);
    }

    const bool continues = !last && !done();
    const bool waits = continues && plan_.blockers.size == 0;
    if (waits) waiting_ = found_;
    if (continues && !waits && blocker < blockers_) blockers()[blocker] = position;
    if (slot < limit()) {
      write_detection(task_, slot, candidate, box, score_from(score), waits ? position : shown_label(label));
    }
    if (continues) __syncthreads();
  }

  /// `padded` tells that all rows were padded before the first window.
  __device__ void finish(bool padded) const {
    if (threadIdx.x == 0) write_count(p_, blockIdx.x, min(found_, limit()));
    if (padded && waiting_ == 0) return;
#pragma unroll 1
    for (unsigned slot = threadIdx.x; slot < waiting_; slot += blockDim.x) {
      blockers()[slot] = shown_label(label_of(p_, plan_.candidate_at(blockIdx.x, blockers()[slot])));
    }
    if (!padded) write_padding(p_, blockIdx.x, min(found_, limit()), threadIdx.x, blockDim.x);
  }

 private:
  [[nodiscard]] __device__ unsigned limit() const { return p_.rules.max_output_boxes; }

  /// Converting a score at once would hold up the loads that follow it.
  [[nodiscard]] __device__ unsigned score_bits(const Candidate& candidate) const {
    const std::int64_t at = offset_in(p_.scores, candidate);
    if (p_.scores.dtype == DType::kFloat32) return static_cast<const unsigned*>(p_.scores.data)[at];
    return static_cast<const std::uint16_t*>(p_.scores.data)[at];
  }

  [[nodiscard]] __device__ float score_from(unsigned bits) const {
    if (p_.scores.dtype == DType::kFloat16) return to_float(Float16{static_cast<std::uint16_t>(bits)});
    return float_from_bits(p_.scores.dtype == DType::kFloat32 ? bits : bits << 16);
  }

  [[nodiscard]] __device__ unsigned* blockers() const {
    if (plan_.blockers.size > 0) return plan_.blockers.of(blockIdx.x);
    return static_cast<unsigned*>(p_.out.classes) + output_row(p_, blockIdx.x, 0);
  }

  [[nodiscard]] __device__ Rival<Geometry> rival_at(unsigned position) const {
    const Candidate candidate = plan_.candidate_at(blockIdx.x, position);
    return rival_of(task_, read_box(task_, candidate), label_of(p_, candidate), iou_);
  }

  __device__ bool survives_blockers(const Window<Geometry>& window, const Rival<Geometry>& rival,
                                    bool present) {
    if (blockers_ == 0) return present;
    Verdict verdict = present ? Verdict::kUnknown : Verdict::kRemoved;
    if (kGeneral && blockers_ >= grid_from_ && blockers_ <= plan_.cell_entries.size) {
      const Cells cells = updated_cells();
      if (present) verdict = search(cells, rival);
      const unsigned unknown = __syncthreads_count(verdict == Verdict::kUnknown);
      if (unknown == 0) return verdict == Verdict::kStays;
      if (unknown > blockDim.x / 8) grid_from_ = 2 * blockers_;
    }
    for (unsigned first = 0; first < blockers_; first += blockDim.x) {
      const unsigned count = min(blockers_ - first, blockDim.x);
      if (cuda::warp_index() * cuda::kWarp < count) {
        window.publish(rival_at(blockers()[first + min(threadIdx.x, count - 1)]), threadIdx.x < count);
      }
      __syncthreads();
      if (verdict == Verdict::kUnknown && window.removed_by_groups(count)) verdict = Verdict::kRemoved;
      __syncthreads();
    }
    return verdict != Verdict::kRemoved;
  }

  /// Enters the blockers that the grid lacks.
  __device__ Cells updated_cells() {
    const Cells cells{plan_.cell_heads.of(blockIdx.x), plan_.cell_entries.of(blockIdx.x),
                      static_cast<unsigned>(plan_.cell_heads.size - 1)};
    if (entered_ == 0) {
      for (std::int64_t i = threadIdx.x; i < plan_.cell_heads.size; i += blockDim.x)
        cells.heads[i] = CellEntry::kEnd;
      if (threadIdx.x < 2) shared_.levels[threadIdx.x] = 0;
      __syncthreads();
    }
#pragma unroll 1
    for (unsigned i = entered_ + threadIdx.x; i < blockers_; i += blockDim.x) {
      const unsigned position = blockers()[i];
      const Rival<Geometry> blocker = rival_at(position);
      const Box hull = task_.geometry.hull(blocker.shape);
      if (!is_somewhere(hull)) continue;
      std::int32_t* head = cells.heads + (cell_hash(hull, blocker.label) & cells.bucket_mask);
      cells.entries[i] = {hull, atomicExch(head, static_cast<std::int32_t>(i)),
                          static_cast<std::int32_t>(position)};
      atomicOr(&shared_.levels[level_of(hull) / 32], 1U << level_of(hull) % 32);
    }
    entered_ = blockers_;
    __syncthreads();
    return cells;
  }

  __device__ Verdict search(const Cells& cells, const Rival<Geometry>& rival) const {
    // A step waits for L2. In that time the groups get through about this many blockers.
    constexpr unsigned kBlockersPerStep = 64;
    constexpr unsigned kLeastSteps = 32;
    if (!is_somewhere(task_.geometry.hull(rival.shape))) return Verdict::kStays;
    return cells.search(task_.geometry.reach(rival.shape, iou_), rival.label,
                        std::uint64_t{shared_.levels[1]} << 32 | shared_.levels[0],
                        kLeastSteps + blockers_ / kBlockersPerStep, [&](unsigned position) {
                          return clash(task_.geometry, rival_at(position), rival, iou_);
                        });
  }

  const Task<Geometry>& task_;
  const Problem& p_;
  const CudaPlan& plan_;
  float iou_;
  WindowMemory<Geometry>& shared_;

  unsigned found_ = 0;  ///< It may pass the limit.
  unsigned blockers_ = 0;
  unsigned waiting_ = 0;  ///< This many slots hold a position for a class.
  unsigned offered_ = 0;  ///< Candidates within max_candidates_per_class.
  unsigned entered_ = 0;  ///< Blockers in the grid.
  unsigned grid_from_;
};

}  // namespace perceptops::nms
