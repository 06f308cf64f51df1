#include "ops/boxes/nms/cpu/candidates.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/errors.h"
#include "core/workspace.h"
#include "ops/boxes/nms/output.h"

namespace perceptops::nms {
namespace {

using cpu::Selector;

struct Scratch {
  Scratch(const Problem& p, Workspace& workspace)
      : words(words_needed(p)), memory(workspace.take<std::int32_t>(words)) {}

  /// Room to select all candidates at once, unless that is out of proportion to the scores.
  static std::int64_t words_needed(const Problem& p) {
    const std::int64_t images = std::min(p.batch, cpu::kMaxWorkspaceShares);
    const std::int64_t length = scores_per_image(p);
    return std::min(images * Selector::words_for(length + 1), images * length / 4 + (3 << 16));
  }

  [[nodiscard]] std::span<std::int32_t> share(std::int64_t index, std::int64_t shares) const {
    return {memory + index * (words / shares), static_cast<std::size_t>(words / shares)};
  }

  std::int64_t words;
  std::int32_t* memory;
};

/// So many that a second pass is rare, and so few that sorting them costs less than a pass.
std::int64_t first_round_size(const Problem& p) {
  return 2 * std::int64_t{p.rules.max_output_boxes} + 256 + scores_per_image(p) / 512;
}

void check_labels_fit_classes(const Problem& p) {
  if (p.labels.dtype != DType::kInt64 || p.out.classes == nullptr) return;
  for (std::int64_t image = 0; image < p.batch; ++image) {
    for (std::int32_t anchor = 0, end = anchors_of(p, image); anchor < end; ++anchor) {
      const std::int64_t label = label_of(p, {image, anchor, 0});
      if (label != shown_label(label)) reject("labels", "values that fit int32", label);
    }
  }
}

}  // namespace

Candidates::Candidates(const CpuCall& call, std::span<std::int32_t> memory, bool split)
    : call_(call),
      p_(call.p),
      memory_(memory),
      split_(split),
      key_type_(picks_best_class(p_) ? DType::kFloat32 : p_.scores.dtype) {}

void Candidates::start(std::int64_t image) {
  image_ = image;
  anchors_ = anchors_of(p_, image);
  layout_ = picks_best_class(p_) ? Layout::kDense : layout_of(p_);
  left_ = is_nan(call_.thresholds.score) || anchors_ == 0 ? 0 : most_candidates(p_);
  wanted_ = first_round_size(p_);
  const float infinity = std::numeric_limits<float>::infinity();
  mark_ = {p_.rules.nan_first ? cpu::kHighestKey : cpu::key_of_value(key_type_, infinity), -1};
  selected_ = {};
  tie_.clear();
  if (p_.rules.max_candidates_per_class > 0) {
    left_ = std::min(left_, room_in_classes(p_));
    class_sizes_.assign(static_cast<std::size_t>(p_.class_count), 0);
  }
  if (left_ > 0 && (picks_best_class(p_) || layout_ == Layout::kByAnchor)) find_best_classes();
}

std::optional<Candidate> Candidates::next_by_rank() {
  while (tie_.empty() && selected_.positions.empty()) {
    if (wanted_ == 0) return std::nullopt;
    select_more();
  }
  fetch_box_ahead();
  std::int32_t position = 0;
  if (layout_ == Layout::kByClass) {
    if (tie_.empty()) order_next_tie();
    position = tie_.back();
    tie_.pop_back();
  } else {
    position = selected_.positions.front();
    selected_.positions = selected_.positions.subspan(1);
  }
  return candidate_at(position);
}

Candidate Candidates::candidate_at(std::int32_t position) const {
  if (picks_best_class(p_)) return {image_, position, best_columns_[static_cast<std::size_t>(position)]};
  return {image_, position / p_.class_count, position % p_.class_count};
}

/// Reading the scores has pushed the boxes out of the cache, and waiting for one takes longer than its
/// verdict.
void Candidates::fetch_box_ahead() const {
  constexpr std::size_t kAhead = 8;
  if (selected_.positions.size() <= kAhead) return;
  const std::int32_t place = selected_.positions[kAhead];
  const Candidate coming = layout_ == Layout::kByClass ? Candidate{image_, place % anchors_, place / anchors_}
                                                       : candidate_at(place);
  const auto bytes = static_cast<std::int64_t>(size_of(p_.boxes.dtype));
  const std::byte* box = static_cast<const std::byte*>(p_.boxes.data) + box_offset(p_, coming) * bytes;
  for (int value = 0; value < 4; ++value) __builtin_prefetch(box + value * p_.boxes.value_step * bytes);
  __builtin_prefetch(static_cast<const std::byte*>(p_.scores.data) +
                     offset_in(p_.scores, coming) * static_cast<std::int64_t>(size_of(p_.scores.dtype)));
}

std::optional<Candidate> Candidates::next() {
  const std::int32_t class_cap = p_.rules.max_candidates_per_class;
  while (left_ > 0) {
    const std::optional<Candidate> candidate = next_by_rank();
    if (!candidate) break;
    if (is_background(p_, *candidate)) continue;
    if (class_cap > 0 && class_sizes_[static_cast<std::size_t>(candidate->column)]++ >= class_cap) continue;
    --left_;
    return candidate;
  }
  return std::nullopt;
}

/// Scores that lie by class are selected in the order of memory, which is the wrong one for equal scores.
void Candidates::order_next_tie() {
  std::size_t size = 0;
  for (; size < selected_.keys.size() && selected_.keys[size] == selected_.keys.front(); ++size) {
    const std::int32_t place = selected_.positions[size];
    tie_.push_back(place % anchors_ * p_.class_count + place / anchors_);
  }
  std::ranges::sort(tie_, std::greater{});
  selected_ = {selected_.keys.subspan(size), selected_.positions.subspan(size)};
}

void Candidates::select_more() {
  const std::int64_t length = std::int64_t{anchors_} * (picks_best_class(p_) ? 1 : p_.class_count);
  const auto words = std::ssize(memory_);
  std::int64_t wanted = std::min({wanted_, length + 1, Selector::largest_k_in(words)});
  const bool all_take_part = layout_ != Layout::kByClass && !p_.labels.present() && class_sizes_.empty();
  if (all_take_part) wanted = std::min(wanted, left_);
  wanted_ = 8 * wanted;

  selected_ = Selector::select(call_.select, call_.team,
                               split_ ? Selector::parts_for(call_.team, length, wanted, words) : 1, length,
                               wanted, memory_.data(), cpu::key_of_value(key_type_, call_.thresholds.score),
                               [&](Selector& selector, std::int64_t first, std::int64_t end) {
                                 const std::int64_t past_mark = std::clamp(mark_.position + 1, first, end);
                                 feed(selector, first, past_mark, mark_.key - 1);
                                 feed(selector, past_mark, end, mark_.key);
                               });
  if (std::ssize(selected_.keys) < wanted) {
    wanted_ = 0;
  } else if (layout_ != Layout::kByClass) {
    mark_ = {selected_.keys.back(), selected_.positions.back()};
  } else {
    // The last tie may lack members, so it waits for the next pass. One that fills a pass is gathered in
    // order.
    mark_ = {selected_.keys.back(), -1};
    const auto whole = static_cast<std::size_t>(
        std::ranges::lower_bound(selected_.keys, mark_.key, std::greater{}) - selected_.keys.begin());
    selected_ = {selected_.keys.first(whole), selected_.positions.first(whole)};
    if (whole == 0) layout_ = Layout::kScattered;
  }
}

void Candidates::find_best_classes() {
  best_scores_.resize(static_cast<std::size_t>(anchors_));
  best_columns_.resize(best_scores_.size());
  const auto search = [&](std::int64_t first, std::int64_t end) {
    call_.kernels.find_best_classes({&p_, image_, static_cast<std::int32_t>(first),
                                     static_cast<std::int32_t>(end), call_.thresholds.score,
                                     best_scores_.data(), best_columns_.data()});
  };
  if (!split_) return search(0, anchors_);
  const std::int64_t parts = call_.team.size();
  call_.team.parallel_for(parts, [&](std::int64_t part, int /*member*/) {
    search(anchors_ * part / parts, anchors_ * (part + 1) / parts);
  });
}

void Candidates::feed(Selector& selector, std::int64_t first, std::int64_t end, cpu::Key ceiling) const {
  if (first == end) return;
  cpu::Run run{.data = nullptr,
               .dtype = key_type_,
               .first = static_cast<std::int32_t>(first),
               .count = static_cast<std::int32_t>(end - first),
               .ceiling = ceiling};
  if (picks_best_class(p_)) {
    run.data = best_scores_.data() + first;
    return selector.add(run);
  }
  if (layout_ != Layout::kByClass && background_column(p_) >= 0) {
    run.skip_period = p_.class_count;
    run.skip_phase = background_column(p_);
  }
  if (layout_ != Layout::kScattered) return feed_lines(selector, run);
  if (key_type_ == DType::kFloat32) return feed_gathered<float>(selector, run);
  feed_gathered<std::uint16_t>(selector, run);
}

void Candidates::feed_lines(Selector& selector, cpu::Run run) const {
  const bool by_class = layout_ == Layout::kByClass;
  const std::int32_t end = run.first + run.count;
  std::int32_t length = by_class ? anchors_ : p_.class_count;
  if (layout_ == Layout::kDense) length = end;
  const std::int64_t step = by_class ? p_.scores.column_step : p_.scores.anchor_step;
  const auto bytes = static_cast<std::int64_t>(size_of(key_type_));
  for (std::int32_t line = run.first / length; run.first < end; ++line, run.first += run.count) {
    const std::int32_t at = run.first - line * length;
    run.count = std::min(length - at, end - run.first);
    if (by_class && line == background_column(p_)) continue;
    if (layout_ == Layout::kByAnchor && is_nan(best_scores_[static_cast<std::size_t>(line)])) continue;
    run.data = static_cast<const std::byte*>(p_.scores.data) +
               (image_ * p_.scores.image_step + line * step + at) * bytes;
    selector.add(run);
  }
}

template <class T>
void Candidates::feed_gathered(Selector& selector, cpu::Run run) const {
  constexpr std::int32_t kAtOnce = 1024;
  std::array<T, kAtOnce> gathered;  // NOLINT(cppcoreguidelines-pro-type-member-init): each run fills its part
  const View scores = p_.scores;
  const std::int32_t end = run.first + run.count;
  Candidate at{image_, run.first / p_.class_count, run.first % p_.class_count};
  run.data = gathered.data();
  for (; run.first < end; run.first += run.count) {
    run.count = std::min(kAtOnce, end - run.first);
    for (T& value : std::span(gathered).first(static_cast<std::size_t>(run.count))) {
      value = static_cast<const T*>(scores.data)[offset_in(scores, at)];
      if (++at.column == p_.class_count) at = {image_, at.anchor + 1, 0};
    }
    selector.add(run);
  }
}

std::size_t cpu_workspace_size(const Problem& p) { return size_of_scratch<Scratch>(p); }

void share_images(const Problem& p, const Call& call,
                  const std::function<void(Candidates&, std::int64_t, std::int64_t)>& work) {
  check_labels_fit_classes(p);
  Workspace workspace(call.context);
  const Scratch scratch(p, workspace);
  const std::int64_t length = scores_per_image(p);
  const std::int64_t nanoseconds = p.batch * (length / 8 + std::min(length, first_round_size(p)) * 30);
  const CpuCall shared{p,
                       thresholds_of(p),
                       cpu::kernels_for<cpu::SelectKernels>(call.choice),
                       cpu::kernels_for<CpuKernels>(call.choice),
                       cpu::kernels_for<OutlineKernels>(call.choice),
                       cpu::Team(call.context, nanoseconds, cpu::kMaxWorkspaceShares)};

  // A split image leaves the other threads idle during its suppression, so it must gain much.
  if (Selector::parts_for(shared.team, length, first_round_size(p), scratch.words) >= 2 * p.batch) {
    Candidates candidates(shared, scratch.share(0, 1), true);
    return work(candidates, 0, p.batch);
  }
  const std::int64_t shares = std::min<std::int64_t>(p.batch, shared.team.size());
  shared.team.parallel_ranges(p.batch, [&](std::int64_t begin, std::int64_t end, int member) {
    Candidates candidates(shared, scratch.share(member, shares), false);
    work(candidates, begin, end);
  });
}

}  // namespace perceptops::nms
