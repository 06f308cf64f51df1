#pragma once

#include "cuda/rank_sources.cuh"

namespace perceptops::topk {

/// Lists the values of a run that may reach a floor, for a whole block.
///
/// With 32 warps, every instruction costs the block about 16 cycles, however few lanes run it. So a warp
/// reserves room for a whole batch at once, and the loop over the values that passed does little more than
/// store them.
template <class T>
class Scanner {
 public:
  __device__ explicit Scanner(const cuda::ValueRanks<T>& values)
      : values_(values),
        head_(values.stride == 1 ? min(values.count, cuda::unaligned_head(values.data)) : values.count),
        vectors_((values.count - head_) / kWidth) {}

  /// Begins to read, which needs no floor yet.
  __device__ void start() { load(first_vector()); }

  /// Adds to `listed` even past the list's room, and gives how many of the thread's ranks lie below the
  /// floor.
  __device__ unsigned list(Rank floor, Rank* list, unsigned room, unsigned* listed) {
    // Past the floor's own position an equal value falls short, and there may be any number of those.
    constexpr std::uint32_t kKeyStep = sizeof(T) == 2 ? 1U << 16 : 1;
    const cuda::Gate<T> past_floor(min(key_of(floor), ~kKeyStep) + kKeyStep, values_.flip);
    cuda::Gate<T> gate(key_of(floor), values_.flip);
    unsigned strays = 0;
#pragma unroll 1
    for (unsigned first = first_vector(); first - cuda::lane_index() < vectors_;) {
      const unsigned position = values_.first_position + head_ + first * kWidth;
      const T* batch = values_.data + head_ + first * kWidth;
      if (position > position_of(floor)) gate = past_floor;
      unsigned passed = gate.passing(loaded_);
      if (first + kLastVector >= vectors_) {
        passed &=
            cuda::Gate<T>::bits_of_vectors(ceil_div<unsigned>(vectors_ - min(first, vectors_), cuda::kWarp));
      }
      first += cuda::kGateVectors * blockDim.x;
      load(first);

      const unsigned through = cuda::sum_through_lane(__popc(passed));
      unsigned end = 0;
      if (cuda::lane_index() == cuda::kWarp - 1) end = atomicAdd(listed, through);
      end = __shfl_sync(cuda::kAllLanes, end, cuda::kWarp - 1) + through;
      if (end > room) passed = 0;
      for (Rank* place = list + end; passed != 0;) {
        const unsigned element = cuda::Gate<T>::element_of(cuda::take_highest_bit(passed));
        const unsigned offset = element + element / kWidth * (cuda::kWarp - 1) * kWidth;
        const Rank rank = make_rank(ordered_key(batch[offset]) ^ values_.flip, position + offset);
        strays += rank < floor;
        *--place = rank;
      }
      __syncwarp();
    }
    const unsigned in_vectors = vectors_ * kWidth;
    cuda::indexed_ranks(values_.count - in_vectors, [&](unsigned i) {
      return values_.at(i < head_ ? i : i + in_vectors);
    }).for_each(floor, [&](Rank rank) {
      if (rank < floor) return;
      const unsigned place = atomicAdd(listed, 1);
      if (place < room) list[place] = rank;
    });
    return strays;
  }

 private:
  static constexpr unsigned kWidth = cuda::kPerVector<T>;
  static constexpr unsigned kLastVector = (cuda::kGateVectors - 1) * cuda::kWarp;

  /// A warp's batch is 2 KB in a row.
  __device__ static unsigned first_vector() {
    return cuda::warp_index() * cuda::kGateVectors * cuda::kWarp + cuda::lane_index();
  }

  __device__ void load(unsigned first) {
    const auto* body = reinterpret_cast<const uint4*>(values_.data + head_) + first;
#pragma unroll
    for (int j = 0; j < cuda::kGateVectors; ++j) {
      if (first + j * cuda::kWarp < vectors_) loaded_[j] = body[j * cuda::kWarp];
    }
  }

  cuda::ValueRanks<T> values_;
  unsigned head_;
  unsigned vectors_;
  uint4 loaded_[cuda::kGateVectors]{};
};

}  // namespace perceptops::topk
