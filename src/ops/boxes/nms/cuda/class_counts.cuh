#pragma once

#include "cuda/collectives.cuh"
#include "ops/boxes/nms/cuda/plan.cuh"

namespace perceptops::nms {

/// Two words for each class of an image, in the workspace: how many boxes it has kept, and how many
/// candidates it has had. Labels can be any number, so their classes are hashed, and the second word then
/// tells which anchor took the place.
class ClassCounts {
 public:
  __device__ ClassCounts(const Problem& p, const CudaPlan& plan) : p_(p), plan_(plan) {}

  /// A barrier must follow.
  __device__ void clear() const {
    for (std::int64_t i = threadIdx.x; i < plan_.class_counts.size; i += blockDim.x) words()[i] = 0;
  }

  [[nodiscard]] __device__ unsigned place_of(const Candidate& candidate) const {
    if (!p_.labels.present()) return candidate.column;
    const std::int64_t label = label_of(p_, candidate);
    const auto mask = static_cast<unsigned>(plan_.class_counts.size / 2 - 1);
    for (auto place = static_cast<unsigned>(static_cast<std::uint64_t>(label) * 0x9E3779B97F4A7C15U >> 32);;
         ++place) {
      const unsigned owner = atomicCAS(offered(place & mask), 0, candidate.anchor + 1);
      if (owner == 0 || label_of(p_, {candidate.image, static_cast<std::int32_t>(owner - 1), 0}) == label) {
        return place & mask;
      }
    }
  }

  [[nodiscard]] __device__ unsigned* kept(unsigned place) const { return words() + 2 * std::int64_t{place}; }
  [[nodiscard]] __device__ unsigned* offered(unsigned place) const { return kept(place) + 1; }

  /// The threads that `ask` each add one to a count, in their order. Tells whether the caller's stayed within
  /// the cap. Only a class that reaches its cap in this very call needs that order. `places` is shared memory
  /// for one word a thread.
  __device__ static bool fits(bool ask, unsigned place, unsigned* count, unsigned cap, unsigned* places) {
    unsigned before = ask ? load_fresh(count) : cap;
    ask = before < cap;
    places[threadIdx.x] = ask ? place : ~0U;
    __syncthreads();
    if (ask) atomicAdd(count, 1);
    __syncthreads();
    if (ask && load_fresh(count) > cap) {
      for (unsigned i = 0; i < threadIdx.x; ++i) before += places[i] == place;
    }
    __syncthreads();
    return before < cap;
  }

 private:
  [[nodiscard]] __device__ unsigned* words() const { return plan_.class_counts.of(blockIdx.x); }

  const Problem& p_;
  const CudaPlan& plan_;
};

}  // namespace perceptops::nms
