#include <algorithm>

#include "cpu/team.h"
#include "ops/boxes/nms/cpu/backend.h"
#include "ops/boxes/nms/float64/backends.h"

namespace perceptops {
namespace nms {
namespace {

constexpr std::int64_t kNanosecondsPerScore = 3;

template <class Visit>
void for_each_score(const Problem& p, std::int64_t image, const Visit& visit) {
  for (std::int32_t anchor = 0; anchor < p.anchor_count; ++anchor) {
    for (std::int32_t column = 0; column < p.class_count; ++column) visit(Candidate{image, anchor, column});
  }
}

void rank(const Ranks& given, const Call& call) {
  const float least = given.least_score();
  given.write_thresholds();
  const cpu::Team team(call.context, given.p.batch * given.size * kNanosecondsPerScore, given.p.batch);
  team.parallel_for(given.p.batch, [&](std::int64_t image, int /*member*/) {
    const Ranks ranks = given;  // a copy, which the stores below cannot change
    double* sorted = ranks.sorted + image * ranks.size;
    std::int32_t count = 0;
    for_each_score(ranks.p, image, [&](const Candidate& candidate) {
      if (double score = 0; ranks.offers(candidate, least, score)) sorted[count++] = score;
    });
    std::sort(sorted, sorted + count, [](double a, double b) { return is_below(a, b); });
    ranks.counts[image] = count;
    for_each_score(ranks.p, image,
                   [&](const Candidate& candidate) { ranks.write_rank(candidate, least, sorted); });
  });
}

void restore_scores(const Ranks& ranks, const Call& /*call*/) {
  const std::int64_t kept = ranks.p.rules.max_output_boxes;
  for (std::int64_t row = 0; row < ranks.p.batch * kept; ++row)
    ranks.write_score(row, ranks.sorted + row / kept * ranks.size);
}

constexpr Backend<Task<WideUpright>> kWide = cpu_backend<WideUpright>();

}  // namespace

const Ranking kCpuRanking{rank, restore_scores};
const Backend<Task<Upright>> kCpuForAllTypes =
    WithFloat64<WideUpright, kCpuBackend, kWide, kCpuRanking>::backend();

}  // namespace nms

namespace rotated_nms {
namespace {

constexpr Backend<nms::Task<WideRotated>> kWide = nms::cpu_backend<WideRotated>();

}  // namespace

const Backend<Task> kCpuForAllTypes =
    nms::WithFloat64<WideRotated, kCpuBackend, kWide, nms::kCpuRanking>::backend();

}  // namespace rotated_nms
}  // namespace perceptops
