#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "cpu/select.h"
#include "ops/boxes/nms/cpu/best_classes.h"
#include "ops/boxes/nms/cpu/outlines.h"

// One pass over an image's scores selects its best candidates. Only if they run out does another pass select
// more, eight times as many. Threads take whole images, or parts of one's scores where the images are few and
// large.
namespace perceptops::nms {

/// What the threads of a call have in common.
struct CpuCall {
  const Problem& p;
  Thresholds thresholds;
  cpu::SelectKernels select;
  CpuKernels kernels;
  OutlineKernels outlines;
  cpu::Team team;
};

/// Hands out an image's candidates, best first. One thread has it, for image after image.
class Candidates {
 public:
  /// With `split` the whole team reads the scores.
  Candidates(const CpuCall& call, std::span<std::int32_t> memory, bool split);

  [[nodiscard]] const CpuCall& call() const { return call_; }

  void start(std::int64_t image);
  std::optional<Candidate> next();

 private:
  /// The last candidate that has been seen. Only those that rank below it are left.
  struct Mark {
    cpu::Key key;
    std::int64_t position;
  };

  std::optional<Candidate> next_by_rank();
  [[nodiscard]] Candidate candidate_at(std::int32_t position) const;
  void fetch_box_ahead() const;
  void order_next_tie();
  void select_more();
  void find_best_classes();

  /// Adds the scores from `first` to `end` that have a key up to `ceiling`.
  void feed(cpu::Selector& selector, std::int64_t first, std::int64_t end, cpu::Key ceiling) const;
  void feed_lines(cpu::Selector& selector, cpu::Run run) const;
  template <class T>
  void feed_gathered(cpu::Selector& selector, cpu::Run run) const;

  const CpuCall& call_;
  const Problem& p_;
  std::span<std::int32_t> memory_;
  bool split_;

  std::int64_t image_ = 0;
  std::int32_t anchors_ = 0;
  Layout layout_ = Layout::kDense;
  DType key_type_;

  std::int64_t left_ = 0;    ///< How many more may take part.
  std::int64_t wanted_ = 0;  ///< The next pass selects so many; 0 after the last.
  Mark mark_{};
  cpu::Selected selected_{};
  std::vector<std::int32_t> tie_;  ///< Positions with one score, the next one last.

  std::vector<float> best_scores_;
  std::vector<std::int32_t> best_columns_;
  std::vector<std::int32_t> class_sizes_;
};

std::size_t cpu_workspace_size(const Problem& p);

/// Calls work(candidates, begin, end) on ranges that cover the images, on several threads.
void share_images(const Problem& p, const Call& call,
                  const std::function<void(Candidates&, std::int64_t, std::int64_t)>& work);

}  // namespace perceptops::nms
