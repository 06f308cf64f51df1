#pragma once

#include "cuda/collectives.cuh"
#include "cuda/vectors.cuh"

namespace perceptops::cuda {

/// Writes zeros that nothing in the kernel reads or overwrites. They are the first to leave the cache.
///
/// With `background`, Hopper's copy engine writes them while the threads go on; every run must then be whole,
/// aligned vectors. All of a block's threads make one writer together.
class ZeroWriter {
 public:
  __device__ explicit ZeroWriter([[maybe_unused]] bool background) {
#if __CUDA_ARCH__ >= 900
    __shared__ alignas(128) uint4 zeros[kChunkBytes / kVectorBytes];
    if (!background) return;
    for (unsigned i = threadIdx.x; i < kChunkBytes / kVectorBytes; i += blockDim.x) zeros[i] = uint4{};
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    source_ = static_cast<unsigned>(__cvta_generic_to_shared(zeros));
#endif
  }
  ZeroWriter(const ZeroWriter&) = delete;

  /// The block's shared memory must outlive the copies from it.
  __device__ ~ZeroWriter() {
#if __CUDA_ARCH__ >= 900
    if (source_ != kNone)
      asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
#endif
  }

  /// The caller is number `member` of at least 8 `members` in team `team` of `teams`, which share the job.
  template <class Index>
  __device__ void write(float* data, Index count, unsigned member, unsigned members, unsigned team = 0,
                        unsigned teams = 1) const {
    if (source_ == kNone)
      return fill_zero<true>(data, count, Index{team} * members + member, Index{teams} * members);
    constexpr Index kChunk = kChunkBytes / sizeof(float);
    if (member != members - 1) return;
#pragma unroll 1
    for (Index first = team * kChunk; first < count; first += teams * kChunk)
      copy(data + first, static_cast<unsigned>(min(count - first, kChunk)) * sizeof(float));
  }

 private:
  static constexpr unsigned kChunkBytes = 2048;
  static constexpr unsigned kNone = ~0U;

  __device__ void copy([[maybe_unused]] float* target, [[maybe_unused]] unsigned bytes) const {
#if __CUDA_ARCH__ >= 900
    std::uint64_t policy = 0;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    asm volatile(
        "cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [%0], [%1], %2, %3;" ::"l"(target),
        "r"(source_), "r"(bytes), "l"(policy)
        : "memory");
#endif
  }

  unsigned source_ = kNone;
};

}  // namespace perceptops::cuda
