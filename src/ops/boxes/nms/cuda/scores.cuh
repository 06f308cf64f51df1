#pragma once

#include "cuda/rank_sources.cuh"
#include "ops/boxes/nms/cuda/plan.cuh"

namespace perceptops::nms {

/// One image's scores, wherever they lie, as a source of ranks without the background.
class ScoreRanks {
 public:
  /// `dtype` is the scores'. A kernel that passes a constant gets code for that type alone.
  __device__ ScoreRanks(const Problem& p, const CudaPlan& plan, DType dtype, std::int64_t image,
                        float threshold)
      : p_(p),
        plan_(plan),
        dtype_(dtype),
        image_(image),
        anchors_(anchors_of(p, image)),
        lowest_(Rank{typed([&]<class T>(T) { return ordered_key(from_float<T>(threshold)); })} << 32) {}

  /// The bounds of a candidate's rank. NaN lies above them, as a threshold and mostly as a score.
  [[nodiscard]] __device__ Rank lowest() const { return lowest_; }
  [[nodiscard]] __device__ Rank highest() const { return make_rank(p_.rules.nan_first ? ~0U : ~0U - 1, 0); }

  [[nodiscard]] __device__ unsigned anchors() const { return anchors_; }
  [[nodiscard]] __device__ unsigned size() const { return anchors_ * p_.class_count; }

  /// 0 for the background, and above `ceiling`.
  [[nodiscard]] __device__ Rank at(unsigned position, Rank ceiling) const {
    const Rank rank = rank_at(position);
    return rank > ceiling || is_skipped(rank) ? 0 : rank;
  }

  /// Visits every rank from `floor` up, and maybe others, of `count` anchors from `first` on. The caller is
  /// number `thread` of `threads` that share the job. With kAwaits it awaits the previous kernel, as late as
  /// it can. kKnownDense spares it the arithmetic of lines.
  template <bool kAwaits = false, bool kKnownDense = false, class Visit>
  __device__ void for_each(unsigned first, unsigned count, Rank floor, unsigned thread, unsigned threads,
                           const Visit& visit) const {
    const auto unless_skipped = [&](Rank rank) {
      if (!is_skipped(rank)) visit(rank);
    };
    if (kKnownDense || plan_.lines.layout != Layout::kScattered) [[likely]] {
      return scan_lines<kAwaits, kKnownDense>(first, count, floor, thread, threads, unless_skipped);
    }
    if (kAwaits) cuda::await_previous_kernel();
#pragma unroll 1
    for (unsigned i = thread; i < count * p_.class_count; i += threads) {
      unless_skipped(rank_at(first * p_.class_count + i));
    }
  }

 private:
  template <class Use>
  __device__ __forceinline__ unsigned typed(const Use& use) const {
    if (dtype_ == DType::kFloat32) return use(float{});
    return dtype_ == DType::kFloat16 ? use(Float16{}) : use(BFloat16{});
  }

  [[nodiscard]] __device__ unsigned key_at(const void* data, std::int64_t index) const {
    return typed([&]<class T>(T) { return ordered_key(static_cast<const T*>(data)[index]); });
  }

  [[nodiscard]] __device__ Rank rank_at(unsigned position) const {
    return make_rank(key_at(p_.scores.data, offset_in(p_.scores, plan_.candidate_at(image_, position))),
                     position);
  }

  [[nodiscard]] __device__ bool is_skipped(Rank rank) const {
    return __builtin_expect(p_.rules.background_class >= 0, 0) &&
           is_background(p_, plan_.candidate_at(image_, position_of(rank)));
  }

  /// Most scores fall below the floor and meet only the gate. The others are read again, from the cache.
  /// A vector may hold a neighbour of its line, such as a box; one that sticks out of the scores is not
  /// loaded.
  template <bool kAwaits, bool kKnownDense, class Visit>
  __device__ void scan_lines(unsigned first_anchor, unsigned count, Rank floor, unsigned thread,
                             unsigned threads, const Visit& visit) const {
    if (count == 0) return;
    const bool dense = kKnownDense || plan_.lines.layout == Layout::kDense;
    const bool by_class = !kKnownDense && plan_.lines.layout == Layout::kByClass;
    const unsigned classes = p_.class_count;
    const unsigned bytes = dtype_ == DType::kFloat32 ? 4 : 2;
    const unsigned width_bits = dtype_ == DType::kFloat32 ? 2 : 3;
    const unsigned in_vector = (1U << width_bits) - 1;

    // Offsets count elements from the vector that holds the first score.
    const auto* start = static_cast<const std::byte*>(p_.scores.data) +
                        (image_ * p_.scores.image_step + first_anchor * p_.scores.anchor_step) * bytes;
    const unsigned skew_bytes = reinterpret_cast<std::uintptr_t>(start) % cuda::kVectorBytes;
    const auto* base = reinterpret_cast<const uint4*>(start - skew_bytes);
    const unsigned skew = skew_bytes >> (4 - width_bits);
    const unsigned lines = dense ? 1 : by_class ? classes : count;
    const unsigned length = dense ? count * classes : by_class ? count : classes;
    const auto step = static_cast<unsigned>(by_class ? p_.scores.column_step : p_.scores.anchor_step);
    const unsigned end = skew + (lines - 1) * step + length;
    const unsigned vectors = dense ? (end + in_vector) >> width_bits : lines * plan_.lines.vectors.narrow();
    const unsigned first_whole = skew != 0;
    const unsigned wholes = max(end >> width_bits, first_whole) - first_whole;
    const unsigned minus_infinities = dtype_ == DType::kFloat32   ? 0xFF800000U
                                      : dtype_ == DType::kFloat16 ? 0xFC00FC00U
                                                                  : 0xFF80FF80U;

    const auto line_of = [&](unsigned index) {
      return kKnownDense ? cuda::Divisor::Result<unsigned>{0, index} : plan_.lines.vectors.divide(index);
    };

    if (kAwaits) cuda::await_previous_kernel();
#pragma unroll 1
    for (unsigned first = thread; first < vectors; first += cuda::kGateVectors * threads) {
      uint4 loaded[cuda::kGateVectors];
#pragma unroll
      for (int j = 0; j < cuda::kGateVectors; ++j) {
        const unsigned index = first + j * threads;
        const auto [line, vector] = line_of(index);
        const unsigned number = ((skew + line * step) >> width_bits) + vector;
        const unsigned unloaded = index < vectors ? ~0U : minus_infinities;  // NaNs pass the gate
        loaded[j] = {unloaded, unloaded, unloaded, unloaded};
        if (index < vectors && number - first_whole < wholes) loaded[j] = base[number];
      }
      unsigned passed = typed([&]<class T>(T) { return cuda::Gate<T>(key_of(floor), 0).passing(loaded); });
      while (passed != 0) {
        const unsigned bit = cuda::take_highest_bit(passed);
        const unsigned element = typed([&]<class T>(T) { return cuda::Gate<T>::element_of(bit); });
        const unsigned index = first + (element >> width_bits) * threads;
        const auto [line, vector] = line_of(index);
        const unsigned line_start = skew + line * step;
        const unsigned at = (vector << width_bits) + (element & in_vector) - (line_start & in_vector);
        if (index >= vectors || at >= length) continue;
        const unsigned position = by_class ? at * classes + line : line * classes + at;
        visit(make_rank(key_at(base, line_start + at), first_anchor * classes + position));
      }
    }
  }

  const Problem& p_;
  const CudaPlan& plan_;
  DType dtype_;
  std::int64_t image_;
  unsigned anchors_;
  Rank lowest_;
};

}  // namespace perceptops::nms
