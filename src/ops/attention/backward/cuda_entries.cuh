#pragma once

#include "ops/attention/backward/cuda_hits.cuh"

// How a block turns its hits into entries, and sorts those by their keys. No step uses an atomic, so
// the entries' order depends on the input alone.
namespace perceptops::attention_backward {

inline constexpr int kBandWarps = kBandThreads / cuda::kWarp;

/// Entries are read so many at once, past the last if need be.
inline constexpr int kEntriesInFlight = 4;

/// A round's entries, in order.
struct alignas(16) Entries {
  /// For the even one of an entry's two pixels, and for the odd one. So a pixel reads one array.
  float weights[2][kMaxEntries + kEntriesInFlight];
  Label labels[kMaxEntries + kEntriesInFlight];  ///< With the band's own keys.
};

class EntrySorter {
  static constexpr int kRows = kMaxEntries / kBandThreads;

 public:
  struct Memory {
    union {
      Entries entries;
      struct {
        Hit hits[kMaxEntries];
        alignas(16) unsigned counters[kBandWarps][kMaxCountedKeys / 2];  ///< Two buckets' in each.
      };
    };
    std::uint16_t starts[kMaxBandPixels + 3];  ///< Of each key's entries.
  };

  /// Takes so many of `memory.hits`, and ends with a barrier.
  __device__ static void sort(Memory& memory, Plane& plane, Band band, unsigned hits) {
    EntrySorter sorter(memory, plane, hits);
    sorter.fetch(band, hits);
    // More keys than counters take two passes.
    constexpr unsigned kDigitBits = 6;
    const bool wide = band.size + 2 > kMaxCountedKeys;
#pragma unroll 1
    for (unsigned shift = 0;; shift = kDigitBits) {
      const unsigned count = sorter.place(wide ? 1U << kDigitBits : band.size + 2, [&](unsigned key) {
        return wide ? (key >> shift) % (1U << kDigitBits) : key;
      });
      if (!wide) return;
      if (shift > 0) return find_starts(memory, band, count);
      sorter.reload(count);
    }
  }

 private:
  /// No pixel of a band has its key.
  static constexpr Label kNone = Label::of(Label::kKeys - 1, 0);

  /// Each warp takes a run of the hits, in pairs of rows of one for each lane.
  __device__ EntrySorter(Memory& memory, Plane& plane, unsigned hits) : memory_(memory), plane_(plane) {
    constexpr unsigned kPair = 2 * cuda::kWarp;
    const unsigned run = ceil_div(hits, kPair * kBandWarps) * kPair;
    const unsigned first = cuda::warp_index() * run;
    first_place_ = first + cuda::lane_index();
    rows_ = 2 * ceil_div(min(run, hits - min(first, hits)), kPair);
  }

  template <class Visit>
  __device__ void for_each_row(const Visit& visit) const {
#pragma unroll
    for (unsigned row = 0; row < kRows; row += 2) {
      if (row >= rows_) break;
      visit(row);
      visit(row + 1);
    }
  }

  __device__ void fetch(Band band, unsigned hits) {
#pragma unroll
    for (unsigned first = 0; first < kRows; first += 4) {
      if (first + 4 <= rows_) {
        fetch_rows<4>(band, hits, first);
      } else if (first < rows_) {
        fetch_rows<2>(band, hits, first);
      }
    }
  }

  /// Drops the hits that only a coarse key placed on the band, and those that add nothing.
  template <int kCount>
  __device__ void fetch_rows(Band band, unsigned hits, unsigned first) {
    Hit own[kCount];
    Splat splats[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      own[i] = memory_.hits[min(first_place_ + (first + i) * cuda::kWarp, hits - 1)];
      splats[i] = global(plane_.splats.splats)[own[i].sample()];
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const unsigned row = first + i;
      const Splat& splat = splats[i];
      const float weight = own[i].row() != 0 ? splat.rows[1] : splat.rows[0];
      const Label label =
          splat.label.moved(own[i].row() * plane_.levels[own[i].level()].width - (band.first - 1));
      const float left = weight * fabsf(splat.left);
      const float right = signbit(splat.left) ? 0 : weight * (1 - splat.left);
      const bool left_is_even = label.key() % 2 != 0;  // keys start one before the pixels
      weights_[row][0] = left_is_even ? left : right;
      weights_[row][1] = left_is_even ? right : left;
      const bool real = first_place_ + row * cuda::kWarp < hits && label.key() <= band.size && weight != 0;
      labels_[row] = real ? label : kNone;
    }
  }

  /// Takes the entries back, for another pass. It ends with a barrier.
  __device__ void reload(unsigned count) {
    for_each_row([&](unsigned row) {
      const unsigned place = first_place_ + row * cuda::kWarp;
      labels_[row] = place < count ? memory_.entries.labels[place] : kNone;
      for (const int parity : {0, 1}) weights_[row][parity] = memory_.entries.weights[parity][place];
    });
    __syncthreads();
  }

  /// Those of `lanes` that have this lane's bucket.
  __device__ static unsigned peers_of(unsigned lanes, unsigned bucket, unsigned buckets) {
#pragma unroll
    for (int bit = 0; 1U << bit < kMaxCountedKeys; ++bit) {
      if ((bit == 4 || bit == 7) && buckets <= 1U << bit) break;  // A test costs as much as a bit.
      // Written in C++, this takes twice the instructions.
      asm volatile(
          "{ .reg .pred set; .reg .b32 lanes; and.b32 lanes, %1, %2; setp.ne.u32 set, lanes, 0;"
          "  vote.sync.ballot.b32 lanes, set, 0xFFFFFFFF; @!set not.b32 lanes, lanes; and.b32 %0, %0, lanes; "
          "}"
          : "+r"(lanes)
          : "r"(bucket), "r"(1U << bit));
    }
    return lanes;
  }

  /// A stable counting sort, in which each warp ranks its entries by counters of its own. It tells how many
  /// entries there are, and ends with a barrier.
  template <class BucketOf>
  __device__ unsigned place(unsigned buckets, const BucketOf& bucket_of) {
    auto* counters = reinterpret_cast<std::uint16_t*>(memory_.counters[cuda::warp_index()]);
#pragma unroll 1
    for (unsigned i = cuda::lane_index(); 8 * i < buckets; i += cuda::kWarp)
      reinterpret_cast<uint4*>(counters)[i] = {};
    unsigned places[kRows] = {};
    for_each_row([&](unsigned row) {
      const bool real = labels_[row] != kNone;
      const unsigned bucket = real ? bucket_of(labels_[row].key()) : 0;
      const unsigned peers = peers_of(__ballot_sync(cuda::kAllLanes, real), bucket, buckets);
      __syncwarp();
      const unsigned earlier = counters[bucket];
      const unsigned rank = earlier + cuda::bits_below(peers, cuda::lane_index());
      __syncwarp();
      if (real && rank == earlier) counters[bucket] = earlier + __popc(peers);
      places[row] = bucket << 16 | rank;
    });
    __syncthreads();
    const unsigned count = count_to_starts(buckets);
    __syncthreads();
    for_each_row([&](unsigned row) {
      const unsigned bucket = places[row] >> 16;
      places[row] = memory_.starts[bucket] + counters[bucket] + (places[row] & 0xFFFF);
    });
    __syncthreads();
    for_each_row([&](unsigned row) {
      if (labels_[row] == kNone) return;
      memory_.entries.labels[places[row]] = labels_[row];
      for (const int parity : {0, 1}) memory_.entries.weights[parity][places[row]] = weights_[row][parity];
    });
    __syncthreads();
    return count;
  }

  /// A thread takes two buckets. Each warp's counters become the sums of the earlier warps'.
  __device__ unsigned count_to_starts(unsigned buckets) {
    static_assert(kMaxCountedKeys == 2 * kBandThreads);
    const bool has_buckets = 2 * threadIdx.x < buckets;
    unsigned counts = 0;
    if (has_buckets) {
      unsigned of_warps[kBandWarps];
#pragma unroll
      for (int warp = 0; warp < kBandWarps; ++warp) of_warps[warp] = memory_.counters[warp][threadIdx.x];
#pragma unroll
      for (int warp = 0; warp < kBandWarps; ++warp) {
        memory_.counters[warp][threadIdx.x] = counts;
        counts += of_warps[warp];
      }
    }
    const auto [before, total] = cuda::Team{kBandThreads}.prefix(counts, plane_.totals[0]);
    const auto even = [](unsigned pair) { return pair & 0xFFFF; };
    const auto both = [&](unsigned pair) { return even(pair) + (pair >> 16); };
    if (has_buckets) {
      memory_.starts[2 * threadIdx.x] = both(before);
      memory_.starts[2 * threadIdx.x + 1] = both(before) + even(counts);
    }
    return both(total);
  }

  __device__ static void find_starts(Memory& memory, Band band, unsigned count) {
#pragma unroll 1
    for (unsigned key = threadIdx.x; key < band.size + 2; key += 2 * kBandThreads) {
      unsigned starts[2] = {};
#pragma unroll 1
      for (unsigned step = count == 0 ? 0 : 1U << (31 - __clz(count)); step > 0; step /= 2) {
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          const unsigned further = min(starts[j] + step, count);
          if (memory.entries.labels[further - 1].bits < Label::of(key + j * kBandThreads, 0).bits)
            starts[j] = further;
        }
      }
      memory.starts[key] = starts[0];
      if (key + kBandThreads < band.size + 2) memory.starts[key + kBandThreads] = starts[1];
    }
    __syncthreads();
  }

  Memory& memory_;
  Plane& plane_;
  unsigned first_place_, rows_;

  // Without these zeros the compiler would keep them alive through the whole kernel.
  Label labels_[kRows] = {};
  float weights_[kRows][2] = {};
};

}  // namespace perceptops::attention_backward
