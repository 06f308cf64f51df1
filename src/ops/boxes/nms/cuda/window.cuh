#pragma once

#include "ops/boxes/nms/cuda/box_group.cuh"
#include "ops/boxes/nms/cuda/class_counts.cuh"

// Suppression within a window: the next best candidates of an image, one for each thread, in order.
namespace perceptops::nms {

/// Followed in shared memory by one BoxGroup for each warp.
template <class Geometry>
struct WindowMemory {
  BoxGroup<Geometry> front;
  uint4 maxima[cuda::kWarp];
  unsigned removers[cuda::kWarp];  ///< For each of the front, the earlier ones that would remove it.
  unsigned class_places[cuda::kWarp];
  unsigned class_rooms[cuda::kWarp];
  unsigned totals[cuda::kWarp];
  unsigned kept[cuda::kWarp];     ///< A mask for each warp.
  unsigned removed[cuda::kWarp];  ///< Likewise.
  unsigned levels[2];             ///< Those of the grid that are in use.

  [[nodiscard]] __device__ BoxGroup<Geometry>* groups() {
    return reinterpret_cast<BoxGroup<Geometry>*>(this + 1);
  }
};

template <class Geometry>
std::size_t window_bytes(int threads) {
  return sizeof(WindowMemory<Geometry>) + threads / cuda::kWarp * sizeof(BoxGroup<Geometry>);
}

/// One thread's candidate. All threads of the block make each call, but that of removed_by_groups().
template <class Geometry>
class Window {
 public:
  static constexpr unsigned kNoSlot = ~0U;

  __device__ Window(const Geometry& geometry, float iou, WindowMemory<Geometry>& shared,
                    const Rival<Geometry>& rival, bool present)
      : geometry_(geometry),
        iou_(iou),
        shared_(shared),
        rival_(rival),
        grid_(geometry.hull(rival.shape), present && is_somewhere(geometry.hull(rival.shape)), shared.maxima),
        core_(grid_.bins(geometry.reach(rival.shape, iou).core, rival.label)) {}

  /// Puts a box, or none, in the thread's place in the groups. A barrier must follow.
  __device__ void publish(const Rival<Geometry>& rival, bool present) const {
    BoxGroup<Geometry>& group = shared_.groups()[cuda::warp_index()];
    group.set(cuda::lane_index(), rival);
    group.index(grid_.bins(geometry_.hull(rival.shape), rival.label), present);
  }

  /// By one of their first `count` boxes.
  [[nodiscard]] __device__ bool removed_by_groups(unsigned count) const {
    for (NearMembers near(shared_.groups(), core_, count); near.advance();) {
      if (is_removed_by(near.get())) return true;
    }
    return false;
  }

  /// Numbers the threads that keep their box, from `found` on, and adds them to it.
  __device__ unsigned take_slot(bool keeps, unsigned& found) const {
    const cuda::Prefix place = count(keeps);
    const unsigned slot = keeps ? found + place.before : kNoSlot;
    found += place.total;
    return slot;
  }

  /// Greedy suppression among those `alive`, until `found` reaches `limit`. Gives the thread's slot in the
  /// outputs, which may be past their end. Round by round, the 32 best survivors are settled among
  /// themselves, and those that stay remove later ones. That is quickest where a few boxes remove all the
  /// others.
  ///
  /// `class_cap` is 0, or limits the count `class_size` at the candidate's `class_place`.
  __device__ unsigned settle(bool alive, unsigned& found, unsigned limit, unsigned class_cap,
                             unsigned class_place, unsigned* class_size) const {
    unsigned slot = kNoSlot;
    unsigned survivors_before = 0;
    // Settling at once pays for the whole window, of which a small limit needs only the start.
    bool may_settle_at_once = class_cap == 0 && limit > blockDim.x / 4;
    while (found < limit) {
      const unsigned room = class_cap > 0 && alive ? class_cap - load_fresh(class_size) : 1;
      alive = alive && room > 0;
      const auto [place, survivors] = count(alive);
      if (survivors == 0) break;

      const bool slow = survivors_before != 0 && survivors > kRoundsAtOnce * (survivors_before - survivors) &&
                        limit - found > kRoundsAtOnce * cuda::kWarp;
      survivors_before = survivors;
      if (slow && may_settle_at_once) [[unlikely]] {
        may_settle_at_once = false;
        if (settle_at_once(alive)) return min(slot, take_slot(alive, found));
        continue;
      }

      const bool in_front = alive && place < cuda::kWarp;
      if (in_front) shared_.front.set(place, rival_);
      if (in_front && class_cap > 0) {
        shared_.class_places[place] = class_place;
        shared_.class_rooms[place] = room;
      }
      __syncthreads();
      const unsigned kept = settle_front(survivors, class_cap > 0);
      const bool stays = in_front && (kept >> place & 1) != 0;
      if (stays) slot = found + cuda::bits_below(kept, place);
      found += __popc(kept);
      if (class_cap > 0) {
        if (stays) atomicAdd(class_size, 1);
        __syncthreads();
      }
      if (survivors <= cuda::kWarp || found >= limit) break;
      alive = alive && !in_front;
      for (unsigned near = alive ? shared_.front.near(core_) & kept : 0; near != 0 && alive;) {
        alive = !is_removed_by(shared_.front.get(cuda::take_highest_bit(near)));
      }
    }
    return slot;
  }

 private:
  /// settle_at_once() takes about as long as this many rounds.
  static constexpr unsigned kRoundsAtOnce = 4;

  [[nodiscard]] __device__ bool is_removed_by(const Rival<Geometry>& earlier) const {
    return clash(geometry_, earlier, rival_, iou_);
  }

  /// Of the threads for which it holds.
  __device__ cuda::Prefix count(bool holds) const {
    const unsigned lanes = __ballot_sync(cuda::kAllLanes, holds);
    const cuda::Prefix warps = cuda::Team{}.warps_prefix(__popc(lanes), shared_.totals);
    return {warps.before + cuda::bits_below(lanes, cuda::lane_index()), warps.total};
  }

  /// Gives the mask of those in the front that stay, and indexes it if others wait behind it.
  __device__ unsigned settle_front(unsigned survivors, bool capped) const {
    using cuda::kAllLanes;
    using cuda::kWarp;
    const unsigned size = min(survivors, kWarp);
    const unsigned lane = cuda::lane_index();
    BoxGroup<Geometry>& front = shared_.front;
    const unsigned warps = cuda::Team{}.warps();
    // A warp takes a short row of the triangle of pairs, and the long one that fills it up, backwards.
    constexpr unsigned kLast = kWarp - 1;
#pragma unroll 1
    for (unsigned row = cuda::warp_index(); row < kWarp / 2; row += warps) {
      const unsigned later = lane < row ? row : kLast - row;
      const unsigned earlier = lane < row ? lane : kLast - lane;
      const unsigned clashes = __ballot_sync(
          kAllLanes, later < size && clash(geometry_, front.get(earlier), front.get(later), iou_));
      if (lane == 0) shared_.removers[row] = clashes & first_lanes(row);
      if (lane == 0) shared_.removers[kLast - row] = __brev(clashes) & first_lanes(kLast - row);
    }
#pragma unroll 1
    for (unsigned table = warps - 1 - cuda::warp_index(); survivors > kWarp && table < front.kTables;
         table += warps) {
      const Rival<Geometry> member = front.get(lane);
      front.index(table, grid_.bins(geometry_.hull(member.shape), member.label), true);
    }
    __syncthreads();

    unsigned classmates = 0;  // the earlier ones
    unsigned room = 1;
    if (capped) {
      classmates =
          __match_any_sync(kAllLanes, lane < size ? shared_.class_places[lane] : 0) & first_lanes(lane);
      room = lane < size ? shared_.class_rooms[lane] : 0;
    }
    // A box depends only on earlier ones, so each step settles at least one more, and the end is the greedy
    // answer.
    const unsigned removers = lane < size ? shared_.removers[lane] : 0;
    unsigned kept = first_lanes(size);
    for (unsigned before = 0; kept != before;) {
      before = kept;
      kept = __ballot_sync(kAllLanes,
                           lane < size && (removers & before) == 0 && __popc(classmates & before) < room);
    }
    return kept;
  }

  /// For a window in which many stay. Each thread notes the first few survivors that would remove its box,
  /// and waits for their fate. A long chain of such waits makes it give up, with fewer `alive`.
  __device__ bool settle_at_once(bool& alive) const {
    constexpr int kMostWaits = 48;
    constexpr unsigned kNoteBits = 10;
    constexpr unsigned kMostNotes = 64 / kNoteBits;
    publish(rival_, alive);
    __syncthreads();
    NearMembers near(shared_.groups(), core_, alive ? threadIdx.x : 0);
    std::uint64_t notes = 0;
    unsigned noted = 0;
    bool waits = alive;
#pragma unroll 1
    for (int round = 0; round < kMostWaits; ++round) {
      if (waits && noted == 0) {
        while (noted < kMostNotes && near.advance()) {
          if (!is_removed_by(near.get())) continue;
          notes = notes << kNoteBits | near.number();
          ++noted;
        }
        waits = noted > 0;
      }
      const unsigned kept = __ballot_sync(cuda::kAllLanes, alive && !waits);
      const unsigned removed = __ballot_sync(cuda::kAllLanes, !alive);
      if (cuda::lane_index() == 0) {
        shared_.kept[cuda::warp_index()] = kept;
        shared_.removed[cuda::warp_index()] = removed;
      }
      __syncthreads();
      if (waits) {
        std::uint64_t unread = notes;
        unsigned left = noted;
#pragma unroll 1
        for (noted = 0; left > 0; --left, unread >>= kNoteBits) {
          const unsigned other = unread % (1U << kNoteBits);
          const unsigned bit = 1U << other % cuda::kWarp;
          if ((shared_.kept[other / cuda::kWarp] & bit) != 0) alive = false;
          if ((shared_.removed[other / cuda::kWarp] & bit) != 0) continue;
          notes = notes << kNoteBits | other;
          ++noted;
        }
        waits = alive && (noted > 0 || !near.done());
      }
      if (!__syncthreads_or(waits)) return true;
    }
    return false;
  }

  const Geometry& geometry_;
  float iou_;
  WindowMemory<Geometry>& shared_;
  const Rival<Geometry>& rival_;
  BinGrid grid_;
  Bins core_;
};

}  // namespace perceptops::nms
