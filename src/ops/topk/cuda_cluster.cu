// Top-k of a few long rows in one launch, by a cluster of blocks for each. All draw the same samples, which
// give the floor and cut the ranks above it into a range for each block. A block reads its slice, and sends
// each rank that reaches the floor to the shared memory of the range's owner. Then each sorts and writes its
// own range.

#include <algorithm>
#include <bit>

#include "ops/topk/cuda_kernels.cuh"
#include "ops/topk/cuda_row_select.cuh"
#include "ops/topk/cuda_rows.cuh"

namespace perceptops::topk::cluster {
namespace {

using cuda::BlockSelect;

constexpr int kMaxMembers = 8;  // the largest portable cluster; a device may allow fewer
constexpr int kMinSlice = 1024;
constexpr unsigned kInbox = 8192;

/// A range spans a sample or two, and with ties one block may send all of it.
constexpr unsigned kSparsest = kInbox / kMaxMembers / 8;

/// On an H100, half a block is about 0.8 microseconds faster up to this slice, as its barriers cost less.
constexpr int kLongestSliceOfHalfBlock = 1 << 16;

/// A cluster lies within one group of multiprocessors, so those of over two blocks leave some unused.
constexpr int kUsablePercent = 90;

/// What the blocks tell each other. It follows BlockSort's shared memory, and the inbox follows it.
struct alignas(16) Counts {
  unsigned sent[kMaxMembers][kMaxMembers];  ///< By sender, then by owner.
  unsigned outgoing[kMaxMembers];
};

std::size_t shared_bytes(int threads) {
  return BlockSelect::shared_bytes(threads) + sizeof(Counts) + kInbox * sizeof(Rank);
}

#if __CUDA_ARCH__ >= 900
class ClusterSelect : public RowSelect {
 public:
  __device__ ClusterSelect(std::byte* shared, unsigned member_bits)
      : RowSelect(shared),
        counts_(reinterpret_cast<Counts*>(shared + shared_bytes(blockDim.x))),
        inbox_(reinterpret_cast<Rank*>(counts_ + 1)),
        member_bits_(member_bits) {
    if (threadIdx.x < kMaxMembers) counts_->outgoing[threadIdx.x] = 0;
    __cluster_barrier_arrive_relaxed();  // no block's memory may be written before it runs
  }

  [[nodiscard]] __device__ unsigned members() const { return 1U << member_bits_; }
  [[nodiscard]] __device__ unsigned me() const { return blockIdx.x & (members() - 1); }

  /// Calls emit(place, rank) for this block's share of the row's best `k`.
  template <class T, class Emit>
  __device__ void select(const cuda::ValueRanks<T>& row, const cuda::ValueRanks<T>& slice, unsigned k,
                         const RowPlan& plan, const Emit& emit) {
    Scanner<T> scanner(slice);
    const Guess guess = guess_floor_of(row, plan, scanner);
    list(scanner, guess.floor);
    __cluster_barrier_wait();
    send_to_owners(guess, me() * room(), room());
    tell_counts();
    Share share = own_share();
    if (share.total >= k) receive(guess, share);
    if (share.total < k) {  // the guess was bad, and the first block starts again by itself
      if (me() != 0) return;
      share = {0, collect_best(row, k, guess.floor), k, false};
    }
    if (share.before >= k || share.count == 0) return;
    sort(share.count, min(share.count, k - share.before),
         [&](unsigned place, Rank rank) { emit(share.before + place, rank); });
  }

 private:
  struct Share {
    unsigned before;  ///< In better ranges.
    unsigned count;
    unsigned total;  ///< 0 if some block's buffer is too small.
    bool spilled;    ///< Some sender's part of an inbox was too small.
  };

  /// Each sender has a part of every inbox, since atomics on another block's memory are slow.
  [[nodiscard]] __device__ unsigned room() const { return kInbox >> member_bits_; }

  template <class T>
  __device__ static T* in_block(unsigned member, T* own) {
    return static_cast<T*>(__cluster_map_shared_rank(own, member));
  }

  /// Writes up to `most` ranks for each owner, which follow `start` and those that `outgoing` counts.
  __device__ void send_to_owners(const Guess& guess, unsigned start, unsigned most) {
    const unsigned count = control_->count <= capacity() ? control_->count : 0;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
      const Rank rank = ranks_[i];
      if (rank < guess.floor) continue;
      unsigned owner = 0;
#pragma unroll 1
      for (unsigned step = members() / 2; step > 0; step /= 2) {
        if (rank < guess.steps[((owner + step) * guess.count - 1) >> member_bits_]) owner += step;
      }
      const unsigned place = atomicAdd(&counts_->outgoing[owner], 1);
      if (place < most) in_block(owner, inbox_)[start + place] = rank;
    }
  }

  __device__ static void await_cluster() {
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
  }

  __device__ void tell_counts() {
    __syncthreads();
    if (threadIdx.x < members() * kMaxMembers) {
      const unsigned owner = threadIdx.x % kMaxMembers;
      in_block(threadIdx.x / kMaxMembers, counts_)->sent[me()][owner] =
          control_->count <= capacity() ? counts_->outgoing[owner] : capacity() + 1;
    }
    await_cluster();
  }

  [[nodiscard]] __device__ Share own_share() const {
    const unsigned owner = cuda::lane_index() % kMaxMembers;
    const unsigned sender = cuda::lane_index() / kMaxMembers;
    const auto sent_by = [&](unsigned member) {
      return member < members() ? counts_->sent[member][owner] : 0;
    };
    const unsigned early = sent_by(sender);
    const unsigned late = sent_by(sender + kMaxMembers / 2);
    const unsigned both = early + late;
    unsigned owned = both + __shfl_xor_sync(cuda::kAllLanes, both, kMaxMembers);
    owned += __shfl_xor_sync(cuda::kAllLanes, owned, 2 * kMaxMembers);
    const unsigned total = cuda::warp_sum(both);
    return {cuda::warp_sum(owner < me() ? both : 0), cuda::warp_sum(owner == me() ? both : 0),
            cuda::warp_max(owned) <= capacity() ? total : 0, cuda::warp_max(max(early, late)) > room()};
  }

  /// Packs the inbox into the buffer.
  __device__ void receive(const Guess& guess, const Share& share) {
    if (share.spilled) return receive_again(guess, share);
    const unsigned lane = cuda::lane_index();
    const unsigned threads = blockDim.x >> member_bits_;
    const unsigned from = threadIdx.x >> (__ffs(threads) - 1);
    const unsigned start = cuda::warp_sum(lane < from ? counts_->sent[lane][me()] : 0);
#pragma unroll 1
    for (unsigned i = threadIdx.x & (threads - 1); i < counts_->sent[from][me()]; i += threads) {
      ranks_[start + i] = inbox_[from * room() + i];
    }
    __syncthreads();
  }

  /// Where neighbouring values are alike, one block may send most of a range. Now that all know the counts,
  /// each sends its ranks again, right behind those of the block before.
  __device__ void receive_again(const Guess& guess, const Share& share) {
    if (threadIdx.x < members()) {
      unsigned earlier = 0;
      for (unsigned sender = 0; sender < me(); ++sender) earlier += counts_->sent[sender][threadIdx.x];
      counts_->outgoing[threadIdx.x] = earlier;
    }
    __syncthreads();
    send_to_owners(guess, 0, kInbox);
    await_cluster();
    load(cuda::stored_ranks(inbox_, share.count));
  }

  Counts* counts_;
  Rank* inbox_;
  unsigned member_bits_;
};
#endif

template <class T>
__global__ __launch_bounds__(cuda::kMaxThreads) void select_in_cluster([[maybe_unused]] Rows rows,
                                                                       [[maybe_unused]] unsigned member_bits,
                                                                       [[maybe_unused]] unsigned slice_length,
                                                                       [[maybe_unused]] RowPlan plan) {
#if __CUDA_ARCH__ >= 900
  ClusterSelect best(cuda::shared_memory(), member_bits);
  const unsigned row = blockIdx.x >> member_bits;
  const unsigned first = best.me() * slice_length;
  const auto slice =
      rows.slice<T>(row, first, best.me() + 1 == best.members() ? rows.p.length - first : slice_length);
  cuda::await_previous_kernel();
  best.select(rows.whole<T>(row), slice, rows.p.k, plan,
              [&](unsigned place, Rank rank) { rows.write<T>(row, place, rank); });
#endif
}

/// A power of two.
int most_members(const Problem& p, const cuda::Launcher& launch) {
  int granted = 1;
  with_value_type(p.dtype, [&]<class T>(T) {
    granted = launch.largest_cluster(reinterpret_cast<const void*>(select_in_cluster<T>), cuda::kMaxThreads,
                                     shared_bytes(cuda::kMaxThreads));
  });
  return static_cast<int>(std::bit_floor<unsigned>(std::clamp(granted, 1, kMaxMembers)));
}

}  // namespace

bool can_serve(const Problem& p, const cuda::Launcher& launch) {
  return launch.hopper() && shared_bytes(cuda::kMaxThreads) <= launch.max_shared_bytes() &&
         p.k * std::int64_t{BlockSelect::kSamplingSlack} <=
             cuda::kMaxThreads * BlockSelect::kRanksPerThread &&
         p.length >= kMaxMembers * kMinSlice && most_members(p, launch) > 1;
}

int member_count(const Problem& p, const cuda::Launcher& launch) {
  const std::int64_t rows = p.outer * p.inner;
  const int usable = launch.multiprocessors() * kUsablePercent / 100;
  int members = most_members(p, launch);
  while (members > 1 && rows * members > (members > 2 ? usable : launch.multiprocessors())) members /= 2;
  return members;
}

void run(const Problem& p, int members, const cuda::Launcher& launch) {
  const Rows rows(p);
  constexpr int kHalfBlock = cuda::kMaxThreads / 2;
  const bool half_does = p.k * BlockSelect::kSamplingSlack <= kHalfBlock * BlockSelect::kRanksPerThread &&
                         p.length / members <= kLongestSliceOfHalfBlock;
  const int threads = half_does ? kHalfBlock : cuda::kMaxThreads;
  const cuda::Grid grid{rows.count() * members, threads, shared_bytes(threads), members};
  with_value_type(p.dtype, [&]<class T>(T) {
    const int slice_length = p.length / members / cuda::kPerVector<T> * cuda::kPerVector<T>;
    launch(select_in_cluster<T>, grid, rows, std::countr_zero<unsigned>(members), slice_length,
           RowPlan(p, p.length, threads, kSparsest));
  });
}

}  // namespace perceptops::topk::cluster
